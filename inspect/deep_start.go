package inspect

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect/internal/startup"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// Overrides are the settings that a container puts over its image's. The zero
// value starts the image as it is.
type Overrides struct {
	Container *corev1.Container
	// Pod is the container's pod, if its security context is all there will be.
	Pod *corev1.PodSpec
	// Compose selects Compose's rules over Kubernetes': $(VAR) is plain text,
	// and an empty command overrides the image's.
	Compose bool
}

// Start is what a container would start. It is worked out from the image's
// files, and nothing is run.
type Start struct {
	// NoCommand says that neither the image nor the container sets one.
	NoCommand bool `json:"noCommand,omitempty"`
	// Files are those that the start uses, in order.
	Files []File `json:"files"`
	// Obstacles are what would stop it, each with a cause of its own.
	Obstacles []Obstacle `json:"obstacles,omitempty"`
	// Unknown says why it could not be followed further, if so.
	Unknown string `json:"unknown,omitempty"`
	// Strays are the other programs on PATH that are built for another platform.
	Strays []File `json:"strays,omitempty"`
	// Embedded holds, by a program's path, the texts in it that look like an
	// image's name. Other text may be stuck to either end of each.
	Embedded map[string][]string `json:"-"`
}

// File is a program, script or library in an image.
type File struct {
	// Role is command, interpreter, script, loader or library.
	Role string `json:"role,omitempty"`
	// Name is what it is called by, and Path where it is after all links.
	Name string `json:"name"`
	Path string `json:"path"`
	// Format is ELF, PE, Mach-O or script, and empty for anything else.
	Format string `json:"format,omitempty"`
	// BuiltFor is the lowest platform that runs it. ARM has a variant only if
	// the file states one.
	BuiltFor report.Platform `json:"builtFor,omitempty"`
}

// Obstacle is something that would stop a start, or the unpacking before it.
type Obstacle struct {
	// Check is the check that reports it.
	Check   report.Check `json:"check"`
	Message string       `json:"message"`
	Remedy  string       `json:"remedy"`
	// Doubtful marks one that many nodes or clusters will not show.
	Doubtful bool `json:"doubtful,omitempty"`
	// Absent marks a command that is not in the image, which a volume could supply.
	Absent bool `json:"absent,omitempty"`
	// BuiltFor is the platform of a mismatched program.
	BuiltFor report.Platform `json:"builtFor,omitempty"`
}

// Start follows what a container would start on a node of platform p. It
// returns nil if a layer is missing or could not be read.
func (c *Contents) Start(p report.Platform, o Overrides) *Start {
	if c.files == nil {
		return nil
	}
	image := startup.Image{
		Entrypoint: c.config.Entrypoint, Cmd: c.config.Cmd, Env: c.config.Env, WorkingDir: c.config.WorkingDir, User: c.config.User,
		Windows: platform.OS(p) == "windows",
	}
	container := startup.Container{Spec: o.Container, Pod: o.Pod, Compose: o.Compose}
	process := startup.NewProcess(image, container)
	process.Incomplete = c.Foreign > 0
	result := startup.Trace(c.files, p, process)
	if fault := startup.CheckUser(image, container); fault != nil && o.Pod != nil && platform.OS(p) == "linux" {
		result.Faults = append(result.Faults, *fault)
	}

	start := &Start{NoCommand: len(process.Argv) == 0, Files: []File{}, Unknown: result.Unknown}
	used := map[string]bool{}
	for _, step := range result.Steps {
		file := File{Role: string(step.Role), Name: step.Name, Path: step.Path}
		if step.Program != nil {
			file.Format, file.BuiltFor = step.Program.Format, startup.BuiltFor(step.Program)
		} else if step.Script {
			file.Format = "script"
		}
		start.Files, used[step.Path] = append(start.Files, file), true
	}
	for _, f := range result.Faults {
		start.Obstacles = append(start.Obstacles, Obstacle{f.Check, f.Message, f.Remedy, f.Doubtful, f.Absent, f.BuiltFor})
	}
	c.addModules(start, p, process)
	c.addEmbedded(start)
	for _, stray := range c.straysOf(p, process) {
		if !used[stray.Path] {
			start.Strays = append(start.Strays, File{Name: stray.Name, Path: stray.Path, BuiltFor: stray.BuiltFor})
		}
	}
	return start
}

func (c *Contents) addEmbedded(start *Start) {
	start.Embedded = map[string][]string{}
	for _, file := range start.Files {
		if texts := c.files.Lookup(file.Path).Content().Embedded; texts != nil {
			start.Embedded[file.Path] = texts
		}
	}
}

// strayKey is all that the programs on a process's PATH depend on.
type strayKey struct {
	platform     report.Platform
	path, mounts string
}

func (c *Contents) straysOf(p report.Platform, process startup.Process) []startup.Stray {
	key := strayKey{p, process.Env["PATH"], strings.Join(process.Mounts, "\x00")}
	strays, ok := c.strays.Load(key)
	if !ok {
		strays = startup.Strays(c.files, p, process)
		c.strays.Store(key, strays)
	}
	return strays.([]startup.Stray)
}
