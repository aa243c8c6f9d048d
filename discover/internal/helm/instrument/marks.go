package instrument

import (
	"encoding/json"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A mark is a kind, a number and an end. They are caseless letters, so that
// quoting, YAML, JSON and changes of case all leave them as they are.
const (
	lineMark  = "\uA000" // what follows was written at a site
	openMark  = "\uA001" // a setting's text starts
	closeMark = "\uA002" // and ends
	markEnd   = "\uA003"
)

var (
	anyMark     = regexp.MustCompile(`[\x{A000}-\x{A002}]\d+\x{A003}`)
	anyLineMark = regexp.MustCompile(`\x{A000}\d+\x{A003}`)
)

func mark(kind string, id int) string { return kind + strconv.Itoa(id) + markEnd }

func enclose(id int, text string) string { return mark(openMark, id) + text + mark(closeMark, id) }

func isMarked(text string) bool { return strings.Contains(text, markEnd) }

// span is where a mark stood, or a pair of them, in text that has lost its marks.
type span struct{ id, start, end int }

// unmarked is text without its marks, and where they were, in order.
type unmarked struct {
	text            string
	sites, settings []span
}

func unmark(marked string) unmarked {
	if !isMarked(marked) {
		return unmarked{text: marked}
	}
	var u unmarked
	var text strings.Builder
	var open []int // indexes in u.settings
	done := 0
	for _, at := range anyMark.FindAllStringIndex(marked, -1) {
		text.WriteString(marked[done:at[0]])
		done = at[1]
		id, _ := strconv.Atoi(marked[at[0]+len(lineMark) : at[1]-len(markEnd)])
		here := span{id, text.Len(), text.Len()}
		switch kind := marked[at[0] : at[0]+len(lineMark)]; {
		case kind == lineMark:
			u.sites = append(u.sites, here)
		case kind == openMark:
			open, u.settings = append(open, len(u.settings)), append(u.settings, here)
		case len(open) > 0 && u.settings[open[len(open)-1]].id == id:
			u.settings[open[len(open)-1]].end, open = here.end, open[:len(open)-1]
		default: // a function cut the text apart
			u.settings = append(u.settings, here)
		}
	}
	u.text = text.String() + marked[done:]
	return u
}

// typed stands in for a number or a boolean, which cannot hold marks, and adds
// them when it is printed. Its fields are exported so that deep copies keep them.
type typed struct {
	ID    int
	Value any
	Text  string
}

func (t typed) String() string { return enclose(t.ID, t.Text) }

// MarshalJSON serves toYaml too, which goes through JSON.
func (t typed) MarshalJSON() ([]byte, error) {
	text, err := json.Marshal(t.Value)
	if err != nil {
		return nil, err
	}
	return json.Marshal(enclose(t.ID, string(text)))
}

// MarshalYAML serves toYamlPretty.
func (t typed) MarshalYAML() (any, error) { return t.String(), nil }

// hasMarks reports whether plain would change value.
func hasMarks(value any) bool {
	switch value := value.(type) {
	case string:
		return isMarked(value)
	case typed:
		return true
	case []string:
		return slices.ContainsFunc(value, isMarked)
	case []any:
		return slices.ContainsFunc(value, hasMarks)
	case map[string]string:
		for _, field := range value {
			if isMarked(field) {
				return true
			}
		}
	}
	return false
}

// plain returns value as it is in the render without marks. It does not enter
// maps of values, since functions that take those only move their content.
func plain(value any) any {
	if !hasMarks(value) {
		return value
	}
	switch value := value.(type) {
	case string:
		return unmark(value).text
	case typed:
		return value.Value
	case []string:
		return mapSlice(value, func(item string) string { return unmark(item).text })
	case []any:
		return mapSlice(value, plain)
	case map[string]string:
		fields := make(map[string]string, len(value))
		for key, field := range value {
			fields[key] = unmark(field).text
		}
		return fields
	}
	return value
}

func mapSlice[T any](items []T, change func(T) T) []T {
	changed := make([]T, len(items))
	for i, item := range items {
		changed[i] = change(item)
	}
	return changed
}
