package discover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/discover"
)

const (
	scaffoldImage  = `"{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"`
	scaffoldValues = "image:\n  repository: r.io/app\n  tag: v1.2.3\n"
	byRepository   = " image.repository@c/values.yaml:2"
	byTag          = " image.tag@c/values.yaml:3"
)

func TestChartOrigins(t *testing.T) {
	tests := []struct {
		name  string
		files chartFiles
		flags discover.ChartOptions
		want  []string
	}{
		{
			name:  "literal",
			files: chartFiles{"c/templates/a.yaml": "# one\n---\n\nPOD r.io/a:1\n---\nPOD r.io/b:1"},
			want:  []string{"r.io/a:1 c/templates/a.yaml:9", "r.io/b:1 c/templates/a.yaml:16"},
		},
		{
			name: "appVersion, below lines that render to more and to fewer",
			files: chartFiles{
				"c/Chart.yaml": metadata("c", "appVersion: 0.1.0"), "c/values.yaml": "image:\n  repository: r.io/app\n  tag: ''\n",
				"c/templates/a.yaml": "{{- /* a\nb */ -}}\n{{ range until 9 }}#\n{{ end }}\nPOD " + scaffoldImage,
			},
			want: []string{"r.io/app:0.1.0 c/templates/a.yaml:10" + byRepository + " appVersion@c/Chart.yaml:4"},
		},
		{
			name: "the last source wins",
			files: chartFiles{
				"c/values.yaml": scaffoldValues, "c/templates/a.yaml": "POD " + scaffoldImage,
				"one.yaml": "image: {repository: r.io/app}", "two.yaml": "\n\nimage: {repository: r.io/app}",
			},
			flags: discover.ChartOptions{Values: []string{"one.yaml", "two.yaml"}, Set: []string{"x=1,image.tag=7"}},
			want:  []string{"r.io/app:7 c/templates/a.yaml:6 image.repository@two.yaml:3 image.tag@--set:0"},
		},
		{
			name: "values with the same text are told apart",
			files: chartFiles{
				"c/values.yaml":      "a: {image: r.io/x:1}\nb: {image: r.io/x:1}\nunused: {image: r.io/x:1}\n",
				"c/templates/a.yaml": "POD {{ .Values.b.image }}\n  - image: {{ .Values.a.image }}\n  - image: r.io/x:1",
			},
			want: []string{"r.io/x:1 c/templates/a.yaml:6 b.image@c/values.yaml:2", "r.io/x:1 c/templates/a.yaml:7 a.image@c/values.yaml:1", "r.io/x:1 c/templates/a.yaml:8"},
		},
		{
			name: "a helper that compares, trims and formats",
			files: chartFiles{
				"c/values.yaml": scaffoldValues, "c/templates/a.yaml": `POD {{ include "image" .Values.image | quote }}`,
				"c/templates/_h.tpl": `{{- define "image" -}}
{{- if and (semverCompare ">=1" .tag) (eq .repository "r.io/app") (.tag | ne "x") (hasPrefix "v" .tag) (has .tag (list "v1.2.3")) -}}
{{ printf "%s:%s" .repository (trimPrefix "v" .tag) | trunc 63 }}
{{- else }}r.io/other:1{{ end -}}
{{- end }}`,
			},
			want: []string{"r.io/app:1.2.3 c/templates/a.yaml:6" + byRepository + byTag},
		},
		{
			name: "a container written in a helper",
			files: chartFiles{
				"c/values.yaml": scaffoldValues, "c/templates/a.yaml": "POD r.io/a:1\n  {{- include \"side\" . | nindent 2 }}",
				"c/templates/_h.tpl": "{{- define \"side\" -}}\n- name: side\n  image: " + scaffoldImage + "\n{{- end }}",
			},
			want: []string{"r.io/a:1 c/templates/a.yaml:6", "r.io/app:v1.2.3 c/templates/_h.tpl:3" + byRepository + byTag},
		},
		{
			name: "toYaml, tpl and a round trip through fromYaml",
			files: chartFiles{
				"c/values.yaml": scaffoldValues + "list:\n- image: r.io/list:1\n- image: '{{ .Values.image.repository }}:edge'\n" +
					"text: |\n  - name: t\n    image: r.io/text:1\n",
				"c/templates/a.yaml": "POD {{ (mergeOverwrite (dict) (deepCopy .Values | toYaml | fromYaml)).image.repository }}\n" +
					"{{ tpl (toYaml .Values.list) . | indent 2 }}\n{{ tpl .Values.text . | indent 2 }}",
			},
			want: []string{
				"r.io/app c/templates/a.yaml:6" + byRepository, "r.io/list:1 c/templates/a.yaml:7 list[0].image@c/values.yaml:5",
				"r.io/app:edge c/templates/a.yaml:7" + byRepository + " list[1].image@c/values.yaml:6", "r.io/text:1 c/templates/a.yaml:8 text@c/values.yaml:9",
			},
		},
		{
			name: "subchart, alias and global",
			files: chartFiles{
				"c/Chart.yaml":                  metadata("c", "dependencies: [{name: sub, version: 1.0.0, alias: db}]"),
				"c/values.yaml":                 "global: {registry: g.io}\ndb:\n  tag: '2'\n",
				"c/charts/sub/Chart.yaml":       metadata("sub"),
				"c/charts/sub/values.yaml":      "global: {registry: no.io}\nname: db\ntag: '1'\n",
				"c/charts/sub/templates/a.yaml": "POD {{ .Values.global.registry }}/{{ .Values.name }}:{{ .Values.tag }}-{{ .Chart.Version }}",
			},
			want: []string{"g.io/db:2-1.0.0 c/charts/sub/templates/a.yaml:6 global.registry@c/values.yaml:1 name@c/charts/sub/values.yaml:2 " +
				"db.tag@c/values.yaml:3 version@c/charts/sub/Chart.yaml:3"},
		},
		{
			name: "an anchor is the line to edit",
			files: chartFiles{
				"c/values.yaml": "base: &b\n  tag: v1\nimage:\n  <<: *b\n  repository: r.io/app\n", "c/templates/a.yaml": "POD " + scaffoldImage,
			},
			want: []string{"r.io/app:v1 c/templates/a.yaml:6 image.repository@c/values.yaml:5 base.tag@c/values.yaml:2"},
		},
		{
			name: "a value that picks another is not part of the image",
			files: chartFiles{
				"c/values.yaml":      "variant: slim\nimages:\n  slim: r.io/app:slim\n",
				"c/templates/a.yaml": "POD {{ index .Values.images .Values.variant }}",
			},
			want: []string{"r.io/app:slim c/templates/a.yaml:6 images.slim@c/values.yaml:3"},
		},
		{
			name: "two indirect references on one line, beside random text",
			files: chartFiles{
				"c/values.yaml": "a: r.io/a:1\nb: r.io/b:1\n",
				"c/templates/a.yaml": "POD r.io/c:1\n    name: '{{ randAlpha 8 }}'\n" +
					"    args: [--a-image={{ .Values.a }}, --id={{ randAlpha 8 }}, --b-image={{ .Values.b }}]",
			},
			want: []string{"r.io/c:1 c/templates/a.yaml:6", "r.io/a:1 c/templates/a.yaml:8 a@c/values.yaml:1", "r.io/b:1 c/templates/a.yaml:8 b@c/values.yaml:2"},
		},
		{
			name: "a template that another one includes and prepares for",
			files: chartFiles{
				"c/values.yaml":      scaffoldValues,
				"c/templates/z.yaml": `{{ include "prepare" . }}`, "c/templates/_h.tpl": `{{ define "prepare" }}{{ $_ := set .Values "picked" .Values.image }}{{ end }}`,
				"c/templates/a.yaml": "POD {{ .Values.picked.repository }}",
			},
			want: []string{"r.io/app c/templates/a.yaml:6" + byRepository},
		},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			test.files.write(t)
			wantLines(t, described(findChart(t, "c", discover.Options{Chart: test.flags})), test.want...)
		})
	}
}

