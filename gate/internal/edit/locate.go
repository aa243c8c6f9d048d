package edit

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// part is a piece of a reference that is to change: its name, tag or digest.
type part struct {
	// inReference is the splice of the reference as it is written.
	inReference document.Splice
	// spellings are the splices of a value that holds the part by itself, the likeliest first.
	spellings []document.Splice
}

// locate returns the splices that c takes, or why there are none.
func (all *files) locate(c *change) ([]site, error) {
	switch c.Kind {
	case report.EditLabel:
		return all.locateLabels(c.origin, c.Labels)
	case report.EditQuote:
		quote := part{spellings: []document.Splice{{Old: c.Written, New: `"` + c.Written + `"`}}}
		return all.locatePart([]report.Setting{c.Setting}, "", quote)
	}
	// The origin's own line comes last: what sets the image overrides it.
	places := append(slices.Clone(c.origin.SetBy), report.Setting{File: c.origin.File, Line: c.origin.Line})
	var sites []site
	for _, p := range parts(c.origin.Written, c.Proposal) {
		found, err := all.locatePart(places, c.origin.Written, p)
		if err != nil {
			return nil, err
		}
		sites = append(sites, found...)
	}
	if len(sites) == 0 {
		return nil, errors.New("the reference has no part to change")
	}
	return sites, nil
}

// parts returns the pieces of a written reference that a proposal changes.
func parts(written string, p report.Proposal) []part {
	ref, _ := imageref.Parse(written)
	name, digest, _ := strings.Cut(written, "@")
	name, tagged := strings.CutSuffix(name, ":"+ref.Tag)
	var list []part
	add := func(offset int, before, after string, others ...document.Splice) {
		spellings := slices.Insert(others, 0, document.Splice{Old: before, New: after})
		list = append(list, part{document.Splice{Offset: offset, Old: before, New: after}, spellings})
	}
	switch {
	case p.Kind == report.EditRegistry:
		first, _, _ := strings.Cut(name, "/")
		add(0, name, ref.Repository(), document.Splice{Old: first, New: ref.Registry + "/" + first})
	case p.Tag == "" || p.Tag == ref.Tag:
	case tagged:
		add(len(name)+1, ref.Tag, p.Tag, tagSpellings(ref.Tag, p.Tag)...)
	case digest == "":
		add(0, name, name+":"+p.Tag)
	}
	if digest != "" && p.Digest != "" && p.Digest != digest {
		add(len(written)-len(digest), digest, p.Digest, trimBoth(digest, p.Digest, "sha256:", ""))
	}
	return list
}

// tagSpellings allows for a template that adds to a version, or trims it:
// v{{ .tag }}, {{ .tag }}-alpine, {{ trimPrefix "v" .tag }}.
func tagSpellings(before, after string) []document.Splice {
	prefixes, suffixes := []string{"", "v"}, []string{""}
	for i, c := range before {
		if c == '-' || c == '_' {
			prefixes, suffixes = append(prefixes, before[:i+1]), slices.Insert(suffixes, 1, before[i:])
		}
	}
	var list []document.Splice
	for _, prefix := range prefixes {
		for _, suffix := range suffixes {
			list = append(list, trimBoth(before, after, prefix, suffix))
		}
	}
	if !strings.HasPrefix(before, "v") && !strings.HasPrefix(after, "v") {
		list = append(list, document.Splice{Old: "v" + before, New: "v" + after})
	}
	return list
}

// trimBoth returns the splice without a prefix and a suffix, or an empty one unless both sides have them.
func trimBoth(before, after, prefix, suffix string) document.Splice {
	trim := func(text string) string {
		text, starts := strings.CutPrefix(text, prefix)
		text, ends := strings.CutSuffix(text, suffix)
		if !starts || !ends {
			return ""
		}
		return text
	}
	if trim(after) == "" {
		return document.Splice{}
	}
	return document.Splice{Old: trim(before), New: trim(after)}
}

// locatePart looks in the places for the whole reference, and else for the part.
func (all *files) locatePart(places []report.Setting, written string, p part) ([]site, error) {
	var refusal error
	var lines []sourceLine
	for _, at := range places {
		line, err := all.lineAt(at)
		if err != nil {
			refusal = cmp.Or(refusal, err)
		} else {
			lines = append(lines, line)
		}
	}
	for _, line := range lines {
		var sites []site
		// Every mention of the whole reference on a line is of the same image.
		for _, offset := range line.find(written) {
			splice := p.inReference
			splice.Offset += offset
			sites = append(sites, site{line.file, line.key, splice})
		}
		if len(sites) > 0 {
			return sites, nil
		}
		found, err := line.locateValue(p.spellings)
		if found != nil && line.isChartVersion() {
			return nil, fmt.Errorf("%s is the chart's own version, which names its release: give the image a tag of its own", line.where)
		}
		if found != nil || err != nil {
			return found, err
		}
	}
	if refusal != nil {
		return nil, refusal
	}
	var searched []string
	for _, line := range lines {
		searched = append(searched, line.where)
	}
	return nil, fmt.Errorf("%s is put together, and no value at %s spells it", p.spellings[0].Old, phrase.List(slices.Compact(searched)))
}

