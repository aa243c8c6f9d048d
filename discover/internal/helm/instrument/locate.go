package instrument

import (
	"regexp"
	"slices"
	"strings"
)

// Output is what a template rendered, indexed by line. Lines count from 0 here.
type Output struct {
	unmarked
	starts []int
	found  map[string][]int
	// asked counts the earlier calls to Locate for the same text and line.
	asked map[Piece]int
}

// Piece is some text at an offset of a plain output.
type Piece struct {
	in   *Output
	at   int
	text string
	// image says that the text is the image or a part of it, not just its line.
	image bool
}

// Plain indexes the output of a render without marks.
func Plain(text string) *Output { return newOutput(unmarked{text: text}) }

// Marked indexes the output of a render with marks, and takes them out.
func Marked(text string) *Output { return newOutput(unmark(text)) }

// String returns the text without marks.
func (o *Output) String() string { return o.text }

func newOutput(u unmarked) *Output {
	o := &Output{unmarked: u, starts: []int{0}, found: map[string][]int{}, asked: map[Piece]int{}}
	for i := range len(u.text) {
		if u.text[i] == '\n' {
			o.starts = append(o.starts, i+1)
		}
	}
	return o
}

func (o *Output) lineOf(at int) int {
	line, _ := slices.BinarySearch(o.starts, at+1)
	return line - 1
}

func (o *Output) line(n int) string {
	if n+1 < len(o.starts) {
		return o.text[o.starts[n] : o.starts[n+1]-1]
	}
	return o.text[o.starts[n]:]
}

// indent returns the column of a line's key, or -1 if the line is blank.
func (o *Output) indent(n int) int {
	line := o.line(n)
	if rest := strings.TrimLeft(line, " -"); rest != "" {
		return len(line) - len(rest)
	}
	return -1
}

// occurrences returns every offset of part in text.
func occurrences(text, part string) []int {
	var all []int
	for at := 0; part != ""; at += len(part) {
		i := strings.Index(text[at:], part)
		if i < 0 {
			break
		}
		at += i
		all = append(all, at)
	}
	return all
}

// find returns the offsets at which part is a whole word of text, or else all its offsets.
func find(text, part string) []int {
	inWord := func(at int) bool {
		return at >= 0 && at < len(text) && strings.IndexByte("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/:@", text[at]) >= 0
	}
	all := occurrences(text, part)
	if whole := slices.DeleteFunc(slices.Clone(all), func(at int) bool { return inWord(at-1) || inWord(at+len(part)) }); len(whole) > 0 {
		return whole
	}
	return all
}

// maxBlock is how many lines around a reference are searched for its text.
const maxBlock = 400

// Locate finds the text of an image that was reported at a line, counted from 1.
// The first piece gives the line.
func (o *Output) Locate(number int, image string) []Piece {
	n := number - 1
	if n < 0 || n >= len(o.starts) {
		return nil
	}
	rest := strings.TrimLeft(o.line(n), " \t")
	whole := Piece{in: o, at: o.starts[n] + len(o.line(n)) - len(rest), text: rest}
	if image == "" {
		return []Piece{whole}
	}
	// A folded or quoted scalar is reported at its first line.
	inScalar := func(i int) bool { return i == n || o.indent(i) < 0 || o.indent(i) > o.indent(n) }
	for i := n; i < min(n+maxBlock, len(o.starts)) && inScalar(i); i++ {
		line := o.line(i)
		at := find(line, image)
		if len(at) == 0 {
			continue
		}
		// In {name: nginx, image: nginx}, only the second is the image.
		if keyed := slices.DeleteFunc(slices.Clone(at), func(at int) bool {
			return !strings.HasSuffix(strings.ToLower(strings.TrimRight(line[:at], `:= "'\`)), "image")
		}); len(keyed) > 0 {
			at = keyed
		}
		p := Piece{in: o, at: o.starts[i], text: image, image: true}
		turn := o.asked[p]
		o.asked[p]++
		p.at += at[turn%len(at)]
		return []Piece{p}
	}
	return append([]Piece{whole}, o.fields(n, image)...)
}

var imageField = regexp.MustCompile(`(?i)^[ -]*"?\w*(?:image|name|tag|repo|repository|registry|version|digest|sha|sha256|hub)"?: +["']?([^\s"',]+)["']?,?\s*(?:#.*)?$`)

// fields finds the parts of an image that is composed from several fields: the
// siblings of line n, or its children if it has no value of its own.
func (o *Output) fields(n int, image string) []Piece {
	if strings.HasSuffix(strings.TrimSpace(o.line(n)), ":") && n+1 < len(o.starts) {
		n++
	}
	column := o.indent(n)
	startsItem := func(i int) bool {
		return o.indent(i) == column && strings.HasPrefix(strings.TrimSpace(o.line(i)), "- ")
	}
	inBlock := func(i int) bool {
		inReach := i >= max(0, n-maxBlock) && i < min(len(o.starts), n+maxBlock)
		if !inReach || strings.HasPrefix(o.line(i), "---") {
			return false
		}
		return o.indent(i) < 0 || o.indent(i) >= column
	}
	first := n
	for !startsItem(first) && inBlock(first-1) {
		first--
	}
	var pieces []Piece
	for i := first; inBlock(i); i++ {
		if i > first && startsItem(i) {
			break
		}
		at := imageField.FindStringSubmatchIndex(o.line(i))
		if at == nil || o.indent(i) != column {
			continue
		}
		if text := o.line(i)[at[2]:at[3]]; IsPart(image, text) {
			pieces = append(pieces, Piece{in: o, at: o.starts[i] + at[2], text: text, image: true})
		}
	}
	return pieces
}

// IsPart reports whether text is one or more whole components of an image.
func IsPart(image, text string) bool {
	separators := strings.NewReplacer(":", "/", "@", "/")
	return strings.Contains("/"+separators.Replace(image)+"/", "/"+strings.Trim(separators.Replace(text), "/")+"/")
}

var quotes = strings.NewReplacer(`"`, "", `'`, "")

// counterpart returns where a piece of the plain output stands in the marked
// one. Marks can change how toYaml quotes and folds, and random values differ.
func (o *Output) counterpart(p Piece) (int, bool) {
	n := p.in.lineOf(p.at)
	if len(o.starts) == len(p.in.starts) {
		ours, theirs := o.line(n), p.in.line(n)
		switch {
		case ours == theirs:
			return o.starts[n] + p.at - p.in.starts[n], true
		case quotes.Replace(ours) != quotes.Replace(theirs):
		case !p.image:
			return o.starts[n] + len(ours) - len(strings.TrimLeft(ours, " \t")), true
		default:
			if at, ok := sameTurn(occurrences(theirs, p.text), occurrences(ours, p.text), p.at-p.in.starts[n]); ok {
				return o.starts[n] + at, true
			}
		}
	}
	return sameTurn(p.in.all(p.text), o.all(p.text), p.at)
}

// sameTurn returns the offset in to that has the rank of at in from, if both list as many.
func sameTurn(from, to []int, at int) (int, bool) {
	if i, ok := slices.BinarySearch(from, at); ok && len(from) == len(to) {
		return to[i], true
	}
	return 0, false
}

func (o *Output) all(text string) []int {
	if _, done := o.found[text]; !done {
		o.found[text] = occurrences(o.text, text)
	}
	return o.found[text]
}
