package discover_test

import (
	"bytes"
	"context"
	"errors"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/policy"
)

func TestChartRendersAsHelmDoes(t *testing.T) {
	const dependencies = `dependencies:
- {name: sub, version: 1.x, alias: one, import-values: [{child: out, parent: in}]}
- {name: sub, version: 1.x, alias: two, condition: "missing,two.enabled"}
- {name: sub, version: 1.x, alias: three, tags: [extra]}
- {name: lib, version: 1.x}`
	files := chartFiles{
		"c/Chart.yaml":                    metadata("c", dependencies),
		"c/values.yaml":                   "two: {enabled: false}\ntags: {extra: false}\ngone: {a: 1}\n",
		"c/.helmignore":                   "ignored*\r\n",
		"c/templates/ignored.yaml":        "POD r.io/ignored:1",
		"c/templates/NOTES.txt":           "POD r.io/notes:1",
		"c/templates/tests/t.yaml":        "POD r.io/test:{{ .Release.Name }}-{{ .Release.Namespace }}",
		"c/templates/a.yaml":              `POD r.io/{{ .Values.in.name }}:{{ include "lib.tag" . }}{{ if .Values.gone }}-kept{{ end }}`,
		"c/templates/kube.yaml":           `POD r.io/kube:{{ .Capabilities.KubeVersion.Minor }}-{{ .Capabilities.APIVersions.Has "x.io/v1" }}-{{ .Capabilities.APIVersions.Has "apps/v1" }}`,
		"c/templates/glued.yaml":          "---\n{{- if true -}}\nPOD r.io/glued:1\n{{ end }}",
		"c/crds/more.yaml":                "POD r.io/crds:1",
		"c/charts/sub/Chart.yaml":         metadata("sub"),
		"c/charts/sub/values.yaml":        "out: {name: imported}",
		"c/charts/sub/templates/a.yaml":   "POD r.io/{{ .Chart.Name }}:1",
		"c/charts/lib-1.0.0.tgz":          chartFiles{"lib/Chart.yaml": metadata("lib", "type: library"), "lib/templates/_a.tpl": `{{ define "lib.tag" }}lib{{ end }}`, "lib/templates/b.yaml": "POD r.io/lib:1"}.archive(),
		"c/charts/_off/templates/a.yaml":  "POD r.io/off:1",
		"c/templates/_overridden.tpl":     `{{ define "lib.tag" }} {{ end }}`,
		"c/templates/braces-in-text.yaml": "# {{ `}} )` | quote }} {{ '}' }} {{ if eq \"\\\"}}\" (print \"|\")}}{{ end }}\nPOD r.io/braces:1",
	}
	files.write(t)
	common := []string{"r.io/one:1", "r.io/glued:1", "r.io/crds:1", "r.io/braces:1"}
	wantLines(t, listed(findChart(t, "c", discover.Options{})),
		append(common, "r.io/imported:lib-kept", "r.io/test:release-default", "r.io/kube:37-false-true")...)
	wantLines(t, listed(findChart(t, "c", discover.Options{Chart: discover.ChartOptions{
		Set: []string{"two.enabled=true,tags.extra=true", "gone=null"}, KubeVersion: "1.29", APIVersions: []string{"x.io/v1"}, Namespace: "n", ReleaseName: "r",
	}})), append(common, "r.io/imported:lib", "r.io/test:r-n", "r.io/kube:29-true-true", "r.io/two:1", "r.io/three:1")...)
}

func TestChartFilesAsPeopleSaveThem(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"CRLF": func(text string) string { return strings.ReplaceAll(text, "\n", "\r\n") },
		"BOM":  func(text string) string { return "\uFEFF" + text },
		"UTF-16": func(text string) string {
			text, _ = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(text, "\n", "\r\n"))
			return text
		},
	} {
		t.Run(name, func(t *testing.T) {
			files := chartFiles{
				"c/Chart.yaml": metadata("c", "appVersion: v3"), "c/values.yaml": scaffoldValues, "c/values.schema.json": "{\n}",
				"my.yaml": "---\n---\nimage:\n  tag: ''\n", "c/templates/a.yaml": "POD " + scaffoldImage,
			}.expanded()
			for name, text := range files {
				files[name] = save(text)
			}
			files.write(t)
			wantLines(t, described(findChart(t, "c", discover.Options{Chart: discover.ChartOptions{Values: []string{"my.yaml"}}})),
				"r.io/app:v3 c/templates/a.yaml:6"+byRepository+" appVersion@c/Chart.yaml:4")
		})
	}
}

