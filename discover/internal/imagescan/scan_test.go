package imagescan

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

var digest = "@sha256:" + strings.Repeat("ab", 32)

// scan lists what text mentions, with "?" before a guess.
func scan(t *testing.T, text string, show func(Mention) string) string {
	t.Helper()
	docs, err := document.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	var found []string
	for _, m := range Scan(docs[0], Known{}) {
		if m.Weak {
			m.Text = "?" + m.Text
		}
		found = append(found, show(m))
	}
	slices.Sort(found)
	return strings.Join(found, " ")
}

func textOf(m Mention) string { return m.Text }

func TestVariables(t *testing.T) {
	for _, c := range [][3]string{
		{"DB_IMAGE", "postgres:16", "postgres:16"},
		{"ANYTHING", "ghcr.io/acme/app:1", "ghcr.io/acme/app:1"},
		{"ANYTHING", "acme/app" + digest, "acme/app" + digest},
		{"ANYTHING", "acme/app:v1.2", "?acme/app:v1.2"},
		{"ANYTHING", "busybox:1.36", "?busybox:1.36"},
		{"TOOLS_IMAGE", "ghcr.io/acme/tools", "?ghcr.io/acme/tools"},
		{"ENGINE_IMAGES", "3.8=acme/e:3.8\n3.9=acme/e:3.9", "acme/e:3.8 acme/e:3.9"},
		{"JAVA_OPTS", "-Xmx1g -Dagent.image=acme/agent:1 -Dx=a:b", "acme/agent:1"},
		{"RELATED_IMAGE_DB", "postgres", "postgres"},
		{"RELATED_IMAGE_DB", "${DB}", "${DB}"},
		{"RELATED_IMAGE_DB", "$(FROM_A_CONFIGMAP)", ""},
		{"RELATED_IMAGE_DB", "", ""},
		{"DB_IMAGE", "ghcr.io/acme/db" + digest + "0", "ghcr.io/acme/db" + digest + "0"},
		{"DB_IMAGE", "ghcr.io/acme/db:<no value>", "ghcr.io/acme/db:<no value>"},
		{"DB_IMAGE", "ko://acme.example/cmd/db", "ko://acme.example/cmd/db"},
		{"DB_IMAGE", "ghcr.io/acme/db:${TAG}", "?ghcr.io/acme/db:${TAG}"},
		{"REDIS_ADDR", "redis:6379", ""},
		{"IMAGE_SERVICE", "imgproxy:8080", ""},
		{"IMAGE_REGISTRY", "registry.example:5000", ""},
		{"IMAGE_PULL_SECRETS", "regcred", ""},
		{"IMAGE_SIZE", "16:9", ""},
		{"LOGO_IMAGE", "static/logo", ""},
		{"PREVIEW_IMAGE", "ghcr.io/acme/preview:1", "ghcr.io/acme/preview:1"},
		{"ALLOWED_IMAGES", "ghcr.io/acme/app:1", ""},
		{"OUTPUT_IMAGE", "ghcr.io/acme/built:1", "?ghcr.io/acme/built:1"},
		{"OUTPUT_PLUGIN_IMAGE", "ghcr.io/acme/plugin:1", "ghcr.io/acme/plugin:1"},
		{"DEFAULT_IMAGE", "assets/cat.png", ""},
		{"DB", "db.acme.svc:5432/main", ""},
		{"DB", "db.acme.example:5432/app:main", ""},
		{"DOCS", "https://acme.example/docs:latest", ""},
		{"ROLE", "system:auth-delegator", ""},
		{"TAINT", "acme.example/gpu:NoSchedule", ""},
		{"LABEL", "app.kubernetes.io/version:1.2", ""},
		{"SERVICE", "default/web:8080", ""},
		{"MODULE", "github.com/acme/mod:v1.0.0", ""},
		{"SUM", digest[1:], ""},
		{"DB_IMAGE_AND_VERSION", "postgres:16", "postgres:16"},
		{"DB_IMAGE_WITH_TAG", "acme/db:v1", "acme/db:v1"},
		{"DB_IMAGE_TAG", "acme/db:v1", "acme/db:v1"},
		{"DB_IMAGE_TAG", "v1", ""},
		{"DB_IMAGE_TAG", "alpine" + digest, ""},
		{"DB_IMAGE_DIGEST", digest[1:], ""},
		{"ANYTHING", "v1.2.3" + digest, ""},
		{"ANYTHING", "postgres" + digest, "postgres" + digest},
		{"IMAGE_DENYLIST", "ghcr.io/acme/app:1", ""},
	} {
		text := fmt.Sprintf("containers: [{env: [{name: %s, value: %q}]}]", c[0], c[1])
		if got := scan(t, text, textOf); got != c[2] {
			t.Errorf("%s=%s: got %q, want %q", c[0], c[1], got, c[2])
		}
	}
}

