package discover

import (
	"bytes"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/compose"
	"github.com/archcheck/archcheck/internal/document"
)

// sourceKind is what a file turns out to be.
type sourceKind int

const (
	// kindOther names no image.
	kindOther sourceKind = iota
	// kindEmpty is named like a manifest or a list, and holds nothing, or only a message.
	kindEmpty
	// kindUnknown seems to name images, but is of no known form.
	kindUnknown
	// kindManifests holds Kubernetes objects or the entries of a catalog.
	kindManifests
	kindCompose
	kindList
	kindHelmfile
)

// reached says how a file was come upon, and so how much it must prove.
type reached int

const (
	// named is a target, which is taken for whatever it could be.
	named reached = iota
	// inFolder may be anything, and must show what it is.
	inFolder
	// inImage is in a bundle or a catalog, where OLM reads only manifests.
	inImage
)

// source is a classified file.
type source struct {
	name string
	text []byte
	kind sourceKind
	docs []*yaml.Node
	// refs are the images of a list.
	refs []Reference
}

var (
	// What shows a manifest or a catalog whose name does not.
	manifestStart = regexp.MustCompile(`\A(\s*(#.*|---)?\n)*(apiVersion: |kind: [A-Z]|schema: olm\.|\{\s*"(apiVersion"|kind"|schema":\s*"olm\.))`)
	manifestKey   = regexp.MustCompile(`"(apiVersion|kind|schema|image)"\s*:`)
)

// classify works out what a file is. Its text is as [document.Text] returns it.
func classify(name string, text []byte, how reached) (source, error) {
	s := source{name: name, text: text}
	empty := len(bytes.TrimSpace(text)) == 0
	expected := how == named || hasDocumentName(name) || hasListName(name)
	// The command that should have filled a file may have failed, and other files must not hide that.
	switch {
	case empty && how == named:
		return s, fmt.Errorf("%s: it is empty, so it has no images to check", name)
	case empty && expected:
		s.kind = kindEmpty
		return s, nil
	case expected && failedDownload(text) != nil:
		return s, &document.Error{File: name, Err: failedDownload(text)}
	case how != inImage && (expected || isTemplate(name)) && isHelmfile(name, text):
		s.kind = kindHelmfile
		return s, nil
	case how == named && isTextList(text):
		s.refs = textList(text)
		isList, err := isNamedList(name, s.refs)
		if isList || err != nil {
			s.kind = kindList
			return s, err
		}
	case how == inFolder && !hasDocumentName(name) && !manifestStart.Match(text):
		s.refs = textList(text)
		s.kind = folderListKind(name, s.refs)
		return s, nil
	}
	var err error
	s.docs, err = document.Parse(name, text)
	if err != nil && needNotParse(name, text, how) {
		return s, nil
	} else if err != nil {
		return s, err
	}
	s.classifyDocuments(how)
	message := s.kind == kindOther && slices.ContainsFunc(s.docs, isMessage)
	if how == inFolder && message && len(text) < 1024 {
		s.kind = kindEmpty
	}
	unusable := s.kind == kindUnknown || message
	if how == named && unusable {
		return s, fmt.Errorf("%s: it is no manifest, catalog, Compose file or list of images; if it holds a chart's values, name the chart and pass it with -f", name)
	}
	return s, nil
}

// needNotParse reports whether a file that is neither YAML nor JSON is no fault.
func needNotParse(name string, text []byte, how reached) bool {
	if how == inImage {
		return !hasDocumentName(name)
	}
	// The settings of many tools are JSON with comments.
	isJSON := strings.HasPrefix(strings.ToLower(filepath.Ext(name)), ".json")
	return how == inFolder && isJSON && !manifestKey.Match(text)
}

func (s *source) classifyDocuments(how reached) {
	s.refs = nil
	if len(s.docs) == 1 {
		s.refs = documentList(s.docs[0])
	}
	switch {
	case how != inImage && isCompose(s.name, s.docs):
		s.kind = kindCompose
	case slices.ContainsFunc(s.docs, isManifest):
		s.kind = kindManifests
	case how == inImage:
	case how == named && s.refs != nil:
		s.kind = kindList
	default:
		s.kind = folderListKind(s.name, s.refs)
		if s.kind == kindOther && slices.ContainsFunc(s.docs, namesImages) {
			s.kind = kindUnknown
		}
	}
}

// read records the references of a source.
func (f *finder) read(s source) error {
	switch s.kind {
	case kindManifests:
		return f.manifests(s.name, s.text, s.docs)
	case kindCompose:
		return f.composeFiles([]compose.Source{{File: s.name, Docs: s.docs}}, func(_ string, err error) error { return err })
	case kindList:
		f.add(s.name, s.refs...)
	case kindHelmfile:
		f.helmfile(s)
	case kindUnknown:
		f.unknown = append(f.unknown, f.relative(s.name))
	case kindEmpty:
		f.empty = append(f.empty, f.relative(s.name))
	case kindOther:
	}
	return nil
}

func hasDocumentName(path string) bool {
	return slices.Contains([]string{".yaml", ".yml", ".json", ".jsonl", ".ndjson"}, strings.ToLower(filepath.Ext(path)))
}

// listTypes are the extensions of text lists.
var listTypes = []string{".txt", ".list", ".lst"}

// hasListName reports whether a file's name says that it lists images, as images.txt does.
func hasListName(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return strings.Contains(name, "image") && slices.Contains(listTypes, filepath.Ext(name))
}