func TestChartLinksAndQuiet(t *testing.T) {
	chartFiles{
		"c/values.yaml": "sub: {table: 1}", "c/charts/.keep": "", "c/requirements.yaml": "dependencies: [{name: sub, version: 1.0.0, condition: sub.table}]",
		"sub/Chart.yaml": metadata("sub"), "sub/values.yaml": "table: {a: b}", "sub/templates/a.yaml": "POD r.io/sub:1",
	}.write(t)
	if err := os.Symlink("../../sub", "c/charts/sub"); err != nil {
		t.Skip(err)
	}
	var logged bytes.Buffer
	defer log.SetOutput(log.Writer())
	log.SetOutput(&logged)
	wantLines(t, described(findChart(t, "c", discover.Options{Chart: discover.ChartOptions{FilterLog: true}})), "r.io/sub:1 c/charts/sub/templates/a.yaml:6")
	log.Print("ours")
	if text := logged.String(); strings.Count(text, "\n") != 1 || !strings.Contains(text, "ours") {
		t.Errorf("the log has %q", text)
	}
	if err := os.Symlink("..", "sub/templates/up"); err != nil {
		t.Fatal(err)
	}
	if _, err := discover.Find(t.Context(), []string{"c"}, discover.Options{}); err == nil || !strings.Contains(err.Error(), "leads back") {
		t.Errorf("a loop of links gives %v", err)
	}
}

func TestChartSchemaIsNeverFetched(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("the schema was fetched") }))
	defer server.Close()
	chartFiles{"c/values.schema.json": `{"$ref": "` + server.URL + `/s.json#/a"}`, "c/templates/a.yaml": "POD r.io/a:1"}.write(t)
	result := findChart(t, "c", discover.Options{})
	wantLines(t, listed(result), "r.io/a:1")
	wantNote(t, result, "c/values.schema.json refers to other schemas")
}

func TestChartForAnOlderKubernetes(t *testing.T) {
	chartFiles{"c/Chart.yaml": metadata("c", "kubeVersion: '>=1.25-0 <1.31-0'"), "c/templates/a.yaml": "POD r.io/kubectl:{{ .Capabilities.KubeVersion.Version }}"}.write(t)
	result := findChart(t, "c", discover.Options{})
	wantLines(t, listed(result), "r.io/kubectl:v1.30.0")
	wantNote(t, result, "the newest that its kubeVersion allows")
}

