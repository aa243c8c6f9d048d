package discover_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/report"
)

func TestSetFlagsApplyInHelmsOrder(t *testing.T) {
	chartFiles{"c/templates/a.yaml": "POD r.io/a:{{ .Values.i.tag }}", "tag.txt": "file", "key.bin": "\x00\xff"}.write(t)
	var options discover.ChartOptions
	for _, step := range []struct {
		flag       *[]string
		text, want string
	}{
		{&options.SetJSON, `{"i": {"tag": "object"}}`, "object i.tag@--set-json"},
		{&options.SetJSON, `i={"tag": "json"}`, "json i.tag@--set-json"},
		{&options.Set, "i.tag=set", "set i.tag@--set"},
		{&options.SetString, "i.tag=string", "string i.tag@--set-string"},
		{&options.SetFile, "key=key.bin,i.tag=tag.txt", "file i.tag@--set-file"},
		{&options.SetLiteral, "i.tag=literal", "literal i.tag@--set-literal"},
	} {
		*step.flag = append(*step.flag, step.text)
		tag, setting, _ := strings.Cut(step.want, " ")
		wantLines(t, described(findChart(t, "c", discover.Options{Chart: options})), "r.io/a:"+tag+" c/templates/a.yaml:6 "+setting+":0")
	}
}

func TestChartThatDiffersOnUpgrade(t *testing.T) {
	chartFiles{
		"c/templates/a.yaml": "POD r.io/a:1",
		"c/templates/u.yaml": "{{ if .Release.IsUpgrade }}\nPOD r.io/migrate:1{{ end }}",
		"c/templates/i.yaml": "{{ if .Release.IsInstall }}\nPOD r.io/setup:1{{ end }}",
		"c/templates/s.yaml": `{{ if gt .Release.Revision 1 }}{{ fail "give the first install's password" }}{{ end }}`,
	}.write(t)
	find := func(options discover.ChartOptions) []string {
		return listed(findChart(t, "c", discover.Options{Chart: options}))
	}
	wantLines(t, find(discover.ChartOptions{}), "r.io/a:1", "r.io/setup:1")
	wantLines(t, find(discover.ChartOptions{IsUpgrade: true}), "r.io/a:1", "r.io/migrate:1")
	wantLines(t, find(discover.ChartOptions{Optional: true}), "r.io/a:1", "r.io/setup:1", "r.io/migrate:1 optional")
	wantLines(t, find(discover.ChartOptions{Optional: true, IsUpgrade: true}), "r.io/a:1", "r.io/migrate:1", "r.io/setup:1 optional")
}

func TestOptionalThatGivesUpIsUnresolved(t *testing.T) {
	for components, givesUp := range map[int]bool{20: false, 320: true} {
		files := chartFiles{}
		for i := range components {
			files["c/values.yaml"] += fmt.Sprintf("c%d: {enabled: false}\n", i)
			files["c/templates/a.yaml"] += fmt.Sprintf("{{ if .Values.c%d.enabled }}\n---\nPOD r.io/c:%[1]d\n{{ end }}", i)
		}
		files.write(t)
		unread := findChart(t, "c", discover.Options{Chart: discover.ChartOptions{Optional: true}}).Unread
		if got := len(unread) == 1 && unread[0].Check == report.Unresolved; got != givesUp {
			t.Errorf("%d components: unread is %v", components, unread)
		}
	}
}

func TestAnnotationYieldsToValues(t *testing.T) {
	chartFiles{
		"c/Chart.yaml": metadata("c", "annotations:", `  images: "[{image: 'r.io/acme/app:1'}, {image: 'r.io/acme/exporter:1'}, {image: 'r.io/acme/runtime:1'}]"`),
		"c/values.yaml": `global: {imageRegistry: ""}
image: {registry: r.io, repository: acme/app, tag: "1", pullPolicy: Always}
metrics: {image: {registry: r.io, repository: acme/exporter, tag: "1"}}`,
		"c/templates/a.yaml": "POD {{ .Values.global.imageRegistry | default .Values.image.registry }}/{{ .Values.image.repository }}:{{ .Values.image.tag }}",
	}.write(t)
	for set, want := range map[string]string{
		"image.pullPolicy=Never":           "",
		"image.tag=2":                      "app",
		"image.repository=mirror/other":    "app",
		"metrics.image.registry=m.example": "exporter",
		"global.imageRegistry=m.example":   "app exporter",
	} {
		var guesses []string
		for _, ref := range findChart(t, "c", discover.Options{Chart: discover.ChartOptions{Set: []string{set}}}).References {
			if ref.Origin.Via == report.Guess {
				guesses = append(guesses, strings.TrimSuffix(strings.TrimPrefix(ref.Image, "r.io/acme/"), ":1"))
			}
		}
		if got := strings.Join(guesses, " "); got != want {
			t.Errorf("--set %s: the guesses are %q, want %q", set, got, want)
		}
	}
}

func TestTagThatFollowsTheCluster(t *testing.T) {
	chartFiles{
		"c/templates/a.yaml": "POD r.io/kubectl:{{ .Capabilities.KubeVersion.Major }}.{{ .Capabilities.KubeVersion.Minor }}",
		"c/templates/b.yaml": "POD r.io/app:1 # {{ .Capabilities.KubeVersion }}",
	}.write(t)
	wantNote(t, findChart(t, "c", discover.Options{}), "only: r.io/kubectl:1.37. Check")
	wantNote(t, findChart(t, "c", discover.Options{Chart: discover.ChartOptions{KubeVersion: "1.33"}}), "")
}

func TestTrailingPipeKeepsOrigins(t *testing.T) {
	for _, action := range []string{"{{ .Values.tag | }}", "{{- .Values.tag | toString |\n -}}", "{{ (.Values.tag | ) }}", "{{ $t := .Values.tag | }}{{ if $t | }}{{ $t }}{{ end }}"} {
		chartFiles{"c/values.yaml": "tag: 6.10", "c/templates/a.yaml": "POD r.io/a:" + action}.write(t)
		wantLines(t, described(findChart(t, "c", discover.Options{})), "r.io/a:6.1 c/templates/a.yaml:6 tag@c/values.yaml:1 (tag: 6.10 as 6.1)")
	}
}

func TestValueThatContainsItself(t *testing.T) {
	for _, use := range []string{"eq $m $m", "ne $m $m", "int $m", "int64 $m", "float64 $m", "add $m 1", "max 1 $m", "dict $m 1", "$m | dict", "toDecimal $m", "date `` $m", "slice (list 1) $m", "index (list 1) $m", "lt $m $m", "list $m | chunk 1 | toString", "deepEqual $m $m | toString | dict $m"} {
		chartFiles{"c/templates/a.yaml": `{{ $m := dict }}{{ $_ := set $m "self" $m }}{{ $x := ` + use + " }}"}.write(t)
		if _, err := discover.Find(t.Context(), []string{"c"}, discover.Options{}); err == nil || !strings.Contains(err.Error(), "c/templates/a.yaml") {
			t.Errorf("%s: got %v", use, err)
		}
	}
}
