package builds

import (
	"regexp"
	"strings"
)

// BackupPrefix starts the tags that keep what a moved tag held.
const BackupPrefix = "archcheck-backup-"

// archTag finds an architecture as a word of its own. 1.2.386 is a version.
var archTag = regexp.MustCompile(`(?i)((^|[-_.\d])(linux)?(` + archWords + `|x86|ppc64)|(^|[-_])386)($|[-_.])`)

// IsSideTag reports whether a tag is one architecture's build, a backup or a
// signature. A repair of the release leaves those where they are.
func IsSideTag(tag string) bool {
	return archTag.MatchString(tag) || strings.HasPrefix(tag, BackupPrefix) || strings.HasPrefix(tag, "sha256-")
}
