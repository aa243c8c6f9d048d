package imagescan

import (
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// scalar reads one value: a reference, an embedded document or free text.
func (s *scanner) scalar(node *yaml.Node, at place) {
	text := expand(node.Value, at.vars)
	if at.key.text == "image" {
		text = at.parameters.fill(text)
	}
	word := strings.TrimSpace(text)
	if word == "" || document.IsNull(node) {
		return
	}
	m := Mention{Text: strings.TrimPrefix(word, "docker://"), Line: document.LineAt(node, 0), Field: at.key.text, value: node}
	if field, known := s.known.Images[node]; known {
		m.Field = field
		s.emit(at, m)
		return
	}
	if at.key.says == promises && !strings.ContainsAny(word, ",=\n\"") {
		if !notNames[word] && (parses(m.Text) || s.reportsBroken(word, at)) {
			s.emit(at, m)
		}
		return
	}
	// In a map of images, "docs" or "query" is the name of a component.
	if at.key.prose {
		isComponent := at.among && isVersionedImage(word)
		if !isComponent {
			return
		}
	}
	if node.Tag != "!!str" && strings.HasPrefix(node.Tag, "!!") {
		return
	}
	if at.key.holdsTag(word) {
		return
	}
	says := at.claim()
	if at.key.holdsImage(word) {
		says = names
	}
	if w := s.weigh(m.Text, says); w != none {
		// In a settings file, or a component that is off, a bare word is as likely
		// a part of a name as a whole one.
		inSettingsOrOff := at.embedded != 0 || at.off
		if !inSettingsOrOff || at.container != nil || strings.ContainsAny(m.Text, "/:") {
			runs := at.step && at.key.text == "image" && at.embedded == 0 && parses(m.Text)
			doubtful := w == weak && !runs
			onlyByScheme := says == silent && m.Text != word
			m.Weak = doubtful || onlyByScheme
			s.emit(at, m)
		}
		return
	}
	switch {
	case says == names && s.reportsBroken(word, at) && looksUnfinished(word):
		m.Weak = !strings.HasPrefix(word, "ko://")
		s.emit(at, m)
		return
	case at.container != nil && !at.key.denies && !s.known.Secret && officialImage.MatchString(word) && !notNames[word[:strings.IndexByte(word, ':')]]:
		m.Weak = true
		s.emit(at, m)
		return
	}
	if !strings.ContainsAny(word, " \t\n,;=\"'{[") || !strings.ContainsAny(word, ":/") {
		return
	}
	if !s.embedded(node, text, at) {
		s.freeText(node, text, at)
	}
}

// reportsBroken says whether text that does not parse is a fault where it stands.
func (s *scanner) reportsBroken(text string, at place) bool {
	return at.embedded == 0 && !s.known.Secret && !filledInLater(text)
}

// claim is how firmly the keys on the way to a value say that it is an image.
func (p place) claim() claim {
	if p.key.says == silent && p.among {
		return mentions
	}
	return min(p.key.says, names)
}

func (s *scanner) weigh(word string, says claim) weight {
	if s.known.Secret {
		surelyImage := says >= names && isVersionedImage(word)
		if !surelyImage {
			return none
		}
	}
	return weigh(word, says)
}

func isVersionedImage(word string) bool { return versioned(word) && parses(word) }

// mayBeDocument reports whether text, which is not blank, has the syntax of a map or a list.
func mayBeDocument(text string) bool {
	start := strings.TrimSpace(text)
	if start[0] == '{' || start[0] == '[' || strings.HasPrefix(start, "- ") {
		return true
	}
	return strings.Contains(text, ": ") || strings.Contains(text, ":\n")
}

// embedded reads a string that is a YAML or JSON document, and reports whether it was one.
func (s *scanner) embedded(node *yaml.Node, text string, at place) bool {
	if at.embedded >= maxEmbedding || !mayBeDocument(text) {
		return false
	}
	docs, err := document.Parse("", []byte(text))
	if err != nil || len(docs) == 0 {
		return false
	}
	for _, doc := range docs {
		if !isData(doc) {
			return false
		}
	}
	at.base, at.fixed = at.line(node.Line), at.fixed || node.Style&yaml.LiteralStyle == 0
	at.embedded++
	for _, doc := range docs {
		s.walk(doc, at)
	}
	return true
}

// isData tells a document from a script or prose that happens to parse as one.
func isData(doc *yaml.Node) bool {
	for key := range document.Pairs(doc) {
		unquotedPhrase := key.Style == 0 && strings.ContainsAny(key.Value, " =")
		if key.Kind != yaml.ScalarNode || unquotedPhrase {
			return false
		}
	}
	return doc.Kind != yaml.ScalarNode
}

const separators = " \t,;=\"'`[]\\"

// freeText reads lists, scripts, templates and settings in other formats. A
// word's key is the flag or the "key=" or "key:" before it.
func (s *scanner) freeText(node *yaml.Node, text string, at place) {
	line := document.LineAt(node, 0)
	for row := range strings.Lines(text) {
		s.row(strings.TrimSpace(row), line, at)
		if node.Style&yaml.LiteralStyle != 0 {
			line++
		}
	}
}

func (s *scanner) row(row string, line int, at place) {
	row, _, _ = strings.Cut(row, " #")
	if !strings.Contains(row, ":") || row[0] == '#' || row[0] == ';' || strings.HasPrefix(row, "//") {
		return
	}
	// Only among other references, or as the value of a key, is a word more than a guess.
	listed := !strings.Contains(strings.NewReplacer(", ", "", " = ", "", "; ", "").Replace(row), " ") || at.claim() >= mentions
	var key name
	for rest := row; ; {
		rest = strings.TrimLeft(rest, separators)
		if rest == "" {
			return
		}
		end := strings.IndexAny(rest, separators)
		if end < 0 {
			end = len(rest)
		}
		word := rest[:end]
		rest = rest[end:]
		if word == ":" {
			continue
		}
		next := strings.TrimLeft(rest, " \t\"'\\")
		isKey := strings.HasPrefix(next, "=") || strings.HasPrefix(next, ":") || strings.HasSuffix(word, ":") || isFlag(word)
		if !isKey && !key.prose && !key.closed {
			s.word(word, key, listed, line, at)
		}
		if key.prose && !isKey {
			continue
		}
		key = name{}
		if isKey {
			key = readName(strings.Trim(word, ":{"))
		}
	}
}

func (s *scanner) word(word string, key name, listed bool, line int, at place) {
	if !strings.ContainsAny(word, "{(") {
		word = strings.TrimRight(word, "})")
	}
	says, field := min(key.says, names), key.text
	if key.holdsImage(word) {
		says = names
	}
	if says == silent {
		if !isFlag(field) {
			field = at.key.text
		}
		if !key.denies {
			says = min(at.claim(), mentions)
		}
	}
	if !versioned(word) || strings.HasSuffix(word, ".") || key.holdsTag(word) {
		return
	}
	w := s.weigh(word, says)
	if w == none {
		return
	}
	if parses(word) || listed {
		noContext := says == silent && !listed && key.text == ""
		s.emit(at, Mention{Text: word, Line: line, Field: field, Weak: w == weak || noContext})
	}
}
