package helm

import (
	"regexp"
	"slices"
	"strings"
)

// lined is an output, indexed by line. Lines count from 0 here.
type lined struct {
	unmarked
	starts []int
	found  map[string][]int
}

func newLined(u unmarked) *lined {
	l := &lined{unmarked: u, starts: []int{0}, found: map[string][]int{}}
	for i := range len(u.text) {
		if u.text[i] == '\n' {
			l.starts = append(l.starts, i+1)
		}
	}
	return l
}

func (l *lined) lineOf(at int) int {
	line, _ := slices.BinarySearch(l.starts, at+1)
	return line - 1
}

func (l *lined) line(n int) string {
	if n+1 < len(l.starts) {
		return l.text[l.starts[n] : l.starts[n+1]-1]
	}
	return l.text[l.starts[n]:]
}

// indent returns the column of a line's key, or -1 if the line is blank.
func (l *lined) indent(n int) int {
	line := l.line(n)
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

// locate finds the text of an image that was reported at a line, counted from 1.
// Repeats counts the earlier questions about the same text and line.
func (l *lined) locate(number int, image string, repeats map[piece]int) []piece {
	n := number - 1
	if n < 0 || n >= len(l.starts) {
		return nil
	}
	rest := strings.TrimLeft(l.line(n), " \t")
	whole := piece{in: l, at: l.starts[n] + len(l.line(n)) - len(rest), text: rest}
	if image == "" {
		return []piece{whole}
	}
	// A folded or quoted scalar is reported at its first line.
	for i := n; i < min(n+maxBlock, len(l.starts)) && (i == n || l.indent(i) < 0 || l.indent(i) > l.indent(n)); i++ {
		line := l.line(i)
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
		p := piece{in: l, at: l.starts[i], text: image, image: true}
		turn := repeats[p]
		repeats[p]++
		p.at += at[turn%len(at)]
		return []piece{p}
	}
	return append([]piece{whole}, l.fields(n, image)...)
}

var imageField = regexp.MustCompile(`(?i)^[ -]*"?\w*(?:image|name|tag|repo|repository|registry|version|digest|sha|sha256|hub)"?: +["']?([^\s"',]+)["']?,?\s*(?:#.*)?$`)

// fields finds the parts of an image that is composed from several fields: the
// siblings of line n, or its children if it has no value of its own.
func (l *lined) fields(n int, image string) []piece {
	if strings.HasSuffix(strings.TrimSpace(l.line(n)), ":") && n+1 < len(l.starts) {
		n++
	}
	column := l.indent(n)
	startsItem := func(i int) bool {
		return l.indent(i) == column && strings.HasPrefix(strings.TrimSpace(l.line(i)), "- ")
	}
	inBlock := func(i int) bool {
		return i >= max(0, n-maxBlock) && i < min(len(l.starts), n+maxBlock) &&
			!strings.HasPrefix(l.line(i), "---") && (l.indent(i) < 0 || l.indent(i) >= column)
	}
	first := n
	for !startsItem(first) && inBlock(first-1) {
		first--
	}
	var pieces []piece
	for i := first; inBlock(i) && (i == first || !startsItem(i)); i++ {
		at := imageField.FindStringSubmatchIndex(l.line(i))
		if at == nil || l.indent(i) != column {
			continue
		}
		if text := l.line(i)[at[2]:at[3]]; isPart(image, text) {
			pieces = append(pieces, piece{in: l, at: l.starts[i] + at[2], text: text, image: true})
		}
	}
	return pieces
}

// isPart reports whether text is one or more whole components of an image.
func isPart(image, text string) bool {
	separators := strings.NewReplacer(":", "/", "@", "/")
	return strings.Contains("/"+separators.Replace(image)+"/", "/"+strings.Trim(separators.Replace(text), "/")+"/")
}

var quotes = strings.NewReplacer(`"`, "", `'`, "")

// counterpart returns where a piece of the plain output stands in the marked
// one. Marks can change how toYaml quotes and folds, and random values differ.
func (l *lined) counterpart(p piece) (int, bool) {
	n := p.in.lineOf(p.at)
	if len(l.starts) == len(p.in.starts) {
		ours, theirs := l.line(n), p.in.line(n)
		switch {
		case ours == theirs:
			return l.starts[n] + p.at - p.in.starts[n], true
		case quotes.Replace(ours) != quotes.Replace(theirs):
		case !p.image:
			return l.starts[n] + len(ours) - len(strings.TrimLeft(ours, " \t")), true
		default:
			if at, ok := sameTurn(occurrences(theirs, p.text), occurrences(ours, p.text), p.at-p.in.starts[n]); ok {
				return l.starts[n] + at, true
			}
		}
	}
	return sameTurn(p.in.all(p.text), l.all(p.text), p.at)
}

// sameTurn returns the offset in to that has the rank of at in from, if both list as many.
func sameTurn(from, to []int, at int) (int, bool) {
	if i, ok := slices.BinarySearch(from, at); ok && len(from) == len(to) {
		return to[i], true
	}
	return 0, false
}

func (l *lined) all(text string) []int {
	if _, done := l.found[text]; !done {
		l.found[text] = occurrences(l.text, text)
	}
	return l.found[text]
}
