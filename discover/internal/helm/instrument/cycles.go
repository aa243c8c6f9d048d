package instrument

import (
	"reflect"
	"slices"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/archcheck/archcheck/internal/document"
)

// With set, a template can put a map inside itself. Charts do, to hand the root
// to their helpers, and that is harmless until the map is printed, copied
// or merged with its like: then the stack overflows, which no Go program survives.

// shallow are the library's functions that take any value, and never follow it to its end.
const shallow = `default coalesce ternary empty all any list tuple set unset get hasKey dig pluck pick omit keys values
	merge mergeOverwrite mustMerge mustMergeOverwrite kindIs kindOf typeIs typeIsLike typeOf deepEqual
	append push mustAppend mustPush prepend mustPrepend concat first mustFirst last mustLast rest mustRest initial mustInitial
	reverse mustReverse compact mustCompact uniq mustUniq without mustWithout has mustHas`

// traversers returns the functions that may follow an argument to its end, if
// only to show it in an error. One that takes only text or numbers cannot.
var traversers = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for name := range strings.FieldsSeq("print printf println html js urlquery eq ne toYaml mustToYaml toYamlPretty toToml mustToToml") {
		names[name] = true
	}
	for name, function := range sprig.TxtFuncMap() {
		for parameter := range reflect.TypeOf(function).Ins() {
			if parameter.Kind() == reflect.Slice {
				parameter = parameter.Elem()
			}
			names[name] = names[name] || parameter.Kind() == reflect.Interface
		}
	}
	for name := range strings.FieldsSeq(shallow) {
		delete(names, name)
	}
	return names
})

// traverses reports whether a call may follow argument i of its n to the end.
func traverses(call *parse.CommandNode, i, n int) bool {
	switch function(call) {
	case "dict":
		return i%2 == 0 // keys are printed
	case "eq", "ne":
		// They show their arguments only if neither can be compared, as a constant can.
		return n != 2 || !slices.ContainsFunc(call.Args, isConstant)
	}
	return traversers()[function(call)]
}

// textual are the common functions whose result needs no check before it is printed.
var textual = strings.Fields("include tpl indent nindent trim trimSuffix b64enc sha256sum printf quote toYaml toJson")

// checkTraversals passes all that a template prints or copies through [Guard.finite].
func checkTraversals(s *source, root parse.Node) {
	Walk(root, func(node parse.Node) {
		if pipe, ok := node.(*parse.PipeNode); ok {
			filterArguments(s, pipe, func(call *parse.CommandNode, i, n int) string {
				if traverses(call, i, n) {
					return "_finite"
				}
				return ""
			})
		}
	})
	// A pass of its own, so that an action's check comes after its last argument's.
	Walk(root, func(node parse.Node) {
		action, ok := node.(*parse.ActionNode)
		if !ok || len(action.Pipe.Decl) > 0 {
			return
		}
		if !slices.Contains(textual, function(action.Pipe.Cmds[len(action.Pipe.Cmds)-1])) {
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
		room := maxSequence
		if !overlapFits(into, from, document.MaxDepth, &room) {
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
	*room -= len(b)
	if depth < 0 || *room < 0 {
		return false
	}
	for key, value := range b {
		x, y := asMap(a[key]), asMap(value)
		if x != nil && y != nil && !overlapFits(x, y, depth-1, room) {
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
	if chunks, ok := value.([][]any); ok {
		items = slices.Concat(chunks...)
	}
	*room -= len(fields) + len(items)
	if depth < 0 || *room < 0 {
		return false
	}
	for _, field := range fields {
		if !fits(field, depth-1, room) {
			return false
		}
	}
	return !slices.ContainsFunc(items, func(item any) bool { return !fits(item, depth-1, room) })
}
