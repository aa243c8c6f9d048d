package helm

import (
	"math/rand/v2"
	"strings"
	"testing"

	"helm.sh/helm/v4/pkg/chart/loader/archive"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
)

// The calls that are inserted into templates must not change what they print,
// whatever the spacing, trimming and quoting around them.
func TestInstrumentedTemplatesPrintTheSame(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2)) //nolint:gosec // seeded on purpose
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	action := func(text string) string {
		return pick("{{", "{{ ", "{{- ", "{{-\n") + text + pick("}}", " }}", " -}}", "\n-}}")
	}
	var body func(depth int) string
	body = func(depth int) string {
		var text strings.Builder
		for range random.IntN(5) {
			switch kind := random.IntN(8); {
			case kind < 3:
				text.WriteString(pick(" ", "\n  ", "a: b", "- c\n", "}", "{ ", "\n\n", "{{/* }} */}}", "{{- /* x */ -}}"))
			case kind < 6 || depth == 0:
				text.WriteString(action(pick(
					`$.Values.tag`, `$.Values.version`, `$.Values.none`, `"}}"`, "`) |`", `'}'`, `$x := 1`, `eq $.Values.tag "v1"`, `$.Values.tag|ne "\")"`,
					`tpl $.Values.tag $`, `tpl "" $ | quote`, `tpl (tpl "{{ 1 }}" $) $`, `$ | tpl $.Values.text`,
					`len ($.Values.tag)`, `tpl $.Values.text $`, `tpl (printf "%s" $.Values.text)  $|upper`, `include "helper" $|trim`, `template "helper" $`,
					`index (dict $.Values.tag 1) $.Values.tag`, `printf "%s" $.Values.version`, `kindOf $.Values.version`, `$.Values.tag | trimPrefix "v" | b64enc`,
					`(include "helper" $ | fromYaml).key`, `$.Files.Get $.Values.tag`, `splitList "." (toString $.Values.version) | last`, `add1f $.Values.version`)))
			default:
				text.WriteString(action(pick("range until 2", "range list", `if eq $.Values.tag "v1"`, "with $.Values.none")) + body(depth-1))
				text.WriteString(pick("", action("else")+body(depth-1)) + action("end"))
			}
		}
		return text.String()
	}
	values, err := parseValues("values.yaml", []byte("tag: v1\nversion: 6.10\ntext: '{{ range until 2 }} {{- $.Values.tag }}{{ end }}'"))
	if err != nil {
		t.Fatal(err)
	}
	for range 150 {
		text := body(2) + action(`define "helper"`) + "\nkey: {{ .Values.tag }}\n" + action("end") + body(1)
		c := chartOf(t, text)
		c.values = values
		r := &Release{chart: c, config: Config{KubeVersion: "1.33"}}
		want, err := r.executeBare(t.Context())
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		for _, tr := range []*instrument.Tracer{nil, instrument.NewTracer(nil, map[string]bool{"r.io/a:v1-6.1": true})} {
			if got := instrument.Marked(r.renderMarked(t.Context(), tr)["c/templates/a"]).String(); got != want["c/templates/a"] {
				t.Fatalf("%q\nprints %q\n  want %q", text, got, want["c/templates/a"])
			}
		}
	}
}

func chartOf(t *testing.T, template string) *Chart {
	t.Helper()
	c, err := assemble(&Chart{name: "c"}, []*archive.BufferedFile{
		{Name: "Chart.yaml", Data: []byte("{apiVersion: v2, name: c, version: 1.0.0}")},
		{Name: "templates/a", Data: []byte(template)},
	}, &budget{})
	if err != nil {
		t.Fatal(err)
	}
	return c
}
