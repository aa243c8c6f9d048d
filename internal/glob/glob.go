// Package glob matches image names and paths against the globs and prefixes of
// policies and flags.
package glob

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// Match reports whether glob matches an image's full name, with or without its
// tag and digest. A * stays within a path segment, and ** crosses segments.
// Docker Hub's names may be short, as in nginx or bitnami/*.
func Match(glob, image string) bool {
	names := []string{image}
	if ref, err := imageref.Parse(image); err == nil {
		names = append(names, ref.Repository(), ref.WithTag(ref.Tag).String(), ref.WithDigest(ref.Digest).String())
	}
	return slices.ContainsFunc(spellings(glob), func(glob string) bool {
		// doublestar lets ** cross only as a whole segment, and acme-** should too.
		glob = strings.ReplaceAll(glob, "**", "{*,*/**/*}")
		return slices.ContainsFunc(names, func(name string) bool { return doublestar.MatchUnvalidated(glob, name) })
	})
}

// Check returns an error for a glob that is malformed.
func Check(glob string) error {
	_, rest, hasScheme := strings.Cut(glob, "://")
	switch {
	case glob == "" || strings.ContainsFunc(glob, unicode.IsSpace):
		return fmt.Errorf("invalid glob %q: it must be one word, such as ghcr.io/acme/*", glob)
	case hasScheme && !strings.HasPrefix(glob, "ko://"):
		return fmt.Errorf("invalid glob %q: image names have no scheme, so write %q", glob, rest)
	case strings.HasSuffix(glob, "/"):
		return fmt.Errorf("invalid glob %q: to match all below it, write %q", glob, glob+"**")
	case !doublestar.ValidatePattern(glob):
		return fmt.Errorf("invalid glob %q: a [, { or \\ is left open", glob)
	}
	return nil
}

// HasPrefix reports whether an image's full name starts with prefix, at a path,
// tag or digest boundary. Docker Hub's names may be short, as for [Match].
func HasPrefix(image, prefix string) bool {
	return slices.ContainsFunc(spellings(prefix), func(prefix string) bool {
		_, ok := imageref.CutPrefix(image, prefix)
		return ok
	})
}

// spellings returns a glob or a prefix as written, and as a full name would
// spell it. Only literal starts are completed: */app means what it says.
func spellings(name string) []string {
	literal := func(text string) bool { return text != "" && !strings.ContainsAny(text[:1], "*?[{") }
	host, path, hasPath := strings.Cut(name, "/")
	host = strings.ToLower(host)
	switch {
	case !literal(name):
		return []string{name}
	case slices.Contains([]string{"docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"}, host):
		if !hasPath {
			return []string{name, "docker.io"}
		}
	case hasPath && imageref.HasRegistry(name):
		return []string{name, host + "/" + path}
	case !hasPath && isHost(host):
		return []string{name, host}
	default:
		path = name
	}
	if literal(path) && !strings.Contains(path, "/") {
		// Either an account or an official image.
		return []string{name, "docker.io/" + path, "docker.io/library/" + path}
	}
	return []string{name, "docker.io/" + path}
}

// isHost tells a registry's host, with or without a port, from the name of an image.
func isHost(text string) bool {
	name, _, _ := strings.Cut(text, ":")
	return text == "localhost" || strings.Contains(name, ".")
}