func TestStructures(t *testing.T) {
	for _, c := range [][2]string{
		{`args: [--a-image=acme/a:1, -b-image, "b:2", --listen, "0.0.0.0:80", "--log=default:info"]`, "acme/a:1 b:2"},
		{`args: [--worker-image=acme/w, --worker-image-tag=v3]`, "?acme/w:v3"},
		{`command: [sh, -c, "run --helper-image acme/h:1 --db redis:6379"]`, "acme/h:1"},
		{`containers: [{env: [{name: IMAGE_REPO, value: ghcr.io/a/b}, {name: X, value: "$(IMAGE_REPO):1"}], args: ["--y=$(X)-debug", "$$(X)"]}]`, "ghcr.io/a/b:1 ghcr.io/a/b:1-debug"},
		{`image: {registry: ghcr.io, repository: acme/a, tag: 1.10}`, "?ghcr.io/acme/a:1.10"},
		{`image: {name: acme/a, tag: v1}`, "?acme/a:v1"},
		{`driver: {repository: nvcr.io/acme, image: d, version: "` + digest[1:] + `"}`, "?nvcr.io/acme/d" + digest},
		{`{image: "quay.io/acme/a:v2", version: v3}`, "quay.io/acme/a:v2"},
		{`{IMAGE_REGISTRY: r.example, DB_IMAGE: "postgres:16"}`, "postgres:16"},
		{`global: {hub: r.example/mesh, tag: v1, proxy: {image: proxy}}`, "?r.example/mesh/proxy:v1"},
		{`images: {base: r.example/acme, parts: {db: {image: db, tag: v1}}}`, "?r.example/acme/db:v1"},
		{`{base: r.example/acme, db: {tag: v1, match: [{image: db-alpine}]}}`, "?r.example/acme/db-alpine:v1"},
		{`{DB_IMAGE: db, DB_REPO_URL: r.example/acme, DB_VERSION: "2"}`, "?r.example/acme/db:2"},
		{`DB_PASSWORD: r.example/looks:v1.0`, ""},
		{`images: [{name: old, newName: acme/new, newTag: "1"}]`, "?acme/new:1"},
		{`images: {cache: "redis:7", options: ["acme/b:1"]}`, "acme/b:1 redis:7"},
		{`{repository: "https://charts.example", name: a, version: 1.0.0}`, ""},
		{`git: {repository: acme/a, tag: v1.0}`, ""},
		{`part: {enabled: false, image: part}`, ""},
		{`output: {image: "ghcr.io/acme/built:1"}`, "?ghcr.io/acme/built:1"},
		{`annotations: {from: "ghcr.io/acme/a:1", mesh.example/proxyImage: "acme/p:1"}`, "?ghcr.io/acme/a:1 acme/p:1"},
		{`description: "pulls ghcr.io/acme/a:1"`, ""},
		{`images: {query: "acme/query:1", docs: "acme/docs:1", description: "see ghcr.io/acme/a:1"}`, "acme/docs:1 acme/query:1"},
		{`image: {url: ghcr.io/acme/a, tag: v1}`, "?ghcr.io/acme/a:v1"},
		{`image: {url: "https://acme.example", repository: acme/a, tag: v1}`, "?acme/a:v1"},
		{`imageChange: {name: "a:1", kind: ImageStreamTag}`, ""},
		{`docs: {image: "acme/docs:1"}`, "acme/docs:1"},
		{`spec: {containers: [{image: nginx}, {name: filled-in}, {image: "{{inputs.x}}"}, {image: "acme/a:"}]}`, "acme/a: nginx"},
		{`config: '{"sidecar": {"image": "acme/s:1"}, "inner": "image: acme/i:1"}'`, "acme/i:1 acme/s:1"},
	} {
		if got := scan(t, c[0], textOf); got != c[1] {
			t.Errorf("%s:\n got %q\nwant %q", c[0], got, c[1])
		}
	}
}

