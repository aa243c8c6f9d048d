package gitops

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"go.yaml.in/yaml/v3"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
)

// templates renders the strings of an ApplicationSet.
type templates struct {
	isGo    bool
	options []*yaml.Node
}

// render returns a copy of a placed node with its strings rendered. One that
// comes out as a parameter's value, or ends in it as an image does in its tag, is placed at that parameter.
func (t templates) render(ctx context.Context, node, parameters *yaml.Node) (rendered *yaml.Node, err error) {
	flat := flatten(parameters)
	rendered = place.Copy(node, func(n *yaml.Node) {
		if err != nil || !strings.Contains(n.Value, "{{") {
			return
		}
		written := n.Value
		if !t.isGo {
			n.Value = templateAction.ReplaceAllStringFunc(written, func(action string) string {
				if value := flat[strings.Trim(action, "{} ")]; value != nil {
					return value.Value
				}
				return action
			})
		} else if n.Value, err = t.execute(ctx, n, parameters); err != nil {
			err = place.GapAt(n, mendIt, "%w", err)
		}
		for _, name := range slices.Sorted(maps.Keys(flat)) {
			value := flat[name]
			isWholeOrTag := n.Value == value.Value || strings.HasSuffix(n.Value, ":"+value.Value)
			if isWholeOrTag && strings.Contains(written, name) {
				place.Set(n, place.File(value), value.Line)
				n.Style = value.Style
			}
		}
	})
	return rendered, err
}

// flatten returns the scalars under node by their dotted paths.
func flatten(node *yaml.Node) map[string]*yaml.Node {
	flat := map[string]*yaml.Node{}
	var walk func(prefix string, node *yaml.Node)
	walk = func(prefix string, node *yaml.Node) {
		for key, value := range document.Pairs(node) {
			walk(prefix+key.Value+".", value)
		}
		for i, item := range document.Items(node) {
			walk(prefix+strconv.Itoa(i)+".", item)
		}
		if node != nil && node.Kind == yaml.ScalarNode {
			flat[strings.TrimSuffix(prefix, ".")] = node
		}
	}
	walk("", node)
	return flat
}

// execute runs a Go template, under the limits that a chart's have.
func (t templates) execute(ctx context.Context, text, parameters *yaml.Node) (string, error) {
	guard := instrument.NewGuard(nil)
	parsed := template.New("template").Funcs(argoFunctions()).Funcs(guard.Funcs())
	for _, option := range t.options {
		if slices.Contains([]string{"missingkey=error", "missingkey=zero"}, option.Value) {
			parsed.Option(option.Value)
		}
	}
	if _, err := parsed.Parse(guard.Template("template", place.File(text), text.Value)); err != nil {
		return "", err
	}
	defer guard.Watch(ctx, false)()
	var out strings.Builder
	err := parsed.Execute(&out, document.Value(parameters))
	return out.String(), cmp.Or(guard.Stopped(), err)
}

func argoFunctions() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(funcs, name)
	}
	maps.Copy(funcs, template.FuncMap{
		"normalize": normalize,
		"slugify":   slugify,
		"toYaml": func(value any) (string, error) {
			data, err := kubeyaml.Marshal(value)
			return strings.TrimSuffix(string(data), "\n"), err
		},
		"fromYaml": func(text string) (m map[string]any, err error) {
			err = kubeyaml.Unmarshal([]byte(text), &m)
			return m, err
		},
		"fromYamlArray": func(text string) (items []any, err error) {
			err = kubeyaml.Unmarshal([]byte(text), &items)
			return items, err
		},
	})
	return funcs
}

var (
	notInName = regexp.MustCompile(`[^-a-z0-9.]`)
	notInSlug = regexp.MustCompile(`[^a-z0-9_]+`)
)

func normalize(name string) string {
	name = notInName.ReplaceAllString(strings.ToLower(name), "-")
	return strings.Trim(name[:min(len(name), 253)], "-.")
}

// slugify takes [LENGTH [WHOLE-WORDS]] NAME. Unlike Argo CD's, it does not transliterate.
func slugify(args ...any) string {
	name, length, wholeWords := "", 50, true
	for _, arg := range args {
		switch arg := arg.(type) {
		case string:
			name = arg
		case int:
			length = max(arg, 1)
		case bool:
			wholeWords = arg
		}
	}
	name = strings.Trim(notInSlug.ReplaceAllString(normalize(name), "-"), "-")
	if len(name) <= length {
		return name
	}
	if end := strings.LastIndexByte(name[:length+1], '-'); wholeWords && end > 0 {
		return name[:end]
	}
	return name[:length]
}
