package chart

import (
	"reflect"
	"slices"
	"strings"
	"text/template/parse"

	"helm.sh/helm/v4/pkg/chart/common"

	"github.com/archcheck/archcheck/internal/document"
)

// With set, a template can put a map inside itself. Charts do, to hand the root
// to their helpers, and that is harmless until the map is printed or copied:
// then the stack overflows, which no Go program survives.

var (
	// traversers are the functions that follow their arguments to the end.
	traversers = strings.Fields(`print printf println html js urlquery toString toStrings quote squote cat join sortAlpha
		deepCopy mustDeepCopy toYaml mustToYaml toYamlPretty toToml mustToToml
		toJson mustToJson toPrettyJson mustToPrettyJson toRawJson mustToRawJson`)
	// textual are the common functions whose result needs no check before it is printed.
	textual = strings.Fields("include tpl indent nindent trim trimSuffix b64enc sha256sum printf quote toYaml toJson")
)

// checkTraversals passes all that a template prints or copies through [guard.finite].
func checkTraversals(s *source, root parse.Node) {
	walk(root, func(node parse.Node) {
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
	walk(root, func(node parse.Node) {
		if action, ok := node.(*parse.ActionNode); ok && len(action.Pipe.Decl) == 0 &&
			!slices.Contains(textual, function(action.Pipe.Cmds[len(action.Pipe.Cmds)-1])) {
			s.insert(s.actionEnd(int(action.Pos)), " | _finite")
		}
	})
}

// finite returns value if it has an end. As a reflect.Value it stays
// addressable, on which the way that it is printed can depend.
func (g *guard) finite(value reflect.Value) (reflect.Value, error) {
	room := maxSequence
	if value.IsValid() && !fits(value.Interface(), document.MaxDepth, &room) {
		return value, g.stop("a value contains itself, or is beyond the limit of %d levels or %d elements", document.MaxDepth, maxSequence)
	}
	return value, nil
}

func fits(value any, depth int, room *int) bool {
	if depth < 0 || *room < 0 {
		return false
	}
	switch value := value.(type) {
	case common.Values:
		return fits(map[string]any(value), depth, room)
	case map[string]any:
		*room -= len(value)
		for _, field := range value {
			if !fits(field, depth-1, room) {
				return false
			}
		}
	case []any:
		*room -= len(value)
		return !slices.ContainsFunc(value, func(item any) bool { return !fits(item, depth-1, room) })
	}
	return true
}
