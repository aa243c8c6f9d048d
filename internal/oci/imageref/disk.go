package imageref

import (
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
)

// The prefixes of images on disk, as in containers-transports(5). In the [Ref] of
// such an image the prefix is the Registry, the file or folder is the Path, and
// the Tag is any name that it has there, or empty for the only one.
const (
	Layout        = "oci:"
	LayoutArchive = "oci-archive:"
	DockerArchive = "docker-archive:"
)

var (
	diskPrefixes = []string{Layout, LayoutArchive, DockerArchive}
	digestSuffix = regexp.MustCompile(`@(sha\d+:[^@]*)$`)
)

// OnDisk reports whether r names a file or a folder, and not a registry.
func (r Ref) OnDisk() bool { return slices.Contains(diskPrefixes, r.Registry) }

// NamesDisk reports whether text starts as the name of an image on disk.
func NamesDisk(text string) bool {
	prefix, rest, ok := strings.Cut(text, ":")
	return ok && slices.Contains(diskPrefixes, prefix+":") && !strings.HasPrefix(rest, "//") // oci:// is a chart
}

// ParseAny is [Parse] that also takes PREFIX:PATH[:NAME][@DIGEST], an image on
// disk. It is for names that the user gave or that were parsed before: what a
// manifest names is always in a registry.
func ParseAny(text string) (Ref, error) {
	if !NamesDisk(text) {
		return Parse(text)
	}
	prefix, rest, _ := strings.Cut(text, ":")
	ref := Ref{Registry: prefix + ":"}
	if match := digestSuffix.FindStringSubmatch(rest); match != nil {
		if err := digest.Digest(match[1]).Validate(); err != nil {
			return Ref{}, err
		}
		rest, ref.Digest = strings.TrimSuffix(rest, match[0]), match[1]
	}
	volume := filepath.VolumeName(rest) // C:
	path, name, named := strings.Cut(rest[len(volume):], ":")
	switch {
	case path == "":
		return Ref{}, errors.New("it has no path after " + ref.Registry)
	case named && name == "":
		// An unset variable in a script must not select some other image.
		return Ref{}, errors.New("it has no name after the last colon")
	}
	ref.Path, ref.Tag = filepath.ToSlash(filepath.Clean(volume+path)), name
	return ref, nil
}
