package disk

import (
	"archive/tar"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

var (
	hexDigest = regexp.MustCompile(`[0-9a-f]{64}`)
	// The members of the two kinds of archive. Docker's are named after digests.
	layoutMember = regexp.MustCompile(`^(oci-layout$|index\.json$|blobs/sha\d+(/|$))`)
	dockerMember = regexp.MustCompile(`^(manifest\.json$|(sha256:)?[0-9a-f]{64})`)
)

// membersTried is how far into an archive Detect looks.
const membersTried = 8

// Detect returns the prefix for the image at a path, going by its content, or ""
// if it is none. A damaged archive is still recognised, so that it is reported as one.
func Detect(name string) (prefix string) {
	if _, err := os.Stat(filepath.Join(name, ocispec.ImageLayoutFile)); err == nil {
		return imageref.Layout
	}
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
		return "" // a pipe can be read only once
	}
	s, err := openStream(name)
	if err != nil {
		return ""
	}
	defer func() { _ = s.Close() }()
	reader := tar.NewReader(s)
	for range membersTried {
		header, err := reader.Next()
		switch {
		case err != nil:
			return ""
		case layoutMember.MatchString(path.Clean(header.Name)):
			return imageref.LayoutArchive
		case dockerMember.MatchString(path.Clean(header.Name)):
			return imageref.DockerArchive
		}
	}
	return ""
}

// Named reports whether an argument of a command names an image on disk, by its
// prefix or by the content of the path.
func Named(argument string) bool { return imageref.NamesDisk(argument) || Detect(argument) != "" }

// ParseArgument reads an image that the user names: in a registry, on disk with a
// prefix, or on disk by its path alone.
func ParseArgument(argument string) (imageref.Ref, error) {
	if imageref.NamesDisk(argument) {
		ref, err := imageref.ParseAny(argument)
		if err == nil {
			_, err = os.Stat(ref.Path)
		}
		return ref, err
	}
	if prefix := Detect(argument); prefix != "" {
		ref, err := imageref.ParseAny(prefix + argument)
		if err != nil || ref.Tag != "" || ref.Digest != "" {
			return ref, fmt.Errorf("the path of an image cannot have a colon in it: rename %s, or link to it", argument)
		}
		return ref, nil
	}
	// A mistyped archive must not be looked up on Docker Hub.
	if !imageref.HasVersion(argument) && archiveName.MatchString(strings.ToLower(argument)) {
		if _, err := os.Stat(argument); err != nil {
			return imageref.Ref{}, err
		}
		return imageref.Ref{}, fmt.Errorf("%s is neither an OCI archive nor a Docker archive, plain or gzipped", argument)
	}
	return imageref.Parse(argument)
}

var archiveName = regexp.MustCompile(`\.(tar|tgz|tar\.(gz|zst|xz|bz2))$`)
