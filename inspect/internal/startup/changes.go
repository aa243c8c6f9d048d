package startup

import (
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/inspect/internal/shell"
)

// changes are what the processes of a container may have done to its files, on
// any of the paths followed so far.
type changes struct {
	// written may hold other bytes than the image shows.
	written places
	// supplied may have gained files, and touched another mode, owner or existence.
	supplied, touched places
	// sources has the source of each file that was made by one copy or link.
	sources map[string]string
	// busy says that a program has run whose effects are not known, and installed
	// that one has which may have added anything.
	busy, installed bool
}

// places are clean paths, each with all that is under it. One that is known in
// part stands for any that has those parts, in order.
type places []string

func (p places) covers(name string) bool {
	return slices.ContainsFunc(p, func(place string) bool {
		start, others, partial := strings.Cut(place, cmdline.Unknown)
		rest, ok := strings.CutPrefix(name, start)
		if !ok || !partial {
			return ok && (rest == "" || rest[0] == '/')
		}
		rest += "/"
		for part := range strings.SplitSeq(others+"/", cmdline.Unknown) {
			if strings.Contains(part, "./") { // no clean path has it
				continue
			}
			if _, rest, ok = strings.Cut(rest, part); !ok {
				return false
			}
		}
		return true
	})
}

// note adds a path to some places, unless next to nothing is known of it.
func (t *tracer) note(p *places, name string) {
	const maxPlaces = 4096
	name = t.resolved(name)
	switch {
	case strings.Trim(name, cmdline.Unknown+"/") == "" || slices.Contains(*p, name):
	case len(*p) >= maxPlaces:
		t.installed = true
	default:
		*p = append(*p, name)
	}
}

// resolved returns where a name leads in the image.
func (t *tracer) resolved(name string) string {
	if strings.HasPrefix(name, cmdline.Unknown) {
		return name
	}
	name = t.absolute(name)
	if !cmdline.Known(name) {
		return path.Clean(name)
	}
	return t.inImage(name).Path
}

// afterChanges looks up an absolute name in the files as they may be by now.
func (t *tracer) afterChanges(name string) layer.Node {
	file := t.inImage(name)
	if source := t.sources[file.Path]; source != "" {
		return t.inImage(source)
	}
	if t.written.covers(file.Path) {
		return layer.Node{Outcome: layer.Hidden, Path: file.Path}
	}
	return file
}

// maySupply reports whether a file that the image lacks may have been made by now.
func (t *tracer) maySupply(name string) bool {
	name = t.resolved(name)
	// Programs make scripts and temporary files far more often than other programs.
	isScript := path.Ext(name) == ".sh" && !t.probe
	generated := isScript || places{"/tmp", "/run", "/var/run", "/var/tmp"}.covers(name)
	return t.supplied.covers(name) || (t.busy && generated)
}

func (t *tracer) write(name string) {
	delete(t.sources, t.resolved(name))
	t.note(&t.written, name)
}

// copy takes note that a file or folder is copied, moved or linked to a path.
func (t *tracer) copy(source, target string) {
	from, to := t.lookup(source), t.lookup(target)
	t.write(target)
	if from.Outcome != layer.Found || from.Kind != layer.Regular || to.Outcome == layer.Found {
		return
	}
	// A second write, or a volume, leaves it open what is there.
	if to.Outcome == layer.Absent {
		if t.sources == nil {
			t.sources = map[string]string{}
		}
		t.sources[to.Path] = from.Path
		t.note(&t.touched, from.Path)
	}
}

// opaque takes note of a program that is not known. It may make any path that
// it is given.
func (t *tracer) opaque(argv []string) {
	if text := t.prints(path.Base(argv[0]), argv[1:], nil); text != "" {
		t.outcome = shell.Outcome{Stdout: text + "\n", Utility: true}
		return
	}
	t.busy = true
	t.noteLibraryPath(argv)
	// A package manager may be a script, and then follows its interpreter.
	is := func(tools []string) bool {
		return slices.ContainsFunc(argv[:min(2, len(argv))], func(arg string) bool {
			name, _, _ := strings.Cut(path.Base(arg), ".")
			isProgram := arg == argv[0] || strings.Contains(arg, "bin/")
			return isProgram && slices.Contains(tools, name)
		})
	}
	has := func(words ...string) bool {
		return slices.ContainsFunc(argv, func(arg string) bool { return slices.Contains(words, arg) })
	}
	switch {
	case is(installers), has("pip"):
		t.installed = true
	case is(builders):
		if has("install", "ci", "rebuild", "sync") && !has("-g", "--global") {
			t.loading.Reinstalls = true
		}
		t.note(&t.supplied, ".")
		t.installed = t.installed || has("-g", "--global", "global", "install")
	}
	for _, arg := range argv[1:] {
		if _, value, ok := strings.Cut(arg, "="); ok {
			arg = value
		}
		if strings.Contains(arg, "/") {
			t.note(&t.supplied, arg)
		}
	}
}

var (
	// installers may add programs and libraries anywhere.
	installers = strings.Fields(`apk apt apt-get dpkg dnf microdnf yum rpm zypper install_packages pip pip3 pipx conda mamba micromamba
		gem corepack update-alternatives ldconfig patchelf mount`)
	// builders add them to the working folder, unless they are told to install for all.
	builders = strings.Fields(`npm yarn pnpm bundle composer uv poetry go cargo make cmake gcc cc mvn gradle dotnet`)
)
