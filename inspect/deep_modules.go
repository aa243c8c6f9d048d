package inspect

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/native"
	"github.com/archcheck/archcheck/inspect/internal/startup"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// modulesKey is all that an image's foreign modules depend on.
type modulesKey struct{ arch, mounts string }

// addModules adds the native modules that are built for another CPU to the
// obstacles of a start. A foreign program in the start accounts for them all.
func (c *Contents) addModules(start *Start, p report.Platform, process startup.Process, result startup.Result) {
	foreign := func(o Obstacle) bool { return o.Check == report.BinaryMismatch && !o.Doubtful }
	if platform.OS(p) != "linux" || slices.ContainsFunc(start.Obstacles, foreign) {
		return
	}
	key := modulesKey{platform.Arch(p), strings.Join(process.Mounts, "\x00")}
	modules, ok := c.modules.Load(key)
	if !ok {
		modules = native.Foreign(c.files.Mount(process.Mounts...), key.arch)
		c.modules.Store(key, modules)
	}

	// One wrong installation has hundreds of modules, and gives one obstacle.
	type cause struct {
		kind, remedy string
		builtFor     report.Platform
		loaded       bool
	}
	var causes []cause
	paths := map[cause][]string{}
	for _, m := range modules.([]native.Module) {
		searched := slices.Contains(result.LibraryPath, path.Dir(m.Path)) || slices.Contains(result.LibraryPath, m.Path)
		if m.Spare && !searched {
			continue
		}
		loaded := searched || (m.Loaded && !result.Reinstalls)
		k := cause{m.Kind, m.Rebuild, startup.BuiltFor(m.Info), loaded}
		if paths[k] == nil {
			causes = append(causes, k)
		}
		paths[k] = append(paths[k], m.Path)
	}
	for _, k := range causes {
		message := fmt.Sprintf("the %s %s is built for %s, not %s", k.kind, paths[k][0], k.builtFor, p)
		if len(paths[k]) > 1 {
			message = fmt.Sprintf("%d native modules are built for %s, not %s: %s", len(paths[k]), k.builtFor, p, phrase.Some(paths[k], 4))
		}
		start.Obstacles = append(start.Obstacles, Obstacle{
			Check: report.BinaryMismatch, Message: message, Remedy: k.remedy, Doubtful: !k.loaded, BuiltFor: k.builtFor,
		})
	}
}
