package terminal

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"unicode"
	"unicode/utf16"
)

// WriteJSON prints value as indented JSON that is safe in a terminal or a CI
// log. Only JSON's own escapes are used, so a parser gets each string back.
func WriteJSON(w io.Writer, value any) error {
	var raw, safe strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return err
	}
	safe.Grow(raw.Len())
	for _, r := range BreakLogCommands(raw.String(), `\u0023`) {
		if r == '\n' || unicode.IsPrint(r) {
			safe.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&safe, `\u%04x`, unit)
		}
	}
	_, err := io.WriteString(w, safe.String())
	return err
}
