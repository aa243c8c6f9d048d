package startup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
)

// absolute returns a name as seen from the root, or a stand-in. It does not
// clean it, since ".." after a link is for the look-up to settle.
func (t *tracer) absolute(name string) string {
	if path.IsAbs(name) {
		return name
	}
	return strings.TrimSuffix(t.Dir, "/") + "/" + name
}

func (t *tracer) lookup(name string) layer.Node {
	name = t.absolute(name)
	if !cmdline.Known(name) {
		return layer.Node{Outcome: layer.Hidden}
	}
	// The runtime makes the working folder if the image lacks it.
	if rest, ok := strings.CutPrefix(name, t.Dir+"/.."); ok && t.fs.Lookup(t.Dir).Outcome == layer.Absent {
		name = path.Clean(t.Dir + "/.." + rest)
	}
	return t.afterChanges(name)
}

// find returns the file that an attempt runs, and the name that it is run by.
func (t *tracer) find(s *start) (string, layer.Node, bool) {
	name := s.argv[0]
	// The kernel does not search for an interpreter.
	if strings.Contains(name, "/") || s.shebang {
		file := t.lookup(name)
		if file.Outcome != layer.Found {
			t.absent(s, name, file)
		}
		return name, file, file.Outcome == layer.Found
	}
	var unfit string // the first match that cannot be executed
	supplied := false
	for dir := range strings.SplitSeq(t.Env["PATH"], ":") {
		full := cmp.Or(strings.TrimSuffix(dir, "/"), ".") + "/" + name
		if dir == "/" {
			full = "/" + name
		}
		switch file := t.lookup(full); {
		case file.Outcome == layer.Hidden:
			t.giveUp("%s is looked for on a PATH that is settled at run time, or leads to a volume or to what a script writes", quote(name))
			return name, file, false
		case file.Outcome != layer.Found || file.Kind == layer.Folder:
			supplied = supplied || t.maySupply(full)
		case file.Exec != 0 || t.touched.covers(file.Path):
			return full, file, true
		case unfit == "":
			unfit = full
		}
	}
	if unfit != "" {
		return unfit, t.lookup(unfit), true
	}
	t.notOnPath(s, name, supplied)
	return name, layer.Node{}, false
}

func (t *tracer) notOnPath(s *start, name string, supplied bool) {
	elsewhere := t.elsewhere(name)
	switch {
	case s.role == Interpreter && strings.HasSuffix(name, "\r"):
		t.crlf(s.by)
	case supplied, s.applets && isApplet(name), injected(name), t.OpenEnv && elsewhere != "":
		t.giveUp("%s is not on PATH, but may be supplied at run time", quote(name))
	default:
		t.cannotStart(Fault{
			Absent:  s.role == Command,
			Message: fmt.Sprintf("%s is not on PATH (%s)", s.subject(name), t.Env["PATH"]),
			Remedy:  absentRemedy(s, name, elsewhere),
		})
	}
}

// elsewhere returns the path of a program of the same name, or "". What /etc
// has under a service's name is not the service.
func (t *tracer) elsewhere(base string) string {
	found := t.fs.Locate(base)
	if strings.HasPrefix(found, "/etc/") && path.Ext(base) == "" {
		return ""
	}
	return found
}

// absent explains a path that leads to no file.
func (t *tracer) absent(s *start, name string, file layer.Node) {
	fault := Fault{Absent: s.role == Command, Remedy: absentRemedy(s, name, t.elsewhere(path.Base(name)))}
	switch {
	case file.Outcome == layer.Hidden && file.Path == "":
		t.giveUp("the folder that %s is run from is settled at run time", quote(name))
		return
	case t.written.covers(file.Path), t.mayAppear(name, file):
		t.giveUp("%s may be written as the container starts", quote(name))
		return
	case file.Outcome == layer.Hidden, injected(path.Base(name)):
		t.giveUp("%s is on a volume", quote(name))
		return
	case s.role == Interpreter && strings.HasSuffix(name, "\r"):
		t.crlf(s.by)
		return
	case file.Outcome == layer.Loop:
		fault = Fault{
			Message: fmt.Sprintf("%s leads into a loop of symbolic links at %s", s.subject(name), quote(file.Path)),
			Remedy:  "Point the link at the program, and rebuild the image.",
		}
	case file.Path != path.Clean(name):
		fault.Message = fmt.Sprintf("%s leads to %s, which is not in the image", s.subject(name), quote(file.Path))
	default:
		fault.Message = s.subject(name) + " is not in the image"
	}
	t.cannotStart(fault)
}

