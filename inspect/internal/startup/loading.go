package startup

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// Loading is what a start tells of the native modules that its programs load.
type Loading struct {
	// LibraryPath has the folders in which they are told to look for libraries,
	// and the libraries that they are told to load.
	LibraryPath []string
	// Reinstalls says that a package manager installs or builds modules first.
	Reinstalls bool
}

var javaLibraries = regexp.MustCompile(`(?:-D(?:java|jna)\.library\.path=|-agentpath:)["']?([^\s"'=]+)`)

// noteLibraryPath takes note of where a command line and the variables send a program for libraries.
func (t *tracer) noteLibraryPath(argv []string) {
	places := strings.Split(t.Env["LD_LIBRARY_PATH"], ":")
	for _, word := range slices.AppendSeq(slices.Clone(argv), maps.Values(t.Env)) {
		if !strings.Contains(word, "path") {
			continue
		}
		for _, match := range javaLibraries.FindAllStringSubmatch(word, -1) {
			places = append(places, strings.Split(match[1], ":")...)
		}
	}
	for _, place := range places {
		if place != "" && cmdline.Known(place) && !slices.Contains(t.loading.LibraryPath, t.resolved(place)) {
			t.loading.LibraryPath = append(t.loading.LibraryPath, t.resolved(place))
		}
	}
}
