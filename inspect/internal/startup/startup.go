// Package startup follows what a container would start, through scripts,
// wrappers, the loader and libraries, and tells what would stop it. It runs
// nothing, and where it cannot be sure it finds no fault.
package startup

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// maxSteps ends a chain of scripts that start one another.
const maxSteps = 24

// Role is the part that a file plays in a start.
type Role string

// The roles.
const (
	Command     Role = "command"
	Interpreter Role = "interpreter"
	Script      Role = "script" // read by a shell, not executed
	Loader      Role = "loader"
	Library     Role = "library"
)

// Step is one file that a start uses.
type Step struct {
	Role Role
	// Name is what it is called by, and Path where it is after all links.
	Name, Path string
	// Program is nil for a script, or a file of an unknown format.
	Program *executable.Info
	Script  bool
}

// Fault is a reason why a container would not start.
type Fault struct {
	Check report.Check
	// Doubtful marks a fault that many nodes or clusters will not show.
	Doubtful bool
	// Absent marks a command that is not there, which a mount could supply.
	Absent          bool
	Message, Remedy string
	// BuiltFor is the platform of a mismatched program.
	BuiltFor report.Platform
}

// Result is what a start would do.
type Result struct {
	Steps []Step
	// Faults has at most one that is not doubtful: the one that ends the start.
	Faults []Fault
	// Unknown says why the start could not be followed to its end, if so.
	Unknown string
}

// tracer follows one start.
type tracer struct {
	Result
	Process
	fs       *layer.FS
	platform report.Platform
	// prepared says that programs have run, so files may be there by now.
	prepared bool
	depth    int
}

// Trace follows a process on a node of platform p.
func Trace(fs *layer.FS, p report.Platform, process Process) Result {
	process.Env = maps.Clone(process.Env)
	t := &tracer{Process: process, platform: p, fs: fs}
	switch {
	case len(process.Argv) == 0:
		t.Unknown = "no command is set"
	case platform.OS(p) == "windows":
		t.startWindows()
	case platform.OS(p) != "linux":
		t.Unknown = "only Linux and Windows programs are followed"
	default:
		t.fs = fs.Mount(slices.Concat(runtimeMounts, process.Mounts)...)
		for next := (&start{argv: process.Argv, role: Command, direct: true}); next != nil; {
			next = t.start(next)
		}
	}
	return t.Result
}

// runtimeMounts are filled by every runtime.
var runtimeMounts = []string{"/proc", "/sys", "/dev", "/run/secrets", "/var/run/secrets"}

// start is one attempt to run a program.
type start struct {
	argv []string
	role Role
	// by is the file that makes the attempt. It is empty for the runtime.
	by string
	// direct says that no shell steps in if the kernel refuses the file.
	direct bool
	// shebang says that the name is the start of a #! line.
	shebang bool
	// applets says that the caller may have a built-in command of the name.
	applets bool
	// stub is the attempt whose file is only a #! line for a program that acts
	// as that file, as with the single coreutils binary of UBI's small images.
	stub *start
}

// subject names the file of an attempt, to begin a sentence.
func (s *start) subject(name string) string {
	switch {
	case s.by == "":
		return "the command " + quote(name)
	case s.role == Command:
		return fmt.Sprintf("%s, which %s runs,", quote(name), quote(s.by))
	}
	return fmt.Sprintf("%s, the %s of %s,", quote(name), s.role, quote(s.by))
}

// quote makes odd characters in a name visible.
func quote(name string) string {
	if name == "" || strings.ContainsFunc(name, func(r rune) bool { return r == ' ' || !unicode.IsPrint(r) }) {
		return strconv.Quote(name)
	}
	return name
}

// start makes one attempt, and returns the one that it leads to.
func (t *tracer) start(s *start) *start {
	if len(s.argv) == 0 || !cmdline.Known(s.argv[0]) {
		return t.giveUp("the command is settled at run time")
	}
	if t.depth++; t.depth > maxSteps {
		return t.giveUp("its scripts start one another")
	}
	name, file, ok := t.find(s)
	if !ok {
		return nil
	}
	content := file.Content()
	isScript := content.Script != nil && content.Script.Interpreter != nil
	t.Steps = append(t.Steps, Step{Role: s.role, Name: s.argv[0], Path: file.Path, Program: content.Program, Script: isScript})
	subject := s.subject(name)
	if !t.runnable(subject, file, content) {
		return nil
	}
	switch {
	case isScript:
		argv := slices.Concat(content.Script.Interpreter, []string{name}, s.argv[1:])
		next := &start{argv: argv, role: Interpreter, by: name, direct: s.direct, shebang: true}
		if path.Base(argv[0]) == "coreutils" {
			next.stub = s
		}
		return next
	case content.Program == nil:
		if s.direct {
			t.refuseText(subject, name, content.Flaw)
		}
		return t.giveUp("%s is neither a program nor a script with a #! line", quote(name))
	case !t.link(name, file, content.Program):
		return nil
	case s.stub != nil:
		return t.handOver(s.stub, s.by, file)
	}
	return t.handOver(s, name, file)
}

