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
	"github.com/archcheck/archcheck/inspect/internal/script"
	"github.com/archcheck/archcheck/inspect/internal/shell"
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
	// program is what the process that has the fault was last asked to run.
	program string
}

// Result is what a start would do.
type Result struct {
	Steps []Step
	// Faults has at most one that is not doubtful: the one that ends the start.
	Faults []Fault
	// Unknown says why the start could not be followed to its end, if so.
	Unknown string
	// Probes are the starts of the container's probes and hooks, in the order of [Process.Probes].
	Probes []Result
	Loading
}

// container is what all the processes of one container share.
type container struct {
	fs       *layer.FS
	platform report.Platform
	changes
	loading Loading
	// seen has the answers of fs, since scripts ask for the same tools over and over.
	seen map[string]layer.Node
}

func (c *container) inImage(name string) layer.Node {
	file, ok := c.seen[name]
	if !ok {
		file = c.fs.Lookup(name)
		c.seen[name] = file
	}
	return file
}

// trace is what all the processes of one start share.
type trace struct {
	*container
	interpreter shell.Interpreter
	probe       bool
	// warnings are the doubtful faults of every path, and failures the others, by message.
	warnings []Fault
	failures map[string]*failure
	// foreign is the first foreign program that a script has tried to run.
	foreign *failure
	// linked holds the programs whose libraries were all found, with where they were looked for.
	linked map[[2]string]bool
}

// tracer follows one process, through all that it executes in turn.
type tracer struct {
	*trace
	Result
	Process
	// callers are the scripts that have led to it, each with its arguments and user.
	callers []string
	depth   int
	// program is what it was last asked to run.
	program string
	stdin   string
	// passesCmd says that its script has exec "$@".
	passesCmd bool
	// captured says that its output is read.
	captured bool
	// outcome is how it ends, if no fault ends it.
	outcome shell.Outcome
}

// Trace follows a process, and then its probes, on a node of platform p.
func Trace(fs *layer.FS, p report.Platform, process Process) Result {
	c := &container{fs: fs, platform: p, seen: map[string]layer.Node{}}
	t := c.newTracer(process)
	switch {
	case len(process.Argv) == 0:
		t.Unknown = "no command is set"
	case platform.OS(p) == "windows":
		t.startWindows()
	case platform.OS(p) != "linux":
		t.Unknown = "only Linux and Windows programs are followed"
	default:
		c.fs = fs.Mount(slices.Concat(runtimeMounts, process.Mounts)...)
		t.startLinux()
	}
	return t.result()
}

func (c *container) newTracer(process Process) *tracer {
	process.Env = maps.Clone(process.Env)
	return &tracer{trace: &trace{container: c, failures: map[string]*failure{}, linked: map[[2]string]bool{}}, Process: process}
}

func (t *tracer) startLinux() {
	if !t.resolveUser() {
		return
	}
	process := t.Process
	process.Env = maps.Clone(t.Env)
	t.run(&start{argv: t.Argv, role: Command, direct: true})
	t.checkCmd(process)
	t.noteLibraryPath(t.Argv)
	t.Loading = t.loading
	for _, probe := range process.Probes {
		p := t.newTracer(process)
		p.probe, p.Cmd = true, nil
		p.run(&start{argv: probe.Argv, role: Command, direct: true})
		t.Result.Probes = append(t.Result.Probes, p.result())
	}
}

// result adds the warnings that the fault of the start does not account for.
func (t *tracer) result() Result {
	result := t.Result
	for _, w := range t.warnings {
		if !slices.ContainsFunc(t.Faults, w.SameCause) {
			result.Faults = append(result.Faults, w)
		}
	}
	return result
}

// SameCause reports whether one mistake is likely to lie behind two faults.
func (f Fault) SameCause(other Fault) bool {
	sameWrongPlatform := f.BuiltFor != "" && f.BuiltFor == other.BuiltFor
	return f.Message == other.Message || sameWrongPlatform
}

func (t *tracer) warn(f Fault) {
	f.Doubtful = true
	if !slices.Contains(t.warnings, f) {
		t.warnings = append(t.warnings, f)
	}
}

// run makes an attempt, and all that it leads to.
func (t *tracer) run(s *start) {
	t.outcome = shell.Outcome{Status: shell.Unsure, Stdout: cmdline.Unknown}
	for s != nil {
		s = t.start(s)
	}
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
	// stub is the attempt whose file is a script that is known by its name, so that
	// only its interpreter is checked. UBI's small images have one for each utility.
	stub *start
}

