package discover

import (
	"bytes"
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// file reads a file that was named as a target.
func (f *finder) file(ctx context.Context, path string) error {
	if filepath.Base(path) == "Chart.yaml" {
		return f.chart(ctx, filepath.Dir(path))
	}
	if kustomize.IsFile(path) {
		return f.folder(ctx, filepath.Dir(path))
	}
	text, err := f.disk().ReadFile(path)
	if errors.Is(err, document.ErrBinary) && f.sqliteFile(path) {
		return nil
	} else if err != nil {
		return err
	}
	return f.text(path, text)
}

// disk reads the files that name images.
func (f *finder) disk() document.Overlay { return f.opts.Overlay }

// text reads a target by its content, whatever its name.
func (f *finder) text(name string, text []byte) error {
	if f.dump(name, text) {
		return nil
	}
	s, err := classify(name, text, named)
	if err != nil {
		return err
	}
	return f.read(s)
}

// isObject reports whether doc is a Kubernetes object, and not the settings of
// a tool that borrows their form.
func isObject(doc *yaml.Node) bool {
	kind := document.String(doc, "kind")
	group, _, _ := strings.Cut(document.String(doc, "apiVersion"), "/")
	switch group {
	case "skaffold", "kind.x-k8s.io", "k3d.io", "backstage.io", "kustomize.config.k8s.io", "builtin":
		return false
	}
	body := document.Get(doc, "spec") != nil || document.Get(doc, "metadata") != nil || document.Get(doc, "items") != nil
	if kind == "" {
		return group != "" && body
	}
	return group != "" || (body && unicode.IsUpper(rune(kind[0])))
}

func isManifest(doc *yaml.Node) bool {
	return isObject(doc) || isCatalogEntry(doc) ||
		slices.ContainsFunc(document.Items(doc), isObject) || slices.ContainsFunc(document.Items(doc, "items"), isObject)
}

// namesImages reports whether a document of no known form seems to name an image, or a release.
func namesImages(doc *yaml.Node) bool {
	if gitops.IsRelease(doc, document.String(doc, "kind")) {
		return true
	}
	return slices.ContainsFunc(imagescan.Scan(doc, imagescan.Known{}), func(m imagescan.Mention) bool {
		return imageref.HasVersion(m.Text) || (m.Runs && m.Text != "")
	})
}

// manifests reads a file of Kubernetes objects or catalog entries.
func (f *finder) manifests(name string, text []byte, docs []*yaml.Node) error {
	start := len(f.result.References)
	f.link(docs)
	for _, doc := range docs {
		if isCatalogEntry(doc) {
			if err := f.catalogEntry(name, doc); err != nil {
				return err
			}
			continue
		}
		stray := !isManifest(doc) // such as the "Pulled:" lines that helm prints first
		refs := f.recordRaw(name, doc)
		for i := range refs {
			if stray && refs[i].Workload == nil {
				refs[i].Origin.Via, refs[i].Split = report.Guess, false
			}
		}
	}
	if refs := f.result.References[start:]; len(refs) > 0 {
		locate(refs, splitLines(text))
	}
	return nil
}

// lineIndex finds the lines of a text. A slice for each would take as much memory as a dump's text.
type lineIndex struct {
	text []byte
	// bounds has the start of each line, and the end of the last.
	bounds []int32
}

func splitLines(text []byte) lineIndex {
	bounds := make([]int32, 1, bytes.Count(text, []byte("\n"))+2)
	for line := range bytes.Lines(text) {
		bounds = append(bounds, bounds[len(bounds)-1]+int32(len(line)))
	}
	return lineIndex{text, bounds}
}

func (l lineIndex) count() int { return len(l.bounds) - 1 }

// line returns the line of that number, counted from 1.
func (l lineIndex) line(number int) []byte { return l.text[l.bounds[number-1]:l.bounds[number]] }

// locate moves references that are inside a folded or quoted scalar of several
// lines from its first line to their own. It returns refs.
func locate(refs []Reference, lines lineIndex) []Reference {
	for i := range refs {
		origin := &refs[i].Origin
		if origin.Line < 1 || origin.Line > lines.count() || origin.Written == "" {
			continue
		}
		first := lines.line(origin.Line)
		if len(first) > 1<<16 || bytes.Contains(first, []byte(origin.Written)) {
			continue
		}
		// The scalar goes on for as long as lines are indented under its first.
		for n := origin.Line + 1; n <= lines.count(); n++ {
			line := lines.line(n)
			if indent(line) <= keyIndent(first) && len(bytes.TrimSpace(line)) > 0 {
				break
			}
			if bytes.Contains(line, []byte(origin.Written)) {
				origin.Line = n
				break
			}
		}
	}
	return refs
}

func indent(line []byte) int { return len(line) - len(bytes.TrimLeft(line, " ")) }

// keyIndent is the column of a line's key, or of the dash of an item without one.
func keyIndent(line []byte) int {
	if !bytes.Contains(line, []byte(": ")) {
		return indent(line)
	}
	return len(line) - len(bytes.TrimLeft(line, " -"))
}