func TestChartOriginIsLeftOutWhenItCannotBeConfirmed(t *testing.T) {
	chartFiles{"c/templates/a.yaml": "POD r.io/a:{{ randAlpha 40 }}"}.write(t)
	if origin := findChart(t, "c", discover.Options{}).References[0].Origin; origin.File != "c/templates/a.yaml" || origin.Line != 0 {
		t.Errorf("the origin is %+v", origin)
	}
}

func TestChartWorkloadOrigin(t *testing.T) {
	chartFiles{"c/templates/a.yaml": "{{/*\n\n*/ -}}\nPOD r.io/a:1"}.write(t)
	if origin := findChart(t, "c", discover.Options{}).References[0].Workload.Origin; origin.File != "c/templates/a.yaml" || origin.Line != 8 {
		t.Errorf("the origin is %+v, want the first line of the pod spec", origin)
	}
}

func TestChartImageFromSeveralFields(t *testing.T) {
	chartFiles{
		"c/values.yaml":      "driver:\n  repository: r.io/acme\n  image: driver\n  version: v5\n",
		"c/templates/a.yaml": "apiVersion: x.io/v1\nkind: Policy\nspec:\n  driver:\n{{- toYaml .Values.driver | nindent 4 }}",
	}.write(t)
	origin := findChart(t, "c", discover.Options{}).References[0].Origin
	var keys []string
	for _, s := range origin.SetBy {
		keys = append(keys, s.Key)
	}
	wantLines(t, keys, "driver.repository", "driver.image", "driver.version")
}

