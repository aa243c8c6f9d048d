package startup

import (
	"fmt"
	"path"
	"slices"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/inspect/internal/native"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// Mounted returns the fault of an image that is mounted as a volume, and holds
// programs for another platform than p. It is doubtful, since they may be served, not run.
func Mounted(fs *layer.FS, p report.Platform) *Fault {
	var names []string
	for name := range fs.Files("/") {
		names = append(names, "/"+name)
	}
	return foreignAmong(fs, p, names, "the image volume holds")
}

// foreignAmong returns the fault of the foreign programs among some files. A set
// of builds whose paths name their CPUs is sound if it has one for p.
func foreignAmong(fs *layer.FS, p report.Platform, names []string, verb string) *Fault {
	var wrong []string
	hasOwn := false
	for _, name := range names {
		info := fs.Lookup(name).Content().Program
		if isStray(path.Base(name), info, p) {
			wrong = append(wrong, name)
		} else if info != nil && native.NamesCPU(name) {
			hasOwn = true
		}
	}
	if hasOwn {
		wrong = slices.DeleteFunc(wrong, native.NamesCPU)
	}
	if len(wrong) == 0 {
		return nil
	}
	builtFor := BuiltFor(fs.Lookup(wrong[0]).Content().Program)
	message := fmt.Sprintf("%s %s, which is built for %s, not %s", verb, quote(wrong[0]), builtFor, p)
	if len(wrong) > 1 {
		message = fmt.Sprintf("%s %d programs that are not built for %s: %s", verb, len(wrong), p, phrase.Some(mapped(wrong, quote), 4))
	}
	return &Fault{
		Check: report.BinaryMismatch, Doubtful: true, BuiltFor: builtFor, Message: message,
		Remedy: fmt.Sprintf("If it is to run on the same node, build or download it for %s: a Dockerfile has the architecture in TARGETARCH.", p),
	}
}