// sourceLine is a line that may hold a value.
type sourceLine struct {
	file       *file
	where, key string
	// code is the line without its comment, and start is its offset in the file.
	code  string
	start int
	// inBlock says that it is the text of a block scalar, where quotes are no syntax.
	inBlock bool
}

// isChartVersion goes by the line as well as the key, which may be an alias of it.
func (l sourceLine) isChartVersion() bool {
	if path.Base(l.file.name) != "Chart.yaml" {
		return false
	}
	return l.key == "version" || strings.HasPrefix(l.code, "version:")
}

func (all *files) lineAt(at report.Setting) (sourceLine, error) {
	switch {
	case at.Line == 0 && at.Key != "":
		return sourceLine{}, fmt.Errorf("%s comes from %s, not from a line of a file", at.Key, at.File)
	case at.Line == 0:
		return sourceLine{}, fmt.Errorf("the line of %s that sets it is not known", at.File)
	}
	f, err := all.open(at.File)
	if err != nil {
		return sourceLine{}, err
	}
	text, start := f.line(at.Line)
	inBlock := blockHeader.MatchString(uncommented.FindString(text))
	if inBlock {
		text, start = f.line(at.Line + 1)
	}
	return sourceLine{f, phrase.Position(at.File, at.Line), at.Key, uncommented.FindString(text), start, inBlock}, nil
}

var (
	uncommented = regexp.MustCompile(`^(?:"(?:[^"\\]|\\.)*"|'[^']*'|[^\s#]#*|[^\S\n])*`)
	// A block scalar starts on the line after this.
	blockHeader = regexp.MustCompile(`\s[|>][-+\d]*\s*$`)
	// A value stands between these. Compose writes a default as ${TAG:-1.2}.
	valueStart = regexp.MustCompile(`(^|[^\w./-]|:-|\\[nt]|://)$`)
	valueEnd   = regexp.MustCompile(`^($|[^\w./-])`)
	keyEnd     = regexp.MustCompile(`^(["']\s*:|:(\s|$))`)
	// A plain scalar of YAML lies between these.
	plainStart = regexp.MustCompile(`(:\s+|^\s*(-\s+)*)(&\S+\s+)?$`)
	plainEnd   = regexp.MustCompile(`^\s*($|[,}\]])`)
)

// around is how much of a line the patterns above need to see.
const around = 200

func (l sourceLine) before(offset int) string {
	return l.code[max(0, offset-l.start-around) : offset-l.start]
}

func (l sourceLine) after(offset int) string {
	return l.code[offset-l.start : min(len(l.code), offset-l.start+around)]
}

// find returns the offsets in the file at which text is a value, or a whole part of one.
func (l sourceLine) find(text string) []int {
	var offsets []int
	for from := 0; text != ""; {
		i := strings.Index(l.code[from:], text)
		if i < 0 {
			break
		}
		offset := l.start + from + i
		rest := l.after(offset + len(text))
		if valueStart.MatchString(l.before(offset)) && valueEnd.MatchString(rest) && !keyEnd.MatchString(rest) {
			offsets = append(offsets, offset)
		}
		from += i + len(text)
	}
	return offsets
}

// locateValue returns the site of the first spelling that the line has, or nil.
func (l sourceLine) locateValue(spellings []document.Splice) ([]site, error) {
	for _, splice := range spellings {
		offsets := l.ofKey(l.find(splice.Old), splice)
		if len(offsets) == 0 {
			continue
		}
		if len(offsets) > 1 {
			return nil, fmt.Errorf("%s has %s more than once, and nothing says which is the image's", l.where, splice.Old)
		}
		splice.Offset = offsets[0]
		plain := plainStart.MatchString(l.before(splice.Offset)) && plainEnd.MatchString(l.after(splice.Offset+len(splice.Old)))
		if plain && !l.inBlock && !isString(splice.New) {
			splice.New = `"` + splice.New + `"`
		}
		return []site{{l.file, l.key, splice}}, nil
	}
	return nil, nil
}

// isString reports whether YAML reads text as a string. It takes 1.10 for a number.
func isString(text string) bool {
	docs, _ := document.Parse("", []byte(text))
	return len(docs) == 1 && docs[0].Tag == "!!str"
}

// ofKey chooses among several values of one line, as flow style, minified JSON
// and lists of assignments have them. It keeps all if the key does not tell.
func (l sourceLine) ofKey(offsets []int, splice document.Splice) []int {
	if len(offsets) < 2 || l.key == "" {
		return offsets
	}
	valueOf := func(text []byte) string {
		docs, _ := document.Parse(l.file.name, text)
		return strings.Join(valuesAt(docs, l.key), "\n")
	}
	was := valueOf(l.file.text)
	assigned := regexp.MustCompile(`(^|[^\w.])` + regexp.QuoteMeta(l.key) + `["']?\s*(:-|[:=])\s*["']?$`)
	chosen := slices.DeleteFunc(slices.Clone(offsets), func(offset int) bool {
		if was == "" {
			return !assigned.MatchString(l.before(offset))
		}
		return valueOf(l.file.with(document.Splice{Offset: offset, Old: splice.Old, New: "x"})) == was
	})
	if len(chosen) == 0 {
		return offsets
	}
	return chosen
}
