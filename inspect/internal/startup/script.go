package startup

import (
	"cmp"
	"errors"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/inspect/internal/native"
	"github.com/archcheck/archcheck/inspect/internal/shell"
	"github.com/archcheck/archcheck/report"
)

// shell follows a shell that caller starts by a name, and that is at file.
func (t *tracer) shell(argv []string, name, caller string, file layer.Node) {
	sh, ok := cmdline.ParseShell(argv)
	switch {
	case !ok && caller != "" && strings.HasPrefix(argv[1], "-") && strings.HasSuffix(argv[1], "\r"):
		t.crlf(caller)
		return
	case ok && len(sh.Operands) == 0:
		if t.stdin != "" { // as in curl | sh
			t.installed = true
			t.giveUp("%s reads a script from its input", quote(name))
		}
		return
	case !ok, !sh.Inline && !cmdline.Known(sh.Operands[0]):
		t.giveUp("what %s runs is not known", quote(name))
		return
	}
	if sh.Profile || t.Env["BASH_ENV"] != "" {
		t.OpenEnv, t.installed = true, true
	}
	s := shell.Script{Bash: path.Base(file.Path) == "bash", ErrExit: sh.ErrExit}
	switch {
	case sh.Inline && len(sh.Operands) == 1:
		s.Code, s.Argv = sh.Operands[0], argv[:1]
	case sh.Inline:
		s.Code, s.Argv = sh.Operands[0], sh.Operands[1:]
	default:
		if s.Code, ok = t.readScript(sh.Operands[0], name); !ok {
			return
		}
		name, s.Argv = sh.Operands[0], sh.Operands
	}
	t.interpret(&system{tracer: t, script: name, applets: path.Base(file.Path) == "busybox"}, s)
}

// execline follows the interpreter of execline, whose scripts are kept as shell code.
func (t *tracer) execline(argv []string, name string) {
	i := slices.IndexFunc(argv[1:], func(arg string) bool { return strings.Contains(arg, "/") && !strings.Contains(arg, " ") }) + 1
	if i == 0 {
		t.giveUp("what %s runs is not known", quote(name))
		return
	}
	if code, ok := t.readScript(argv[i], name); ok {
		t.interpret(&system{tracer: t, script: argv[i]}, shell.Script{Command: shell.Command{Argv: argv[i:]}, Code: code})
	}
}

// readScript returns the code of a file that a shell is given, or sources.
func (t *tracer) readScript(name, by string) (string, bool) {
	file, reader := t.lookup(name), &start{role: Command, by: by}
	if file.Outcome != layer.Found {
		// bash also looks for a bare name on PATH.
		if strings.Contains(name, "/") || t.fs.Locate(name) == "" {
			t.absent(reader, name, file)
		}
		t.giveUp("%s is not in the image", quote(name))
		return "", false
	}
	t.use(Step{Role: Script, Name: name, Path: file.Path, Script: true})
	if !t.readable(reader.subject(name), name, file) {
		return "", false
	}
	script := file.Content().Script
	if script == nil || script.Code == "" {
		t.giveUp("%s was not read: it is too long, is not valid shell code, or is not named like a script", quote(name))
		return "", false
	}
	return script.Code, true
}

