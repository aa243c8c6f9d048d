package builds

import "strings"

// BackupPrefix starts the tags that keep what a moved tag held.
const BackupPrefix = "archcheck-backup-"

// IsSideTag reports whether a tag is one architecture's build, a backup or a
// signature. A repair of the release leaves those where they are.
func IsSideTag(tag string) bool {
	return archWord.MatchString(tag) || strings.HasPrefix(tag, BackupPrefix) || strings.HasPrefix(tag, "sha256-")
}