// subject names the file of an attempt, to begin a sentence.
func (s *start) subject(name string) string {
	switch {
	case s.by == "":
		return "the command " + quote(name)
	case s.role == Command:
		// What follows a space was meant as arguments, which may be secrets.
		if program, _, ok := strings.Cut(name, " "); ok {
			name = program + " ..."
		}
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
	if s.role == Command {
		t.program = s.argv[0]
		t.outcome.Utility = isUtility(s.argv[0])
	}
	name, file, ok := t.find(s)
	if !ok {
		// A tool that is not in view is taken to do what it does elsewhere.
		if t.outcome.Utility && s.role == Command && !s.direct && !t.Failed() {
			t.Unknown = ""
			t.utility(s.argv)
		}
		return nil
	}
	content := file.Content()
	isScript := content.Script != nil && content.Script.Interpreter != nil
	t.Steps = append(t.Steps, Step{Role: s.role, Name: s.argv[0], Path: file.Path, Program: content.Program, Script: isScript})
	subject := s.subject(name)
	if !t.runnable(subject, file, content) || !t.permitted(s, subject, name, file) {
		return nil
	}
	switch {
	case isScript:
		argv := slices.Concat(content.Script.Interpreter, []string{name}, s.argv[1:])
		next := &start{argv: argv, role: Interpreter, by: name, direct: s.direct, shebang: true}
		if path.Base(argv[0]) == "coreutils" || knownByName(name) {
			next.stub = s
		}
		return next
	case content.Script != nil && content.Script.Code != "" && !s.direct:
		// The caller has a shell read what the kernel refuses.
		return &start{argv: slices.Concat([]string{"/bin/sh", name}, s.argv[1:]), role: Interpreter, by: name}
	case content.Program == nil:
		if s.direct {
			t.refuseText(subject, name, content.Flaw)
		}
		return t.giveUp("%s is neither a program nor a script with a #! line", quote(name))
	case !t.link(name, file, content.Program):
		return nil
	case s.stub != nil && !cmdline.IsWrapper(s.argv[0]):
		return t.handOver(s.stub, s.by, file)
	}
	return t.handOver(s, name, file)
}

// handOver returns the start that a wrapper or a shell goes on to.
func (t *tracer) handOver(s *start, name string, file layer.Node) *start {
	argv := s.argv
	if path.Base(argv[0]) == "busybox" && len(argv) > 1 {
		argv = argv[1:]
	}
	switch {
	case cmdline.IsShell(argv[0]):
		t.shell(argv, name, s.by, file)
		return nil
	case script.IsExecline(argv[0]):
		t.execline(argv, name)
		return nil
	case supervisors[path.Base(argv[0])] != nil:
		supervisors[path.Base(argv[0])](t, argv, name)
		return nil
	case !cmdline.IsWrapper(argv[0]) && cmdline.IsWrapper(file.Path):
		argv = slices.Concat([]string{file.Path}, argv[1:]) // such as /sbin/init, linked to tini
	case slices.Contains([]string{"zsh", "ksh", "mksh", "fish", "csh", "tcsh"}, path.Base(argv[0])) && len(argv) > 1:
		t.opaque(argv)
		return t.giveUp("the scripts of %s are not read", quote(name))
	case isUtility(argv[0]), len(argv) == 1 && path.Base(argv[0]) == "env":
		t.utility(argv)
		return nil
	case !cmdline.IsWrapper(argv[0]):
		if s.role == Command {
			t.checkPassedCommand(argv, name)
		}
		t.opaque(argv)
		return nil
	}
	call := cmdline.Unwrap(argv)
	if call == nil {
		return t.giveUp("what %s runs is not known", quote(name))
	}
	if s.role == Interpreter {
		// "#!/usr/bin/env bash" names bash as the interpreter.
		return t.follow(call, &start{role: Interpreter, by: s.by, stub: s.stub})
	}
	return t.follow(call, &start{role: Command, by: name})
}

// follow applies a call's changes to the process.
func (t *tracer) follow(call *cmdline.Call, next *start) *start {
	maps.Copy(t.Env, call.Env)
	if call.Dir != "" {
		t.Dir = t.absolute(call.Dir)
	}
	if call.User != "" && !t.become(call.User, next.by) {
		return nil
	}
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
	f.Check = report.CannotStart
	switch {
	case t.installed:
		t.giveUp("%s, unless what runs before it sees to that", f.Message)
	case t.Incomplete:
		t.giveUp("some of its layers are kept outside the registry")
	case f.Doubtful:
		t.warn(f)
	default:
		t.Faults = append(t.Faults, f)
	}
}
