package discover

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

var (
	// https://github.com/git-lfs/git-lfs/blob/main/docs/spec.md
	lfsPointer = regexp.MustCompile(`\Aversion https://(git-lfs|hawser)\.github\.com/spec/v1\n`)
	markup     = regexp.MustCompile(`(?i)\A<(!doctype |!--|\?xml |(html|head|body|title|h1|error|a|pre)[ >])`)
	// statusLine is a whole body such as "404: Not Found" or "Access Denied".
	statusLine = regexp.MustCompile(`(?i)\A((http/[\d.]+ |error:? )?[45]\d\d:?( [a-z][a-z .:-]*)?|(page )?not found\.?|forbidden|unauthorized|access denied|bad gateway|service unavailable)\z`)
	// apiError is the JSON with which forges, registries and Kubernetes refuse a request.
	apiError = regexp.MustCompile(`(?s)\A\{\s*("message"\s*:\s*"(Not Found|[45]\d\d |API rate|Bad cred)|"errors"\s*:\s*\[\s*\{\s*"(code|status)"|"kind"\s*:\s*"Status".*"Failure")`)
	// messageKey also takes a proxy's line that YAML reads as a key, such as "error code: 1020".
	messageKey  = regexp.MustCompile(`(?i)(^| )errors?( |$)|^(message|detail)$`)
	statusField = regexp.MustCompile(`(?i)^(code|status|status_?code)=[45]\d\d$`)
)

// failedDownload returns an error if text stands in for a file that was never fetched.
func failedDownload(text []byte) error {
	text = bytes.TrimSpace(text)
	switch {
	case lfsPointer.Match(text):
		return errors.New("it is a Git LFS pointer, not the file itself: run git lfs pull")
	case markup.Match(text):
		return errors.New("it is an HTML or XML page, as a failed download leaves, and no manifest")
	case len(text) < 1024 && (statusLine.Match(text) || apiError.Match(text)):
		return fmt.Errorf("it holds a server's error, as a failed download leaves: %.80s", bytes.Join(bytes.Fields(text), []byte(" ")))
	}
	return nil
}

// isMessage reports whether a document reads as a server's answer, and not as
// some tool's settings, which a shell's *.yaml may name beside manifests.
func isMessage(doc *yaml.Node) bool {
	for key, value := range document.Pairs(doc) {
		if messageKey.MatchString(key.Value) || statusField.MatchString(key.Value+"="+value.Value) {
			return true
		}
	}
	return doc.Kind == yaml.ScalarNode && doc.Value != ""
}