// interpret follows a script, and takes its verdict from the ways in which it may end.
func (t *tracer) interpret(sys *system, s shell.Script) {
	// A script that starts itself again, unchanged, does so on a branch that it will not take twice.
	call := strings.Join(slices.Concat([]string{s.Code, t.user.written, strconv.Itoa(len(t.Env))}, s.Argv), "\n")
	if slices.Contains(t.callers, call) {
		t.outcome.Status = shell.Failure
		return
	}
	first := len(t.callers) == 0
	t.callers = append(slices.Clip(t.callers), call)
	s.Env, s.OpenEnv, s.Dir, s.Stdin, s.Captured = t.Env, t.OpenEnv, t.Dir, t.stdin, t.captured
	ways := t.interpreter.Run(sys, s)
	t.outcome = shell.Join(ways)
	refuses := func() bool { return first && !t.probe && t.outcome.Status.Failed() && t.outcome.Fault == nil }
	exitsLater := first && !t.probe && t.outcome.Missed && t.outcome.Status != shell.CannotRun
	endsEarly := refuses() || exitsLater
	if endsEarly && !s.OpenEnv {
		// It may want a password, which whoever runs the image will set.
		s.OpenEnv = true
		ways = t.interpreter.Run(sys, s)
		t.outcome = shell.Join(ways)
	}
	t.judge(ways)
	// A script that runs no other program, such as a loop of retries, cannot do without it.
	if first && t.foreign != nil && !t.busy && !t.Failed() && t.Unknown == "" {
		t.fail(t.foreign)
	}
	if refuses() {
		t.giveUp("%s ends in an error before it starts a program", quote(sys.script))
	}
	if first && (refuses() || t.interpreter.Exhausted()) {
		t.checkExecTargets(sys, s)
	}
	if first {
		_, t.passesCmd = shell.ExecTargets(s.Code)
		t.warnOfSurvived(t.outcome)
	}
}

// warnOfSurvived warns of a helper that cannot run, on every path of a start that does.
func (t *tracer) warnOfSurvived(o shell.Outcome) {
	var f *failure
	if errors.As(o.Survived, &f) && !t.Failed() {
		fault := f.Fault
		fault.Message += ", and the script goes on without it"
		t.warn(fault)
	}
}

// judge finds the fault of a script, if any. One that only some ways have counts
// if it is in the program that CMD names, or if the others start nothing.
func (t *tracer) judge(ways []shell.Outcome) {
	serves := func(o shell.Outcome) bool { return !o.Status.Failed() && !o.Utility && o.Lost == "" }
	var f *failure
	if errors.As(t.outcome.Fault, &f) {
		t.fail(f)
		return
	}
	for i, way := range slices.Backward(ways) {
		if !errors.As(way.Fault, &f) || errors.Is(way.Fault, t.outcome.Survived) {
			continue
		}
		isDefault := i == len(ways)-1 && !slices.ContainsFunc(ways, serves) && !native.NamesCPU(f.program)
		if t.isCmd(f.program) || isDefault {
			t.outcome.Missed = way.Missed
			t.fail(f)
			return
		}
		// An option comes first where a list that is not known was taken to be empty.
		if !isUtility(f.program) && !strings.HasPrefix(f.program, "-") {
			t.outcome.Lost = cmp.Or(t.outcome.Lost, f.Message+", but that may be on a branch that is not taken")
		}
	}
	if t.outcome.Lost != "" {
		t.giveUp("%s", t.outcome.Lost)
	}
}

func (t *tracer) isCmd(program string) bool { return len(t.Cmd) > 0 && program == t.Cmd[0] }

// checkExecTargets is for a script that could not be followed. If it names
// programs after exec and none of them can run, neither can the script.
func (t *tracer) checkExecTargets(sys *system, s shell.Script) {
	targets, passesArguments := shell.ExecTargets(s.Code)
	var f *failure
	sound := passesArguments
	for _, argv := range targets {
		s.Argv = argv
		sound = !errors.As(sys.Run(s.Command).Fault, &f) || sound
	}
	if f != nil && !sound {
		t.fail(f)
	}
}

// checkCmd tries the program that CMD names, if the entrypoint is a script that
// was not followed to its end, or is in another language.
func (t *tracer) checkCmd(process Process) {
	unread := len(t.callers) == 0 && len(t.Steps) > 0 && t.Steps[0].Script
	followedToEnd := t.Unknown == "" && !unread
	if t.Failed() || followedToEnd || len(t.Cmd) == 0 || strings.HasPrefix(t.Cmd[0], "-") {
		return
	}
	c := &tracer{trace: t.trace, Process: process}
	c.run(&start{argv: t.Cmd, role: Command})
	// CMD may as well be a word that the script gives a meaning to, or a file for it to read.
	found := len(c.Steps) > 0 && c.Steps[0].isRunnable()
	switch {
	case !c.Failed():
		t.adopt(c.Steps)
	case t.passesCmd:
		if found || path.IsAbs(t.Cmd[0]) {
			t.fail(c.failure())
		}
	case found:
		if c.Faults[0].Check == report.BinaryMismatch || len(c.Steps) > 1 {
			t.fail(c.failure())
		}
	}
}

