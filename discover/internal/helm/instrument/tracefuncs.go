package instrument

import (
	"fmt"
	"reflect"
	"strings"
	"sync"
	"text/template"
	"text/template/parse"

	"github.com/Masterminds/sprig/v3"
)

// This file keeps marks from changing what a template decides. Functions that
// only move text carry marks along as they are. Those that compare it or use it
// as a key get it plain. The rest are tried both ways.

// untouched are the library's functions that need no wrapper, and those that Helm replaces or removes.
const untouched = `default coalesce ternary empty all any list tuple dict set unset get hasKey dig pluck pick omit keys values
	merge mergeOverwrite mustMerge mustMergeOverwrite deepCopy mustDeepCopy toString quote squote indent nindent
	toJson mustToJson toPrettyJson toRawJson mustToPrettyJson mustToRawJson fromJson mustFromJson fail env expandenv getHostByName`

var wrappedFuncs = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for name := range strings.FieldsSeq(untouched) {
		delete(funcs, name)
	}
	funcs["printf"] = fmt.Sprintf
	for name, function := range funcs {
		funcs[name] = bothWays(reflect.ValueOf(function))
	}
	funcs["_plain"] = plain
	funcs["_unlined"] = func(text string) string { return anyLineMark.ReplaceAllString(text, "") }
	funcs["_at"] = markLines
	return funcs
})

// markFilter returns the function that argument i of n must pass through, if any.
func markFilter(call *parse.CommandNode, i, n int) string {
	isKey := false
	switch function(call) {
	case "fromYaml", "fromYamlArray", "fromJson", "fromJsonArray", "mustFromJson", "fromToml":
		return "_unlined"
	case "", "eq", "ne", "lt", "le", "gt", "ge", "len": // "" is a method, such as .Files.Get
		isKey = true
	case "index", "hasKey", "get", "unset", "pick", "omit":
		isKey = i > 0
	case "include", "pluck":
		isKey = i == 0
	case "set":
		isKey = i == 1
	case "dig":
		isKey = i < n-2
	case "dict":
		isKey = i%2 == 0
	}
	if isKey {
		return "_plain"
	}
	return ""
}

// bothWays wraps a pure function. Its result is always the plain one, but for
// marks: those that survive the call if it tolerates them, else ones put back.
func bothWays(function reflect.Value) any {
	call := function.Call
	if function.Type().IsVariadic() {
		call = function.CallSlice
	}
	return reflect.MakeFunc(function.Type(), func(args []reflect.Value) []reflect.Value {
		bare, marked := make([]reflect.Value, len(args)), []any(nil)
		for i, arg := range args {
			bare[i] = arg
			if hasMarks(arg.Interface()) {
				bare[i], marked = reflect.ValueOf(plain(arg.Interface())), append(marked, arg.Interface())
			}
		}
		results := call(bare)
		want := results[0].Interface()
		if marked == nil || !canHoldMarks(want) {
			return results
		}
		got := attempt(call, args)
		if !reflect.DeepEqual(plain(got), plain(want)) {
			got = want
			if text, ok := want.(string); ok {
				got = putBack(text, marked)
			}
		}
		results[0] = reflect.New(function.Type().Out(0)).Elem()
		results[0].Set(reflect.ValueOf(got))
		return results
	}).Interface()
}

func canHoldMarks(value any) bool {
	switch value.(type) {
	case string, []string, []any, map[string]string:
		return true
	}
	return false
}

// attempt returns a call's first result, or nil if marks make it panic.
func attempt(call func([]reflect.Value) []reflect.Value, args []reflect.Value) any {
	defer func() { _ = recover() }()
	return call(args)[0].Interface()
}

// putBack marks in result the settings of the arguments that it was made from:
// where their text is still to be seen, or all over if one setting was the only input.
func putBack(result string, args []any) string {
	var inputs []unmarked
	for len(args) > 0 {
		switch arg := args[0].(type) {
		case string, typed:
			if u := unmark(fmt.Sprint(arg)); len(u.settings) > 0 {
				inputs = append(inputs, u)
			}
		case []any:
			args = append(args, arg...)
		}
		args = args[1:]
	}
	if strings.TrimSpace(result) == "" {
		return result
	}
	s := &source{text: result}
	for _, input := range inputs {
		for _, setting := range input.settings {
			text := input.text[setting.start:setting.end]
			at := find(result, text)
			switch {
			case len(at) == 1:
				s.insert(at[0], mark(openMark, setting.id))
				s.insert(at[0]+len(text), mark(closeMark, setting.id))
			case len(inputs) == 1 && text == input.text && !strings.ContainsAny(result, " \n"):
				s.insert(0, mark(openMark, setting.id))
				s.insert(len(result), mark(closeMark, setting.id))
			}
		}
	}
	return s.String()
}

// markLines claims for a site the lines that an action prints, unless a helper
// that it called has. Short results of helpers, such as names, are left alone.
func markLines(id int, inHelper bool, value any) any {
	text, ok := value.(string)
	shortResult := inHelper && !strings.Contains(text, "\n") && !strings.Contains(text, ": ")
	if !ok || shortResult {
		return value
	}
	var marked strings.Builder
	for line := range strings.Lines(text) {
		rest := strings.TrimLeft(line, " \t\r\n")
		marked.WriteString(line[:len(line)-len(rest)])
		if rest != "" && !strings.HasPrefix(rest, lineMark) {
			marked.WriteString(mark(lineMark, id))
		}
		marked.WriteString(rest)
	}
	return marked.String()
}
