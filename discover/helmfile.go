package discover

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"regexp"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

var (
	helmfileName = regexp.MustCompile(`(^|/)helmfile(\.d/[^/]+)?\.ya?ml(\.gotmpl)?$`)
	// These go by text, since a helmfile may be a template and no YAML.
	helmfileReleases = regexp.MustCompile(`(?m)^(releases|helmfiles):`)
	helmfileChart    = regexp.MustCompile(`(?m)^([ -]+(chart|inherit)|bases|helmDefaults):`)
)

// isHelmfile goes by the name, or else by a list of releases with charts or helmfile's own keys.
func isHelmfile(name string, text []byte) bool {
	if helmfileName.MatchString(filepath.ToSlash(name)) {
		return true
	}
	return bytes.Contains(text, []byte("releases:")) && helmfileReleases.Match(text) && helmfileChart.Match(text) && !manifestStart.Match(text)
}

// helmfile records that a helmfile was not followed: its templates can run programs.
func (f *finder) helmfile(s source) {
	name, line := f.relative(s.name), 1
	if at := helmfileReleases.FindIndex(s.text); at != nil {
		line += bytes.Count(s.text[:at[0]], []byte("\n"))
	}
	f.unread(Unread{
		Name: name, Origin: report.Origin{Via: report.Declared, File: name, Line: line}, Check: report.Unresolved,
		Err: fmt.Errorf("it is a helmfile, whose releases are not followed%.0w", errors.ErrUnsupported),
		Remedy: remedy.Say("Exclude it in the policy, and check what it renders:").
			Show(remedy.Line("helmfile", "template", "--file", name) + " | archcheck verify -"),
	})
}

// isTemplate reports whether a file is named as helmfile's templates are.
func isTemplate(name string) bool { return filepath.Ext(name) == ".gotmpl" }

func (f *finder) holdsHelmfile(path string) bool {
	text, _ := f.disk().ReadFile(path)
	return isHelmfile(path, text)
}