// emulator matches the programs that run another CPU's.
var emulator = regexp.MustCompile(`(?i)^(qemu|box(64|86)|fex|rosetta|blink|felix86|muvm|proot)`)

// checkPassedCommand is for a program that is not known, and may be a wrapper. It
// faults a foreign program that stands after "--" or "--exec", or that CMD names.
func (t *tracer) checkPassedCommand(argv []string, name string) {
	i := slices.IndexFunc(argv, func(word string) bool { return word == "--" || word == "--exec" }) + 1
	if i == 0 {
		i = slices.IndexFunc(argv, t.isCmd)
	}
	isEmulator := func(word string) bool { return emulator.MatchString(path.Base(word)) }
	if i <= 0 || i == len(argv) || native.NamesCPU(argv[i]) || slices.ContainsFunc(argv[:i], isEmulator) {
		return
	}
	passed := &start{argv: argv[i:], role: Command, by: name}
	full, file, ok := t.child(t.command()).find(passed)
	if !ok || file.Exec == 0 {
		return
	}
	if info := file.Content().Program; info != nil && info.Format == executable.ELF && foreign(info, t.platform) {
		t.use(Step{Role: Command, Name: argv[i], Path: file.Path, Program: info})
		t.fits(passed.subject(full), info)
	}
}

// failure is a fault as the outcome of a command, with the files that led to it.
type failure struct {
	Fault
	steps []Step
}

func (f *failure) Error() string { return f.Message }

// failure returns the fault that ended the process. Equal faults are one value,
// so that the paths that have them can be joined.
func (t *tracer) failure() *failure {
	fault := t.Faults[0]
	fault.program = cmp.Or(fault.program, t.program)
	if t.failures[fault.Message] == nil {
		t.failures[fault.Message] = &failure{fault, t.Steps}
	}
	return t.failures[fault.Message]
}

func (t *tracer) fail(f *failure) {
	t.Faults, t.Unknown = []Fault{f.Fault}, ""
	t.adopt(f.steps)
}

func (t *tracer) adopt(steps []Step) {
	for _, step := range steps {
		t.use(step)
	}
}

// command returns a command line with the process's variables and folder.
func (t *tracer) command(argv ...string) shell.Command {
	return shell.Command{Argv: argv, Env: t.Env, OpenEnv: t.OpenEnv, Dir: t.Dir}
}

// child returns a process that this one starts.
func (t *tracer) child(command shell.Command) *tracer {
	c := &tracer{trace: t.trace, Process: t.Process, callers: t.callers, depth: t.depth, stdin: command.Stdin, captured: command.Captured}
	c.Env, c.OpenEnv, c.Dir = maps.Clone(command.Env), command.OpenEnv, command.Dir
	return c
}

// reap returns how a child has ended.
func (t *tracer) reap(c *tracer) shell.Outcome {
	o := c.outcome
	if c.Failed() {
		f := c.failure()
		// Even where a script gets by without it, it is not what was meant.
		if f.Check == report.BinaryMismatch && !native.NamesCPU(f.program) {
			t.warn(f.Fault)
			t.foreign = cmp.Or(t.foreign, f)
		}
		return shell.Outcome{
			Status: shell.CannotRun, Stdout: cmdline.Unknown, Fault: f, Missed: o.Missed,
			Utility: o.Utility && !t.probe && isUtility(f.program), // a probe exists to run its tools
			Vital:   f.Check == report.BinaryMismatch || t.isCmd(f.program),
		}
	}
	// The tools that a script uses on the way are not listed.
	if !o.Utility || t.isCmd(c.program) || len(c.callers) > len(t.callers) {
		t.adopt(c.Steps)
	}
	o.Lost, o.Vital = c.Unknown, t.isCmd(c.program)
	return o
}

func (s Step) isRunnable() bool { return s.Program != nil || s.Script }