func TestChartRefusals(t *testing.T) {
	template := func(text string) chartFiles { return chartFiles{"c/templates/a.yaml": "#\n" + text} }
	nested := chartFiles{"s/Chart.yaml": metadata("s")}.archive()
	for range 25 {
		nested = chartFiles{"s/Chart.yaml": metadata("s"), "s/charts/s.tgz": nested}.archive()
	}
	large := chartFiles{"s/Chart.yaml": metadata("s"), "s/zeros": string(make([]byte, 51<<20))}.archive()
	tests := map[string]struct {
		files chartFiles
		want  string
	}{
		"required":         {template(`{{ required "name is needed" .Values.name }}`), "c/templates/a.yaml:2:3: name is needed"},
		"syntax":           {template(`{{ nope }}`), `c/templates/a.yaml:2: function "nope" not defined`},
		"nil":              {template(`{{ range until 1 }}{{ $.Values.a.b }}{{ end }}`), "c/templates/a.yaml:2:23"},
		"rendered YAML":    {template(`a: {{ "[" }}`), "c/templates/a.yaml: line"},
		"values":           {chartFiles{"c/values.yaml": "a: 1\nb: c: d\n"}, "c/values.yaml:2: invalid YAML"},
		"values list":      {chartFiles{"c/values.yaml": "- a"}, "c/values.yaml: values must be a map"},
		"metadata":         {chartFiles{"c/Chart.yaml": "name: c"}, "c/Chart.yaml: validation: chart.metadata.version is required"},
		"kubeVersion":      {chartFiles{"c/Chart.yaml": metadata("c", "kubeVersion: '>=2'")}, "--kube-version"},
		"schema":           {chartFiles{"c/values.schema.json": `{"required": ["mode"]}`}, "mode"},
		"include loop":     {template(`{{ define "x" }}{{ include "x" . }}{{ end }}{{ include "x" . }}`), "c/templates/a.yaml:2: the template is recursive"},
		"template loop":    {template(`{{ define "x" }}{{ template "x" . }}{{ end }}{{ template "x" . }}`), "is recursive"},
		"tpl loop":         {chartFiles{"c/values.yaml": "a: '{{ tpl .Values.a . }}'", "c/templates/a.yaml": "{{ tpl .Values.a . }}"}, "c/templates/a.yaml:1: the template is recursive"},
		"endless loop":     {template(`{{ range 99999999999 }}{{ end }}`), "c/templates/a.yaml:2: the templates loop"},
		"printed circle":   {template(`{{ $d := dict }}{{ set $d "a" (list $d) }}`), "a value contains itself"},
		"quoted circle":    {template(`{{ $_ := set $ "root" $ }}{{ $ | quote }}`), "a value contains itself"},
		"copied circle":    {template(`{{ $_ := set .Values "a" .Values }}{{ $_ := deepCopy .Values }}`), "a value contains itself"},
		"merged circle":    {template(`{{ $a := dict }}{{ $_ := set $a "x" $a }}{{ $_ := merge (dict) $a $a }}`), "a value contains itself"},
		"doubling map":     {template(`{{ $d := dict }}{{ range 60 }}{{ $d = dict "a" $d "b" $d }}{{ end }}{{ toJson $d }}`), "1000000 elements"},
		"huge list":        {template(`{{ until 9999999999 }}`), "until makes more than the limit"},
		"huge text":        {template(`{{ repeat 9999999999 "x" }}`), "repeat makes more than the limit"},
		"huge output":      {template(`{{ $x := repeat 100000 "x" }}{{ range 100000 }}{{ $x }}{{ end }}`), "MiB of memory"},
		"huge document":    {template(`{{ repeat 20000000 "x" }}`), "a document larger than the limit"},
		"nested archives":  {chartFiles{"c/charts/s.tgz": nested}, "subcharts nest deeper"},
		"large archives":   {chartFiles{"c/charts/a.tgz": large, "c/charts/b.tgz": large}, "c/charts/b.tgz: the chart is larger than the limit"},
		"cut archive":      {chartFiles{"c/charts/s.tgz": nested[:len(nested)-4]}, "c/charts/s.tgz: damaged chart archive"},
		"escaping archive": {chartFiles{"c/charts/s.tgz": chartFiles{"s/../../x": ""}.archive()}, "outside the chart's folder"},
		"lost dependency":  {chartFiles{"c/Chart.yaml": metadata("c", "dependencies:", "- {name: s, repository: file://../s}")}, "c/Chart.yaml:5: dependency s: it is not in charts/"},
		"own dependency":   {chartFiles{"c/Chart.yaml": metadata("c", "dependencies:", "- {name: c, repository: file://.}")}, "depends on itself"},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			test.files.write(t)
			if _, err := discover.Find(t.Context(), []string{"c"}, discover.Options{Chart: discover.ChartOptions{LimitMemory: true}}); err == nil || !strings.Contains(err.Error(), test.want) {
				t.Errorf("got %v, want %s", err, test.want)
			}
		})
	}
}

func TestChartGuardChangesNoOutput(t *testing.T) {
	chartFiles{"c/templates/a.yaml": `POD {{ $_ := set $ "root" $ }}a/{{ (merge (dict) $).root.Chart.Name }}{{ .Values.none }}{{ quote .Values.none }}:{{ .Capabilities.KubeVersion }}`}.write(t)
	wantLines(t, listed(findChart(t, "c", discover.Options{Chart: discover.ChartOptions{KubeVersion: "v1.30.0"}})), "a/c:v1.30.0")
}

