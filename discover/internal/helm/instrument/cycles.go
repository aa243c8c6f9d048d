package instrument

import (
	"reflect"
	"slices"
	"strings"
	"text/template"
	"text/template/parse"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/archcheck/archcheck/internal/document"
)

// With set, a template can put a map inside itself. Charts do, to hand the root
// to their helpers, and that is harmless until the map is printed, copied
// or merged with its like: then the stack overflows, which no Go program survives.

var (
	// traversers are the functions that follow their arguments to the end.
	traversers = strings.Fields(`print printf println html js urlquery toString toStrings quote squote cat join sortAlpha
		deepCopy mustDeepCopy toYaml mustToYaml toYamlPretty toToml mustToToml
		toJson mustToJson toPrettyJson mustToPrettyJson toRawJson mustToRawJson`)
	// textual are the common functions whose result needs no check before it is printed.
	textual = strings.Fields("include tpl indent nindent trim trimSuffix b64enc sha256sum printf quote toYaml toJson")
)

// checkTraversals passes all that a template prints or copies through [Guard.finite].
func checkTraversals(s *source, root parse.Node) {
	Walk(root, func(node parse.Node) {
		if pipe, ok := node.(*parse.PipeNode); ok {
			filterArguments(s, pipe, func(call *parse.CommandNode, _, _ int) string {
				if slices.Contains(traversers, function(call)) {
					return "_finite"
				}
				return ""
			})
		}
	})
	// A pass of its own, so that an action's check comes after its last argument's.
	Walk(root, func(node parse.Node) {
		if action, ok := node.(*parse.ActionNode); ok && len(action.Pipe.Decl) == 0 &&
			!slices.Contains(textual, function(action.Pipe.Cmds[len(action.Pipe.Cmds)-1])) {
			s.insert(s.actionEnd(int(action.Pos)), " | _finite")
		}
	})
}

// finite returns value if it has an end. As a reflect.Value it stays
// addressable, on which the way that it is printed can depend.
func (g *Guard) finite(value reflect.Value) (reflect.Value, error) {
	room := maxSequence
	if value.IsValid() && !fits(value.Interface(), document.MaxDepth, &room) {
		return value, g.stopEndless()
	}
	return value, nil
}

func (g *Guard) stopEndless() error {
	return g.stop("a value contains itself, or is beyond the limit of %d levels or %d elements", document.MaxDepth, maxSequence)
}

// boundMerges guards the functions that follow two maps for as long as both have a key.
func (g *Guard) boundMerges(funcs, library template.FuncMap) {
	type values = map[string]any
	check := func(into, from values) {
		if room := maxSequence; !overlapFits(into, from, document.MaxDepth, &room) {
			panic(g.stopEndless()) // text/template recovers it
		}
	}
	for plain, must := range map[string]string{"merge": "mustMerge", "mergeOverwrite": "mustMergeOverwrite"} {
		merge, ok := library[must].(func(values, ...values) (any, error))
		if !ok {
			continue
		}
		checked := func(into values, sources ...values) (any, error) {
			for _, from := range sources {
				check(into, from)
				merged, err := merge(into, from)
				if err != nil {
					return nil, err
				}
				into, _ = merged.(values)
			}
			return into, nil
		}
		funcs[must], funcs[plain] = checked, func(into values, sources ...values) any {
			if merged, err := checked(into, sources...); err == nil {
				return merged
			}
			return "" // as the library has it
		}
	}
}

func overlapFits(a, b map[string]any, depth int, room *int) bool {
	if *room -= len(b); depth < 0 || *room < 0 {
		return false
	}
	for key, value := range b {
		if x, y := asMap(a[key]), asMap(value); x != nil && y != nil && !overlapFits(x, y, depth-1, room) {
			return false
		}
	}
	return true
}

func asMap(value any) map[string]any {
	if values, ok := value.(common.Values); ok {
		return values
	}
	fields, _ := value.(map[string]any)
	return fields
}

func fits(value any, depth int, room *int) bool {
	fields := asMap(value)
	items, _ := value.([]any)
	if *room -= len(fields) + len(items); depth < 0 || *room < 0 {
		return false
	}
	for _, field := range fields {
		if !fits(field, depth-1, room) {
			return false
		}
	}
	return !slices.ContainsFunc(items, func(item any) bool { return !fits(item, depth-1, room) })
}
