package discover

import (
	"path"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// ignoreFile lists, as .gitignore does, the files that are no part of a catalog.
const ignoreFile = ".indexignore"

// ignores are the rules of the ignore files met so far, outermost first.
type ignores []ignoreRule

type ignoreRule struct {
	dir, pattern     string
	keep, folderOnly bool
}

// with adds the rules of the ignore file in dir, a path with forward slashes.
func (rules ignores) with(dir string, text []byte) ignores {
	rules = rules[:len(rules):len(rules)]
	for line := range strings.Lines(string(text)) {
		line = strings.TrimSpace(line)
		if line == "" || line[0] == '#' {
			continue
		}
		rule := ignoreRule{dir: strings.TrimPrefix(path.Clean(dir)+"/", "./")}
		line, rule.keep = strings.CutPrefix(line, "!")
		line, rule.folderOnly = strings.CutSuffix(line, "/")
		if !strings.Contains(line, "/") {
			line = "**/" + line
		}
		rule.pattern = strings.TrimPrefix(line, "/")
		rules = append(rules, rule)
	}
	return rules
}

// match reports whether a file is ignored. The last rule that matches it, or a
// folder above it, decides: as in opm, "**/*" and "!*.json" keep nested JSON.
func (rules ignores) match(file string) bool {
	ignored := false
	for _, rule := range rules {
		rest, inside := strings.CutPrefix(path.Clean(file), rule.dir)
		if !inside {
			continue
		}
		matchesFile := !rule.folderOnly && doublestar.MatchUnvalidated(rule.pattern, rest)
		if matchesFile || doublestar.MatchUnvalidated(rule.pattern+"/**/*", rest) {
			ignored = !rule.keep
		}
	}
	return ignored
}
