package startup

import (
	"path"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/report"
)

// windowsPath turns a Windows path into one with slashes and without drive C.
func windowsPath(name string) string {
	name = strings.ReplaceAll(name, `\`, "/")
	if len(name) >= 2 && strings.EqualFold(name[:2], "c:") {
		return "/" + strings.TrimPrefix(name[2:], "/")
	}
	return name
}

// windowsFile finds a program by its path from the root of drive C, which
// layers keep under /Files.
func windowsFile(fs *layer.FS, name string) layer.Node {
	for _, candidate := range []string{"/Files" + name, "/Files" + name + ".exe", name, name + ".exe"} {
		if file := fs.Lookup(candidate); file.Outcome == layer.Found && file.Kind == layer.Regular {
			return file
		}
	}
	return layer.Node{Outcome: layer.Absent, Path: name}
}

// startWindows judges the first program only. Windows keeps PATH in its
// registry, and a host process sees the node's files, so that little can be
// called absent.
func (t *tracer) startWindows() {
	written := t.Argv[0]
	for _, variable := range []string{"%CONTAINER_SANDBOX_MOUNT_POINT%", "$env:CONTAINER_SANDBOX_MOUNT_POINT"} {
		written = strings.TrimPrefix(written, variable)
	}
	name := windowsPath(strings.Trim(written, `"`))
	dirs := []string{"/"}
	if !path.IsAbs(name) {
		dirs = append([]string{t.Dir}, strings.Split(t.Env["PATH"], ";")...)
	}
	for _, dir := range dirs {
		full := path.Join("/", windowsPath(dir), name)
		if !cmdline.Known(full) || t.onWindowsVolume(full) {
			t.giveUp("%s is on a volume, or is settled at run time", quote(written))
			return
		}
		if file := windowsFile(t.fs, full); file.Outcome == layer.Found {
			program := file.Content().Program
			t.Steps = append(t.Steps, Step{Role: Command, Name: written, Path: strings.TrimPrefix(file.Path, "/Files"), Program: program})
			if program != nil {
				t.fits("the command "+quote(written), program)
			}
			return
		}
	}
	// Only an image with Windows of its own is sure not to be a host process.
	isolated := !t.HostProcess && t.fs.Lookup("/Files/Windows").Outcome == layer.Found
	lower := strings.ToLower(name)
	if isolated && path.IsAbs(name) && !strings.ContainsAny(name, " %$") && !strings.HasPrefix(lower, "/windows/") &&
		path.Ext(lower) == ".exe" {
		t.cannotStart(Fault{
			Absent:  true,
			Message: "the command " + quote(written) + " is not in the image",
			Remedy:  "Correct the command, or add the program to the image.",
		})
	}
	t.giveUp("%s may come from the base image or the node", quote(written))
}

func (t *tracer) onWindowsVolume(name string) bool {
	for _, mount := range t.Mounts {
		if strings.HasPrefix(strings.ToLower(name)+"/", strings.ToLower(path.Join("/", windowsPath(mount)))+"/") {
			return true
		}
	}
	return false
}

func windowsStrays(fs *layer.FS, p report.Platform, process Process) []Stray {
	var strays []Stray
	for dir := range strings.SplitSeq(process.Env["PATH"], ";") {
		// Windows itself ships programs for the CPUs that it emulates.
		dir = windowsPath(dir)
		if !path.IsAbs(dir) || strings.HasPrefix(strings.ToLower(dir), "/windows") {
			continue
		}
		for _, name := range fs.List("/Files" + dir) {
			file := windowsFile(fs, path.Join(dir, name))
			if info := file.Content().Program; strings.EqualFold(path.Ext(name), ".exe") && isStray(name, info, p) {
				strays = append(strays, Stray{path.Join(dir, name), strings.TrimPrefix(file.Path, "/Files"), BuiltFor(info)})
			}
		}
	}
	return strays
}