func TestChartRetypedTags(t *testing.T) {
	const printf, helper = `{{ printf "%s:%s" .Values.image.repository .Values.image.tag }}`, `{{ printf "%s:%s" .Values.image.repository (toString .Values.image.tag) }}`
	tests := []struct{ tag, appVersion, image, want string }{
		{"6.10", "", scaffoldImage, "image.tag: 6.10 as 6.1"},
		{"6.10", "", helper, "image.tag: 6.10 as 6.1"},
		{"1.0", "", scaffoldImage, "image.tag: 1.0 as 1"},
		{"1e3", "", scaffoldImage, "image.tag: 1e3 as 1000"},
		{"12345678", "", scaffoldImage, "image.tag: 12345678 as 1.2345678e+07"},
		{"0755", "", scaffoldImage, "image.tag: 0755 as 493"},
		{"yes", "", scaffoldImage, "image.tag: yes as true"},
		{"6.1", "", printf, "image.tag: 6.1 as %!s(float64=6.1)"},
		{"''", "1.10", scaffoldImage, "appVersion: 1.10 as 1.1"},
		{"'6.10'", "1.10", scaffoldImage, ""},
		{"6.1", "", scaffoldImage, ""},
		{"17", "", scaffoldImage, ""},
		{"''", "'1.10'", scaffoldImage, ""},
		{"12345678", "", `r.io/app:{{ int64 .Values.image.tag }}`, ""},
		{"12345678", "", `r.io/app:{{ toJson .Values.image.tag }}`, ""},
		{"6.10", "", `r.io/app:{{ printf "%.2f" .Values.image.tag }}`, ""},
		{"6.10", "", `r.io/app:6.1 # {{ .Values.image.tag }}`, ""},
	}
	for _, test := range tests {
		t.Run(test.tag, func(t *testing.T) {
			chartFiles{
				"c/Chart.yaml":  metadata("c", "appVersion: "+test.appVersion),
				"c/values.yaml": "image:\n  repository: r.io/app\n  tag: " + test.tag, "c/templates/a.yaml": "POD " + test.image,
			}.write(t)
			line := described(findChart(t, "c", discover.Options{}))[0]
			if _, got, _ := strings.Cut(line, " ("); strings.TrimSuffix(got, ")") != test.want {
				t.Errorf("got %s, want %q", line, test.want)
			}
		})
	}
}

func TestChartRetypedPartOfATag(t *testing.T) {
	chartFiles{"c/templates/a.yaml": "POD r.io/a:1-alpine{{ .Values.alpine }}", "my.yaml": "replicas: 1\nalpine: 3.20"}.write(t)
	wantLines(t, described(findChart(t, "c", discover.Options{Chart: discover.ChartOptions{Values: []string{"my.yaml"}}})),
		"r.io/a:1-alpine3.2 c/templates/a.yaml:6 alpine@my.yaml:2 (alpine: 3.20 as 3.2)")
}

func BenchmarkChart(b *testing.B) {
	for _, count := range []int{200, 2000} {
		b.Run(fmt.Sprint(count, "templates"), func(b *testing.B) {
			files := chartFiles{"c/templates/_h.tpl": `{{ define "image" }}{{ printf "%s:%s" .repository .tag }}{{ end }}`}
			for i := range count {
				files["c/values.yaml"] += fmt.Sprintf("s%d:\n  repository: r.io/s%[1]d\n  tag: v%[1]d\n", i)
				files[fmt.Sprintf("c/templates/s%d.yaml", i)] = fmt.Sprintf(`POD {{ include "image" .Values.s%d }}`, i)
			}
			files.write(b)
			for b.Loop() {
				if refs := findChart(b, "c", discover.Options{}).References; len(refs) != count || len(refs[0].Origin.SetBy) != 2 {
					b.Fatalf("%d references, the first %+v", len(refs), refs[0])
				}
			}
		})
	}
}