func TestWhatIsPulled(t *testing.T) {
	for _, c := range [][2]string{
		{`image: {repository: ghcr.io/a/b, tag: "1.2.3` + digest + `"}`, "?ghcr.io/a/b:1.2.3" + digest},
		{`image: {tag: "stable` + digest + `"}`, ""},
		{`{a: {enabled: false, side: {image: "a/off:1"}}, b: {enabled: true, image: "a/on:1"}}`, "?a/off:1 a/on:1"},
		{`{kind: ConfigMap, data: {enabled: "false", helperImage: "a/on:1"}}`, "a/on:1"},
		{`{disabled: true, containers: [{image: "a/off:1"}]}`, "?a/off:1"},
		{`{kind: ConfigMap, data: {_example: "image: a/x:1", c.example.yaml: "image: a/y:1", example.com: "image: a/z:1", SAMPLE_IMAGE: "a/w:1"}}`,
			"?a/x:1 ?a/y:1 a/w:1 a/z:1"},
		{`{kind: ClusterPolicy, spec: {driver: {image: "a/operand:1"}, rules: [{validate: {pattern: {containers: [{image: "a/test:1"}]}}},
			{mutate: {containers: [{(image): "a/old:1", image: "a/new:1"}]}}]}}`, "?a/old:1 ?a/test:1 a/new:1 a/operand:1"},
		{`{apiVersion: constraints.example/v1, kind: Banned, spec: {parameters: {images: ["a/b:1"]}}}`, "?a/b:1"},
		{`{kind: ValidatingAdmissionPolicy, spec: {variables: [{expression: "'ghcr.io/a/b:1'"}]}}`, "?ghcr.io/a/b:1"},
		{`{kind: MutatingAdmissionPolicy, spec: {variables: [{expression: "'ghcr.io/a/b:1'"}]}}`, "ghcr.io/a/b:1"},
		{`{kind: Database, spec: {validate: {image: "a/b:1"}}}`, "a/b:1"},
		{`templates: [{container: {image: alpine}}, {script: {image: a/python}}, {other: {image: a/base}}]`, "?a/base a/python alpine"},
		{`pod: "{apiVersion: v1, kind: Pod, spec: {containers: [{image: busybox}]}}"`, "busybox"},
		{`{driver: {registry: r.example, name: a/b, tag: v1}, chart: {registry: r.example, name: a/c, tag: v1}, label: {name: a/d, tag: v1}}`, "?r.example/a/b:v1"},
		{`{stepTemplate: {image: alpine}}`, "alpine"},
		{`{params: [{name: v, default: "2"}, {name: w}], steps: [{image: "a/b:$(params.v)"}, {image: "a/c:$(params['v'])"}, {image: "a/d:$(params.w)"}]}`, "a/b:2 a/c:2"},
		{`{params: [{name: v, value: "3"}], taskSpec: {params: [{name: v, default: "2"}], steps: [{image: "a/b:$(params.v)"}]}}`, "a/b:3"},
		{`{params: [{name: v, value: "$(tasks.a.results.v)"}], taskSpec: {params: [{name: v, default: "2"}], steps: [{image: "a/b:$(params.v)"}]}}`, ""},
		{`{entrypoint: main, arguments: {parameters: [{name: v, value: "3"}]}, templates: [
			{name: main, inputs: {parameters: [{name: v}]}, container: {image: "a/b:{{inputs.parameters.v}}"}},
			{name: next, inputs: {parameters: [{name: v, default: "2"}]}, container: {image: "a/c:{{ inputs.parameters.v }}"}},
			{name: last, containerSet: {containers: [{image: "a/d:{{workflow.parameters.v}}"}]}}]}`, "a/b:3 a/c:2 a/d:3"},
		{`{entrypoint: main, arguments: {parameters: [{name: w, value: "4"}]}, templates: [
			{name: main, inputs: {parameters: [{name: w}]}, steps: [[
				{template: run, arguments: {parameters: [{name: v, value: "3"}]}},
				{template: run, arguments: {parameters: [{name: v, value: "{{inputs.parameters.w}}"}]}}]]},
			{name: graph, dag: {tasks: [{template: run, arguments: {parameters: [{name: v, value: "5"}]}}]}},
			{name: run, inputs: {parameters: [{name: v, default: "2"}]}, container: {image: "a/b:{{inputs.parameters.v}}"}, sidecars: [{image: "a/c:1"}]}]}`,
			"a/b:3 a/b:4 a/b:5 a/c:1"},
		{`{templates: [{name: main, steps: [[{template: run, arguments: {parameters: [{name: v, value: "{{item}}"}]}}]]},
			{name: run, inputs: {parameters: [{name: v, default: "2"}]}, container: {image: "a/b:{{inputs.parameters.v}}"}}]}`, "a/b:2"},
	} {
		if got := scan(t, c[0], textOf); got != c[1] {
			t.Errorf("%s:\n got %q\nwant %q", c[0], got, c[1])
		}
	}
}

