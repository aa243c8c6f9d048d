// Package terminal knows what a terminal can show: its width, its colours, a
// progress line, and how to print text that someone else wrote.
package terminal

import (
	"fmt"
	"io"
	"os"

	"golang.org/x/term"
)

// Style says what a stream can show. The zero value is plain text, unwrapped.
type Style struct {
	Terminal bool
	Color    bool
	// Width is the number of columns, or 0 when lines are not to be wrapped.
	Width int
}

// Detect returns the style for w. Colour needs a terminal that is not dumb,
// and NO_COLOR unset or empty.
func Detect(w io.Writer) Style {
	file, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) {
		return Style{}
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if err != nil || width <= 0 {
		width = 80
	}
	color := os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb" && enableEscapes(file)
	return Style{Terminal: true, Color: color, Width: width}
}

// Bold marks a heading or a name.
func (s Style) Bold(text string) string { return s.paint("1", text) }

// Dim marks what matters least.
func (s Style) Dim(text string) string { return s.paint("2", text) }

// Red marks a failure.
func (s Style) Red(text string) string { return s.paint("1;31", text) }

// Green marks a success.
func (s Style) Green(text string) string { return s.paint("32", text) }

// Yellow marks a warning.
func (s Style) Yellow(text string) string { return s.paint("33", text) }

// Cyan marks something to copy.
func (s Style) Cyan(text string) string { return s.paint("36", text) }

func (s Style) paint(code, text string) string {
	if !s.Color || text == "" {
		return text
	}
	return "\x1b[" + code + "m" + text + "\x1b[0m"
}

// Bytes formats a size in decimal units, as registries' own tools do: 12.3 MB.
func Bytes(n int64) string {
	if n < 1000 {
		return fmt.Sprintf("%d B", n)
	}
	size, units := float64(n)/1000, "kMGTPE"
	for size >= 999.95 { // would round to 1000.0
		size, units = size/1000, units[1:]
	}
	return fmt.Sprintf("%.1f %cB", size, units[0])
}