// handOver returns the start that a wrapper or a shell goes on to.
func (t *tracer) handOver(s *start, name string, file layer.Node) *start {
	argv, busybox := s.argv, path.Base(file.Path) == "busybox"
	if path.Base(argv[0]) == "busybox" && len(argv) > 1 {
		argv = argv[1:]
	}
	switch {
	case cmdline.IsShell(argv[0]):
		return t.shell(argv, name, s.by, busybox)
	case !cmdline.IsWrapper(argv[0]) && cmdline.IsWrapper(file.Path):
		argv = slices.Concat([]string{file.Path}, argv[1:]) // such as /sbin/init, linked to tini
	case !cmdline.IsWrapper(argv[0]):
		return nil
	}
	call := cmdline.Unwrap(argv)
	if call == nil {
		return t.giveUp("what %s runs is not known", quote(name))
	}
	if s.role == Interpreter {
		// "#!/usr/bin/env bash" names bash as the interpreter.
		return t.follow(call, &start{role: Interpreter, by: s.by})
	}
	return t.follow(call, &start{role: Command, by: name})
}

func (t *tracer) shell(argv []string, name, caller string, busybox bool) *start {
	shell, ok := cmdline.ParseShell(argv)
	switch {
	case !ok && caller != "" && strings.HasPrefix(argv[1], "-") && strings.HasSuffix(argv[1], "\r"):
		t.crlf(caller)
		return nil
	case ok && len(shell.Operands) == 0:
		return nil
	case !ok || !cmdline.Known(shell.Operands[0]):
		return t.giveUp("what %s runs is not known", quote(name))
	}
	if shell.Profile || t.Env["BASH_ENV"] != "" {
		t.Env["PATH"], t.Env["LD_LIBRARY_PATH"], t.Dir, t.prepared = cmdline.Unknown, cmdline.Unknown, cmdline.Unknown, true
	}
	var call *cmdline.Call
	args := shell.Operands[1:]
	if shell.Inline {
		call, args = cmdline.Inline(shell.Operands[0]), args[min(1, len(args)):]
	} else {
		script, ok := t.readScript(shell.Operands[0], name)
		if !ok {
			return nil
		}
		if name = shell.Operands[0]; script != nil {
			call = script.Last
		}
	}
	if call == nil {
		return t.giveUp("what %s runs is settled at run time", quote(name))
	}
	var expanded []string
	for _, word := range call.Argv {
		if word == cmdline.Arguments {
			expanded = append(expanded, args...)
		} else {
			expanded = append(expanded, word)
		}
	}
	call.Argv = expanded
	return t.follow(call, &start{role: Command, by: name, applets: busybox})
}

// readScript opens the file that a shell is given.
func (t *tracer) readScript(name, shell string) (*cmdline.Script, bool) {
	file := t.lookup(name)
	if file.Outcome != layer.Found {
		// bash also looks for a bare name on PATH.
		if strings.Contains(name, "/") || t.fs.Locate(name) == "" {
			t.absent(&start{role: Command, by: shell}, name, file)
		}
		t.giveUp("%s is not in the image", quote(name))
		return nil, false
	}
	if !slices.ContainsFunc(t.Steps, func(s Step) bool { return s.Path == file.Path }) {
		t.Steps = append(t.Steps, Step{Role: Script, Name: name, Path: file.Path, Script: true})
	}
	return file.Content().Script, true
}

// follow applies a call's changes to the process.
func (t *tracer) follow(call *cmdline.Call, next *start) *start {
	maps.Copy(t.Env, call.Env)
	if call.Dir != "" {
		t.Dir = t.absolute(call.Dir)
	}
	t.prepared = t.prepared || call.Prepared
	next.argv = call.Argv
	return next
}

// giveUp ends the trace without a verdict, unless a fault has ended it.
func (t *tracer) giveUp(format string, args ...any) *start {
	if t.Unknown == "" && !t.Failed() {
		t.Unknown = fmt.Sprintf(format, args...)
	}
	return nil
}

// Failed reports whether a fault ends the start.
func (r Result) Failed() bool {
	return slices.ContainsFunc(r.Faults, func(f Fault) bool { return !f.Doubtful })
}

// cannotStart records a fault of the file system, unless that may be different
// by the time it matters.
func (t *tracer) cannotStart(f Fault) {
	if t.prepared {
		t.giveUp("%s, unless what runs before it sees to that", f.Message)
		return
	}
	t.wrongBase(f)
}

// wrongBase records a fault of the C library, which no start-up step mends short
// of a package manager.
func (t *tracer) wrongBase(f Fault) {
	if t.Incomplete {
		t.giveUp("some of its layers are kept outside the registry")
		return
	}
	f.Check = report.CannotStart
	t.Faults = append(t.Faults, f)
}
