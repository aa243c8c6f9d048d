package discover

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// documentStart matches the first line of YAML or JSON, and of no list of images.
var documentStart = regexp.MustCompile(`^(---|%YAML|[{\[]|-( |$)|["']?[\w.-]+["']? *:(\s|$))`)

// isTextList reports whether text starts as a list of images rather than a document.
func isTextList(text []byte) bool {
	for line := range strings.Lines(string(text[:min(len(text), 1<<20)])) {
		line = strings.TrimSpace(line)
		if line != "" && line[0] != '#' {
			return !documentStart.MatchString(line)
		}
	}
	return false
}

// textList reads images, one a line or several apart by spaces or commas, with
// comments after #. A line that is anything else is one malformed reference.
func textList(text []byte) []Reference {
	var refs []Reference
	number := 0
	for line := range strings.Lines(string(text)) {
		number++
		line, _, _ = strings.Cut(line, "#")
		words := strings.FieldsFunc(line, func(r rune) bool {
			return strings.ContainsRune(" \t\n,;\"'\u00a0\u200b", r)
		})
		if len(words) > 1 && slices.ContainsFunc(words, func(word string) bool { return !isPlainlyImage(listed(word, 0)) }) {
			words = []string{strings.TrimSpace(line)}
		}
		for _, word := range words {
			refs = append(refs, listed(word, number))
		}
	}
	return refs
}

func listed(text string, line int) Reference {
	ref := newReference(report.Origin{Written: strings.TrimPrefix(text, "docker://"), Via: report.Declared, Line: line})
	ref.Direct = true
	return ref
}

// isPlainlyImage reports whether ref could not just as well be a word or a path.
func isPlainlyImage(ref Reference) bool {
	if ref.Err != nil {
		return false
	}
	return imageref.HasVersion(ref.Origin.Written) || imageref.HasRegistry(ref.Origin.Written)
}

// documentList reads a YAML or JSON list of images, which may be under the key
// "images". It returns nil for any other document.
func documentList(doc *yaml.Node) []Reference {
	items := document.Items(doc)
	if len(doc.Content) == 2 && document.IsMap(doc) {
		items = document.Items(doc, "images")
	}
	var refs []Reference
	for _, item := range items {
		if image := document.Get(item, "image"); image != nil && imageref.HasVersion(image.Value) {
			item = image
		}
		if item.Kind != yaml.ScalarNode {
			return nil
		}
		refs = append(refs, listed(item.Value, item.Line))
	}
	if !slices.ContainsFunc(refs, isPlainlyImage) {
		return nil
	}
	return refs
}

// isNamedList reports whether the lines of a target are a list of images. It is
// an error if they can be nothing else, and are not that either.
func isNamedList(name string, refs []Reference) (bool, error) {
	if slices.ContainsFunc(refs, func(ref Reference) bool { return strings.Contains(ref.Origin.Written, ": ") }) {
		return false, nil
	}
	if slices.ContainsFunc(refs, isPlainlyImage) {
		return true, nil
	}
	if hasDocumentName(name) {
		return false, nil
	}
	for _, ref := range refs {
		if ref.Err != nil {
			return false, &document.Error{File: name, Line: ref.Origin.Line, Err: fmt.Errorf("neither YAML, JSON nor a list of images: %w", ref.Err)}
		}
	}
	return true, nil
}

// folderListKind takes a file in a folder as a list of images if its name and
// some lines say so, or all of its lines do beyond doubt.
func folderListKind(path string, refs []Reference) sourceKind {
	plain, certain, prose := 0, 0, 0
	for _, ref := range refs {
		written := ref.Origin.Written
		switch {
		case isPlainlyImage(ref):
			plain++
			_, last, nested := strings.Cut(written, "/")
			if nested && strings.Contains(last, ":") && !looksLikePath(written) {
				certain++
			}
		case strings.Contains(written, " "):
			prose++
		}
	}
	nameSaysSo := strings.Contains(strings.ToLower(filepath.Base(path)), "image")
	switch {
	case nameSaysSo && plain > prose && !looksLikePath(refs[0].Origin.Written), certain > 0 && plain == len(refs):
		return kindList
	case certain > 0:
		return kindUnknown
	}
	return kindOther
}
