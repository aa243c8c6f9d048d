package builds

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
)

const backupPrefix = "archcheck-backup-"

// BackupTag returns the tag that keeps d when tag moves from it. It is the same for
// the same two, so that a second run finds it there. A tag has at most 128 characters.
func BackupTag(tag string, d digest.Digest) string {
	return fmt.Sprintf("%s%.90s-%.16s", backupPrefix, tag, d.Encoded())
}

// archTag finds an architecture as a word of its own. 1.2.386 is a version.
var archTag = regexp.MustCompile(`(?i)((^|[-_.\d])(linux)?(` + archWords + `|x86|ppc64)|(^|[-_])386)($|[-_.])`)

// IsSideTag reports whether a tag is one architecture's build, a backup or a
// signature. A repair of the release leaves those where they are.
func IsSideTag(tag string) bool {
	return archTag.MatchString(tag) || strings.HasPrefix(tag, backupPrefix) || strings.HasPrefix(tag, "sha256-")
}