func TestKnownParts(t *testing.T) {
	for _, c := range [][3]string{
		{"", `{registry: r.example, repository: a/b, tag: 1.10}`, "r.example/a/b:1.10"},
		{"", `{name: postgres, version: "17", enabled: false}`, "postgres:17"},
		{"", `{repository: a/b}`, "?a/b"},
		{"name", `{repository: r.example/a, name: b, version: v1}`, "r.example/a/b:v1"},
		{"image", `{registry: r.example, image: a/b}`, "r.example/a/b"},
		{"image", `{repository: acme/code, image: "a/b:1"}`, "a/b:1"},
		{"tag", `{repository: a/b, tag: v1}`, "a/b:v1"},
	} {
		docs, err := document.Parse("test", []byte("engine: "+c[1]))
		if err != nil {
			t.Fatal(err)
		}
		known := Known{Images: map[*yaml.Node]string{document.Get(docs[0], strings.Fields("engine "+c[0])...): "path"}}
		found := Scan(docs[0], known)
		if len(found) != 1 || found[0].Text != strings.TrimPrefix(c[2], "?") || found[0].Weak != (c[2][0] == '?') {
			t.Errorf("engine.%s in %s: got %+v, want %s", c[0], c[1], found, c[2])
		}
	}
}

func TestEmbeddedTextKeepsItsLines(t *testing.T) {
	got := scan(t, `pod.yaml: |
  # image: ghcr.io/acme/comment:1
  inner: |
    containers:
      - image: acme/a:1
runner.toml: |
  [runner]
  # image = "acme/comment:1"
  image = "ubuntu:24.04"
template: |
  {{- if .x }}
  image: acme/t:1
  image: "ghcr.io/acme/t:{{ .Tag }}"
run.sh: |
  docker pull ghcr.io/acme/s:1
`, func(m Mention) string { return fmt.Sprint(m.Text, "@", m.Line) })
	if want := "?ghcr.io/acme/s:1@15 acme/a:1@5 acme/t:1@12 ubuntu:24.04@9"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestVariablesThatDoubleStayBounded(t *testing.T) {
	text := "containers:\n- image: acme/a:1\n  env:\n  - {name: V0, value: x}\n"
	for i := range 80 {
		text += fmt.Sprintf("  - {name: V%d, value: $(V%d)$(V%d)}\n", i+1, i, i)
	}
	if got := scan(t, text, textOf); got != "acme/a:1" {
		t.Errorf("got %.80s", got)
	}
}