func absentRemedy(s *start, name, elsewhere string) string {
	switch {
	case s.role == Interpreter && strings.Contains(name, " "):
		return "The kernel passes all that follows env in a #! line as one word. Write #!/usr/bin/env -S " + name
	case s.role == Interpreter && elsewhere != "":
		return fmt.Sprintf("The image has %s. Name that in the script's #! line.", quote(elsewhere))
	case s.role == Interpreter:
		return fmt.Sprintf("Install %s in the image, or name an interpreter that it has in the script's #! line.", quote(path.Base(name)))
	case elsewhere != "":
		return fmt.Sprintf("The image has %s. Use that path in the command.", quote(elsewhere))
	case strings.Contains(name, " "):
		return "The whole text is taken as the name of one program. Give the program and each argument as separate items of the list."
	case cmdline.IsShell(name):
		return "Run the program itself rather than through a shell, or use a base image that has this shell."
	case s.by != "":
		return "Add it to the image, or correct the script or command that names it."
	}
	return "Correct the command, or add the program to the image."
}

func (t *tracer) crlf(script string) {
	t.cannotStart(Fault{
		Message: fmt.Sprintf("%s has Windows (CRLF) line ends, so the carriage return is taken as part of its #! line", quote(script)),
		Remedy:  "Save the script with LF line ends and rebuild the image. To keep them so, add `*.sh text eol=lf` to .gitattributes.",
	})
}

// runnable reports whether a file suits the platform and may be executed, and
// faults it if not.
func (t *tracer) runnable(subject string, file layer.Node, content layer.Content) bool {
	if content.Program != nil && !t.fits(subject, content.Program) {
		return false
	}
	return t.mayExecute(subject, file)
}

// mayExecute reports whether the kernel would let the process execute a file.
func (t *tracer) mayExecute(subject string, file layer.Node) bool {
	switch {
	case file.Kind == layer.Folder:
		t.cannotStart(Fault{
			Message: subject + " is a folder, not a program",
			Remedy:  "Name the program within it, or correct the COPY that made a folder of that path.",
		})
	case file.Kind != layer.Regular:
		t.cannotStart(Fault{Message: subject + " is not a regular file", Remedy: "Correct the command, or add the program to the image."})
	case file.Exec == 0 && !t.touched.covers(file.Path):
		t.cannotStart(Fault{
			Message: subject + " is not executable",
			Remedy:  "Set its execute bit in the image, as COPY --chmod=755 does. Passing a file between CI jobs often drops the bit.",
		})
	default:
		return true
	}
	return false
}

// refuseText faults a text file that the runtime hands straight to the kernel.
func (t *tracer) refuseText(subject, name string, flaw layer.Flaw) {
	const remedy = "Make the first bytes of the script a line such as #!/bin/sh, and rebuild the image."
	switch flaw {
	case layer.Empty:
		t.cannotStart(Fault{Message: subject + " is an empty file", Remedy: "Check the step that builds or downloads it, and rebuild the image."})
	case layer.LateShebang:
		t.cannotStart(Fault{Message: subject + " has a byte order mark or blank space before its #! line", Remedy: remedy})
	case layer.NoShebang:
		// Other text may be in a format that the node has a handler for.
		script := slices.Contains([]string{".sh", ".bash", ".py", ".rb", ".pl", ".js"}, path.Ext(name))
		t.cannotStart(Fault{Doubtful: !script, Message: subject + " is text without a #! line", Remedy: remedy})
	}
}

// injected reports whether a program or library is one that a GPU's runtime
// adds to a container from the node.
func injected(name string) bool {
	return slices.ContainsFunc([]string{
		"libcuda.so", "libcudadebugger.so", "libnvidia-", "libnvcuvid.so", "libnvoptix.so", "libGLX_nvidia", "libEGL_nvidia", "libnvdla",
		"nvidia-smi", "nvidia-cuda-mps-", "nvidia-debugdump", "nvidia-persistenced",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// mayAppear reports whether the image lacks a file that may have been made by
// now, under its name or where its links lead.
func (t *tracer) mayAppear(name string, file layer.Node) bool {
	if file.Outcome != layer.Absent {
		return false
	}
	return t.maySupply(name) || t.maySupply(file.Path)
}
