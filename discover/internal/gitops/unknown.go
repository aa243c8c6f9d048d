package gitops

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
)

// A value that cannot be known is replaced by a placeholder, which is valid in
// names, tags and hosts. An image depends on the value if it comes out with the placeholder in it.
var placeholder = regexp.MustCompile(`unknown0x[0-9a-f]{10}`)

// standIn returns the placeholder for a value that gap says cannot be known.
func (r *Resolver) standIn(gap *place.Gap) string {
	sum := sha256.Sum256(fmt.Append(nil, gap.File, gap.Line, gap.Err))
	text := fmt.Sprintf("unknown0x%x", sum[:5])
	r.unknown.LoadOrStore(text, gap)
	return text
}

// Unknown says which unknown value text was made from. It is nil if there is none.
func (r *Resolver) Unknown(text string) *place.Gap {
	if encrypted.MatchString(text) {
		return &place.Gap{Err: errors.New("a value that is encrypted"), Remedy: decryptIt}
	}
	stored, _ := r.unknown.Load(placeholder.FindString(text))
	gap, _ := stored.(*place.Gap)
	return gap
}

// HasUnknown reports whether any placeholder has been made.
func (r *Resolver) HasUnknown() bool {
	for range r.unknown.Range {
		return true
	}
	return false
}

// Masked returns text with a mark that people can read in place of each placeholder.
func Masked(text string) string { return placeholder.ReplaceAllString(text, "<unknown>") }

// known returns an error if an address or a path was made from an unknown value.
func (r *Resolver) known(texts ...string) error {
	for _, text := range texts {
		if gap := r.Unknown(text); gap != nil {
			return &place.Gap{File: gap.File, Line: gap.Line, Remedy: gap.Remedy, Err: fmt.Errorf("its source depends on %w", gap.Err)}
		}
	}
	return nil
}

// holdsUnknown reports whether there is a placeholder under node.
func holdsUnknown(node *yaml.Node) bool {
	if node == nil {
		return false
	}
	for _, child := range node.Content {
		if holdsUnknown(child) {
			return true
		}
	}
	return placeholder.MatchString(document.String(node))
}
