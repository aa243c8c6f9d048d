package inspect

import (
	"cmp"
	"slices"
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
	// User is a Compose service's USER[:GROUP], by name or number.
	User string
	// Volume says that the image is mounted, and not started. Its only obstacles
	// are then the foreign programs that it holds.
	Volume bool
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
	// Probes are the container's exec probes, hooks and healthcheck. Their
	// obstacles are among its own.
	Probes []Probe `json:"-"`
	// Strays are the other programs on PATH that are built for another platform.
	Strays []File `json:"strays,omitempty"`
	// Embedded holds, by a program's path, the texts in it that look like an
	// image's name. Other text may be stuck to either end of each.
	Embedded map[string][]string `json:"-"`
}

// Probe is a command that the runtime starts beside a container's own.
type Probe struct {
	// Name is what users call it, such as "liveness probe".
	Name string
	// Unknown says why it could not be followed to its end, if so.
	Unknown string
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
	if o.Volume {
		start := &Start{Files: []File{}}
		if fault := startup.Mounted(c.files, p); fault != nil {
			start.add(*fault)
		}
		return start
	}
	image := startup.Image{
		Entrypoint: c.config.Entrypoint, Cmd: c.config.Cmd, Env: c.config.Env, WorkingDir: c.config.WorkingDir, User: cmp.Or(o.User, c.config.User),
		Windows: platform.OS(p) == "windows",
	}
	container := startup.Container{Spec: o.Container, Pod: o.Pod, Compose: o.Compose}
	process := startup.NewProcess(image, container)
	process.Incomplete = c.Foreign > 0
	result := startup.Trace(c.files, p, process)
	// A user that the image lacks has its own fault, with the same remedy.
	resolved := len(result.Steps) > 0 || !result.Failed()
	if fault := startup.CheckUser(image, container); fault != nil && resolved && o.Pod != nil && platform.OS(p) == "linux" {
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
		start.add(f)
	}
	start.addProbes(process.Probes, result, used)
	c.addModules(start, p, process, result)
	c.addEmbedded(start)
	for _, stray := range c.straysOf(p, process) {
		if !used[stray.Path] {
			start.Strays = append(start.Strays, File{Name: stray.Name, Path: stray.Path, BuiltFor: stray.BuiltFor})
		}
	}
	return start
}

func (s *Start) add(f startup.Fault) {
	s.Obstacles = append(s.Obstacles, Obstacle{f.Check, f.Message, f.Remedy, f.Doubtful, f.Absent, f.BuiltFor})
}

// addProbes adds what the probes came to. A fault that several share is the first one's.
func (s *Start) addProbes(probes []startup.Probe, result startup.Result, used map[string]bool) {
	reported := slices.DeleteFunc(slices.Clone(result.Faults), func(f startup.Fault) bool { return f.Doubtful })
	for i, probe := range result.Probes {
		s.Probes = append(s.Probes, Probe{probes[i].Name, probe.Unknown})
		for _, step := range probe.Steps {
			used[step.Path] = true
		}
		for _, f := range probe.Faults {
			if slices.ContainsFunc(reported, f.SameCause) || slices.Contains(result.Faults, f) {
				continue
			}
			reported = append(reported, f)
			f.Message, f.Doubtful = "in the "+probes[i].Name+", "+f.Message, f.Doubtful || probes[i].Optional
			s.add(f)
		}
	}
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