func TestValuesFromAnEmptyStreamAreRefused(t *testing.T) {
	chartFiles{"c/templates/a.yaml": "POD a/b:{{ .Values.tag | default 1 }}", "empty.yaml": ""}.write(t)
	piped := discover.Options{Stdin: strings.NewReader("tag: 2"), Chart: discover.ChartOptions{Values: []string{"-", "empty.yaml", os.DevNull}}}
	wantLines(t, listed(findChart(t, "c", piped)), "a/b:2")
	if _, err := discover.Find(t.Context(), []string{"c"}, piped); err == nil || !strings.Contains(err.Error(), "<stdin>: it is empty") {
		t.Errorf("a second reading gives %v", err)
	}
}

func TestChartRenderIsCancelled(t *testing.T) {
	chartFiles{"c/templates/a.yaml": "{{ range 10 }}{{ end }}"}.write(t)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := discover.Find(ctx, []string{"c"}, discover.Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestChartAnnotations(t *testing.T) {
	chartFiles{
		"c/Chart.yaml": metadata("c", `annotations:
  artifacthub.io/images: |
    - name: a
      image: r.io/a:1
  images: |
    - name: not: yaml
      image: r.io/b:1
  helm.sh/images: |
    - {image: r.io/on:1, condition: a.enabled}
    - {image: r.io/off:1, condition: b.enabled}`),
		"c/values.yaml":          "a: {enabled: true}\nb: {enabled: false}\ns: {image: ''}",
		"c/charts/s/Chart.yaml":  metadata("s", "annotations:", `  images: "[{image: 'r.io/replaced:1'}, {image: 'r.io/runtime:1'}]"`),
		"c/charts/s/values.yaml": "image: r.io/replaced:1",
	}.write(t)
	want := []string{"r.io/a:1 c/Chart.yaml:7", "r.io/b:1 c/Chart.yaml:10", "r.io/on:1 c/Chart.yaml:12", "r.io/runtime:1 c/charts/s/Chart.yaml:5"}
	wantLines(t, described(findChart(t, "c", discover.Options{})), want...)
	wantLines(t, described(findChart(t, "c", discover.Options{Chart: discover.ChartOptions{Optional: true}})), append(want, "r.io/off:1 c/Chart.yaml:13")...)
}

func TestChartProfiles(t *testing.T) {
	chartFiles{
		"c/values.yaml": "metrics: {image: r.io/m:1}", "c/templates/a.yaml": "POD r.io/a:1\n  nodeSelector: {{ toJson .Values.nodes }}",
		"c/templates/m.yaml": "{{ if .Values.metrics.enabled }}\nPOD {{ .Values.metrics.image }}{{ end }}",
		"arm.yaml":           "nodes: {kubernetes.io/arch: arm64}",
		"policy.yaml":        "version: 1\ncharts:\n  profiles:\n  - {name: arm, values: [arm.yaml]}\n  - name: full\n    set:\n    - metrics.enabled=true\n    - metrics.image=r.io/m:2\n",
	}.write(t)
	wantNote(t, findChart(t, "c", discover.Options{}), "name images that were not rendered: metrics.image.")
	p, err := policy.Load("policy.yaml")
	if err != nil {
		t.Fatal(err)
	}
	result := findChart(t, "c", discover.Options{Policy: p})
	wantLines(t, listed(result), "r.io/a:1", "r.io/a:1 container arm", "r.io/m:2 container full")
	wantLines(t, described(result)[2:], "r.io/m:2 c/templates/m.yaml:7 metrics.image@policy.yaml:8")
	wantNote(t, result, "")
}

func TestChartOptional(t *testing.T) {
	when := func(condition, body string) string { return "{{ if " + condition + " }}\n" + body + "\n{{ end }}\n" }
	tests := map[string]struct {
		files chartFiles
		set   []string
		want  []string
		note  string
	}{
		"nested, in a list, oddly named, absent and inverted": {
			files: chartFiles{
				"c/values.yaml":      "a: {enabled: false, b: {enabled: false}}\nl: [{enabled: false}]\nwithProxy: false\ni: {disabled: true}",
				"c/templates/a.yaml": when(".Values.a.enabled", when(".Values.a.b.enabled", "POD r.io/b:1")),
				"c/templates/l.yaml": "{{ range .Values.l }}" + when(".enabled", "POD r.io/l:1") + "{{ end }}",
				"c/templates/p.yaml": when(".Values.withProxy", "POD r.io/p:1"),
				"c/templates/q.yaml": when("(.Values.q).enabled", "POD r.io/q:1"),
				"c/templates/i.yaml": when("not .Values.i.disabled", "POD r.io/i:1"),
			},
			want: []string{"r.io/b:1 optional", "r.io/l:1 optional", "r.io/p:1 optional", "r.io/q:1 optional", "r.io/i:1 optional"},
		},
		"switches that exclude or need each other": {
			files: chartFiles{
				"c/values.yaml":      "a: {enabled: false}\nb: {enabled: false}\nc: {enabled: false}\nd: {enabled: true}\ne: {enabled: false}",
				"c/templates/x.yaml": when("and .Values.a.enabled .Values.b.enabled", `{{ fail "not both" }}`),
				"c/templates/a.yaml": when(".Values.a.enabled", "POD r.io/a:1"), "c/templates/b.yaml": when(".Values.b.enabled", "POD r.io/b:1"),
				"c/templates/c.yaml": when("and .Values.a.enabled .Values.c.enabled", "POD r.io/c:1"),
				"c/templates/d.yaml": when(".Values.d.enabled", "POD r.io/d:1\n{{ else if .Values.e.enabled }}\nPOD r.io/e:1"),
			},
			want: []string{"r.io/a:1 optional", "r.io/b:1 optional", "r.io/c:1 optional", "r.io/d:1", "r.io/e:1 optional"},
		},
		"a disabled subchart and its own switches": {
			files: chartFiles{
				"c/Chart.yaml": metadata("c", "dependencies: [{name: s, version: 1.0.0, tags: [more]}]"), "c/values.yaml": "tags: {more: false}",
				"c/charts/s/Chart.yaml": metadata("s"), "c/charts/s/values.yaml": "m: {enabled: false}",
				"c/charts/s/templates/a.yaml": "POD r.io/s:1\n---\n" + when(".Values.m.enabled", "POD r.io/m:1"),
			},
			want: []string{"r.io/s:1 optional", "r.io/m:1 optional"},
		},
		"a switch that is tested through a variable": {
			files: chartFiles{
				"c/values.yaml":      "init: {image: r.io/init:1, fixes: {clock: false}}",
				"c/templates/a.yaml": "{{ $fixes := .Values.init.fixes }}" + when("$fixes.clock", "POD {{ .Values.init.image }}"),
			},
			want: []string{"r.io/init:1 optional"},
		},
		"one that requires a value": {
			files: chartFiles{"c/values.yaml": "a: {enabled: false}", "c/templates/a.yaml": when(".Values.a.enabled", `POD r.io/a:1 # {{ required "give a key" .Values.key }}`)},
			want:  []string{"r.io/a:1 optional"}, note: "give a key",
		},
		"one that fails": {
			files: chartFiles{
				"c/values.yaml":      "a: {enabled: false}\nb: {enabled: false}",
				"c/templates/a.yaml": when(".Values.a.enabled", `{{ fail "retired" }}`), "c/templates/b.yaml": when(".Values.b.enabled", "POD r.io/b:1"),
			},
			want: []string{"r.io/b:1 optional"}, note: "could not render a.enabled",
		},
		"one whose image the user must name": {
			files: chartFiles{"c/values.yaml": "a: {enabled: false}", "c/templates/a.yaml": when(".Values.a.enabled", `POD "{{ .Values.a.image }}:1"`)},
			note:  "no whole image in the values for Pod a",
		},
		"one that --set turns off": {
			files: chartFiles{"c/templates/a.yaml": when(".Values.a.enabled", "POD r.io/a:1")},
			set:   []string{"a.enabled=false"},
		},
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			test.files.write(t)
			result := findChart(t, "c", discover.Options{Chart: discover.ChartOptions{Optional: true, Set: test.set}})
			wantLines(t, listed(result), test.want...)
			wantNote(t, result, test.note)
		})
	}
}
