package layer

import (
	"bytes"
	"io"
	"path"
	"slices"
	"strings"
)

// Include starts those of [Content.Paths] that are patterns for more files.
const Include = "include "

func isLoaderConfig(name string) bool {
	dir, base := path.Split(name)
	return base == "ld.so.conf" || base == "ld.so.cache" || strings.HasSuffix(dir, "/ld.so.conf.d/") ||
		(strings.HasPrefix(base, "ld-musl-") && strings.HasSuffix(base, ".path"))
}

// readLoaderConfig returns the folders that a file adds to the search for
// libraries, in order. It is never nil.
func readLoaderConfig(name string, body io.Reader) ([]string, error) {
	const maxBytes, maxPaths = 2 << 20, 256
	data, err := io.ReadAll(io.LimitReader(body, maxBytes))
	paths := []string{}
	add := func(p string) {
		if len(paths) < maxPaths && len(p) <= maxPath && !slices.Contains(paths, p) {
			paths = append(paths, p)
		}
	}
	if path.Base(name) == "ld.so.cache" {
		// Each format of the cache, in either byte order, ends with the full
		// path of every library as a C string.
		for text := range bytes.SplitSeq(data, []byte{0}) {
			if bytes.HasPrefix(text, []byte("/")) && bytes.Contains(text, []byte(".so")) {
				add(path.Dir(string(text)))
			}
		}
		return paths, err
	}
	for line := range strings.Lines(string(data)) {
		line, _, _ = strings.Cut(line, "#")
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\r\n:,", r) })
		for _, word := range words {
			if words[0] == "include" && word != "include" {
				add(Include + word)
			} else if path.IsAbs(word) {
				add(word)
			}
		}
	}
	return paths, err
}
