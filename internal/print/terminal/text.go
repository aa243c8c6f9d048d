package terminal

import (
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

// logCommand matches what CI systems obey anywhere in a line of a log: ##[ in
// GitHub Actions, ##vso[ in Azure Pipelines and ##teamcity[.
var logCommand = regexp.MustCompile(`##([A-Za-z]*\[)`)

// Clean makes untrusted text harmless on one line. Line breaks, control and
// invisible characters and invalid UTF-8 become Go escapes (\n, \x1b, \u202e),
// as does one character of anything that a CI system would take for a command.
// Cleaning twice changes nothing more.
func Clean(text string) string {
	var b strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, text[0])
		case unicode.IsPrint(r):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
		text = text[size:]
	}
	text = BreakLogCommands(b.String(), `\x23`)
	// GitHub Actions obeys :: at the start of a line, after any indentation.
	if strings.HasPrefix(strings.TrimLeft(text, " "), "::") {
		text = strings.Replace(text, ":", `\x3a`, 1)
	}
	return text
}

// CleanLines is [Clean] for text whose line breaks are wanted.
func CleanLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

// CleanWriter returns a writer for a log, which cleans each write as one line.
func CleanWriter(w io.Writer) io.Writer { return cleanWriter{w} }

type cleanWriter struct{ w io.Writer }

func (c cleanWriter) Write(line []byte) (int, error) {
	if _, err := io.WriteString(c.w, Clean(strings.TrimSuffix(string(line), "\n"))+"\n"); err != nil {
		return 0, err
	}
	return len(line), nil
}

// BreakLogCommands replaces the second # of each CI log command with hash, the
// way to escape a # in the format at hand.
func BreakLogCommands(text, hash string) string {
	if !strings.Contains(text, "##") {
		return text
	}
	return logCommand.ReplaceAllString(text, "#"+hash+"${1}")
}

// Width returns the number of columns that clean, uncoloured text takes.
func Width(text string) int {
	n := 0
	for _, r := range text {
		n += runeWidth(r)
	}
	return n
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Shorten fits text into columns by cutting off its end. At least the mark of
// the cut is left.
func Shorten(text string, columns int) string {
	if Width(text) <= columns {
		return text
	}
	for i, r := range text {
		columns -= runeWidth(r)
		if columns < 1 {
			return text[:i] + "…"
		}
	}
	return text
}

// Wrap breaks text at spaces into lines of at most columns. A longer word stays
// whole, so that it can be copied. With no columns, the text is one line.
func Wrap(text string, columns int) []string {
	if columns <= 0 || Width(text) <= columns {
		return []string{text}
	}
	words := strings.Split(text, " ")
	lines := []string{words[0]}
	for _, word := range words[1:] {
		last := &lines[len(lines)-1]
		// A line must not come to start with a workflow command.
		if word == "" || strings.HasPrefix(word, "::") || Width(*last)+1+Width(word) <= columns {
			*last += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
