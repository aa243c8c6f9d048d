package glob

import (
	"fmt"
	"path"
	"path/filepath"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Path is a glob on the paths of files and folders. A * stays within a segment,
// and a segment ** stands for any number of them.
type Path struct {
	// Pattern is relative to the folder Base, unless it is absolute.
	Base, Pattern string
}

// CheckPath returns an error for a pattern that is malformed.
func CheckPath(pattern string) error {
	switch {
	case strings.TrimSpace(pattern) == "":
		return fmt.Errorf("invalid glob %q: name a path, such as test/**", pattern)
	case strings.HasPrefix(pattern, "!"):
		return fmt.Errorf("invalid glob %q: a glob cannot be negated", pattern)
	case !doublestar.ValidatePattern(filepath.ToSlash(pattern)):
		return fmt.Errorf("invalid glob %q: a [, { or \\ is left open", pattern)
	}
	return nil
}

func (p Path) clean() string { return path.Clean(filepath.ToSlash(p.Pattern)) }

// Match reports whether the glob matches file, which is absolute or relative to the working folder.
func (p Path) Match(file string) bool {
	if filepath.IsAbs(p.Pattern) {
		file, _ = filepath.Abs(file)
	} else {
		file = From(p.Base, file)
	}
	return doublestar.MatchUnvalidated(p.clean(), filepath.ToSlash(file))
}

// Existing returns the paths on disk that the glob matches.
func (p Path) Existing() []string {
	pattern := p.clean()
	if !filepath.IsAbs(p.Pattern) {
		pattern = path.Join(Literal(filepath.ToSlash(p.Base)), pattern)
	}
	found, _ := doublestar.FilepathGlob(pattern, doublestar.WithNoFollow()) // fails only for a malformed pattern
	return found
}

// From returns file's path from the folder base, with forward slashes.
func From(base, file string) string {
	base, _ = filepath.Abs(base)
	file, _ = filepath.Abs(file)
	if relative, err := filepath.Rel(base, file); err == nil {
		file = relative
	}
	return filepath.ToSlash(file)
}

var metaCharacters = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "]", `\]`, "{", `\{`, "}", `\}`, "!", `\!`)

// Literal returns the glob that matches only text.
func Literal(text string) string { return metaCharacters.Replace(text) }
