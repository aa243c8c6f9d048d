// Package shell works out what a shell script may do, without running anything.
//
// It is an abstract interpreter. A value may hold [cmdline.Unknown], and where a
// condition depends on one, both branches are taken. Each path through the script
// has a state of its own, and states are joined when there are too many.
// Programs and files are left to a [System].
package shell

import (
	"regexp"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// The limits on the scripts of one start.
const (
	maxStatements = 100_000
	maxDepth      = 400
	maxPaths      = 6
	maxValue      = 64 << 10
	maxFields     = 2048
)

// Status is an exit status, or [Unsure].
type Status int

// The statuses with a meaning of their own.
const (
	Unsure    Status = -1
	Success   Status = 0
	Failure   Status = 1
	CannotRun Status = 127
)

// StatusOf returns the status of a test whose answer is known.
func StatusOf(holds bool) Status {
	if holds {
		return Success
	}
	return Failure
}

// Failed reports whether the status is sure to be other than 0.
func (s Status) Failed() bool { return s > 0 }

func (s Status) not() Status {
	if s == Unsure {
		return Unsure
	}
	return StatusOf(s.Failed())
}

func (s Status) and(other Status) Status {
	if s.Failed() || other.Failed() {
		return Failure
	}
	return min(s, other)
}

func (s Status) or(other Status) Status { return s.not().and(other.not()).not() }

// Command is a command line, and the process that it is run from.
type Command struct {
	Argv []string
	Env  map[string]string
	// OpenEnv says that a variable that Env lacks may be set all the same.
	OpenEnv    bool
	Dir, Stdin string
	// Captured says that its output is read.
	Captured bool
}

// Outcome is how a command ends, or one path through a script.
type Outcome struct {
	Status Status
	Stdout string
	// Fault is the program that could not be run, if that is why it fails.
	Fault error
	// Lost says why it is not known what was run, if so.
	Lost string
	// Utility marks a standard tool, which is not what a script exists to run.
	// A path is marked if it ends without having run anything else.
	Utility bool
	// Vital marks a program that a script is not meant to do without, though the
	// shell would go on.
	Vital bool
	// Missed says that the script went on from Fault, but to no other program.
	Missed bool
	// Survived is a fault from which it did go on to another.
	Survived error
}

// System is what a script sees of its container. Paths are absolute, and any
// text may hold [cmdline.Unknown].
type System interface {
	Run(Command) Outcome
	// Find looks for the program Argv[0], and gives its path as Stdout.
	Find(Command) Outcome
	// Source gives the code of the file Argv[0] as Stdout. If that is unsure,
	// Stdout is unknown for a file that may name others that are not in view.
	Source(Command) Outcome
	// Test answers a test of a file, such as -f.
	Test(operator, path string) Outcome
	// Glob returns the paths that match, and whether there are no others.
	Glob(pattern string) (paths []string, all bool)
	// Write takes note of a redirection to a file.
	Write(path string)
}

// Script is code, and the shell that is given it. Argv starts with $0.
type Script struct {
	Command
	Code string
	// Bash says that the shell is bash, and ErrExit that it has the option -e.
	Bash, ErrExit bool
}

// Interpreter follows the scripts of one start, which share its limits. The
// zero value is ready.
type Interpreter struct {
	steps, depth int
	parsed       map[string]*syntax.File
	patterns     map[string]*regexp.Regexp
}

// Exhausted reports whether the scripts were too long to be followed.
func (in *Interpreter) Exhausted() bool { return in.steps > maxStatements }

// spend counts work on so many bytes as statements, since a short script can make
// much text. It reports whether the limit allows that.
func (in *Interpreter) spend(bytes int) bool {
	const perStatement = 256
	in.steps += bytes / perStatement
	return !in.Exhausted()
}

// Run returns the ways in which a script may end, in the order of its code.
func (in *Interpreter) Run(system System, script Script) []Outcome {
	file := in.parse(script.Code)
	if file == nil {
		return []Outcome{{Status: Unsure, Lost: "a script is not valid shell code"}}
	}
	r := &runner{
		Interpreter: in, system: system, name: script.Argv[0], bash: script.Bash, captured: script.Captured,
		functions: map[string]function{}, frames: []*frame{{name: "main", file: script.Argv[0]}},
	}
	return outcomes(r.list(paths{newState(script)}, file.Stmts))
}

// parse returns nil for what is not valid code.
func (in *Interpreter) parse(code string) *syntax.File {
	file, ok := in.parsed[code]
	if ok {
		return file
	}
	if in.parsed == nil {
		in.parsed = map[string]*syntax.File{}
	}
	in.spend(4 * len(code))
	file = Parse(strings.ReplaceAll(code, cmdline.Unknown, "${"+UnknownVariable+"}"))
	in.parsed[code] = file
	return file
}

// UnknownVariable is a variable whose value is never known. Code names it in
// place of text that was left out.
const UnknownVariable = "__"

// Parse reads shell code, and returns nil if it is not valid.
func Parse(code string) *syntax.File {
	// The parser forgives CRLF line ends, and shells do not. It also recurses
	// without a limit.
	if strings.Contains(code, "\r\n") || nesting(code) > maxDepth {
		return nil
	}
	for _, variant := range []syntax.LangVariant{syntax.LangBash, syntax.LangPOSIX} {
		file, err := syntax.NewParser(syntax.Variant(variant)).Parse(strings.NewReader(code), "")
		if err == nil && height(file) <= maxDepth {
			return file
		}
	}
	return nil
}

// height returns how deep a syntax tree is.
func height(file *syntax.File) (deepest int) {
	depth := 0
	syntax.Walk(file, func(node syntax.Node) bool {
		switch {
		case node == nil:
			depth--
		case depth > maxDepth:
			return false
		default:
			depth++
		}
		deepest = max(deepest, depth)
		return true
	})
	return deepest
}

// nesting returns the most brackets that are open at once.
func nesting(code string) (deepest int) {
	open := 0
	for _, c := range []byte(code) {
		switch c {
		case '(', '{':
			open++
			deepest = max(deepest, open)
		case ')', '}':
			open = max(open-1, 0)
		}
	}
	return deepest
}

// runner follows one shell process.
type runner struct {
	*Interpreter
	system    System
	name      string
	bash      bool
	functions map[string]function
	frames    []*frame
	// guarded says that the script deals with a failure of the current command.
	guarded bool
	// tolerant says that it expects one, though set -e still applies.
	tolerant             bool
	captured, background bool
	// substituted is the status of the latest command substitution.
	substituted Status
}

type function struct {
	body *syntax.Stmt
	file string
}

// frame is a function or a sourced file that is being run.
type frame struct {
	name, file string
	// locals are the variables to restore at its end.
	locals []string
}

// with sets a flag while some work is done.
func with(flag *bool, value bool, work func()) {
	was := *flag
	*flag = value
	work()
	*flag = was
}

// ExecTargets returns the literal command lines that follow an exec anywhere in
// the code, and whether one exec is given just the script's arguments.
func ExecTargets(code string) (targets [][]string, passesArguments bool) {
	file := Parse(code)
	if file == nil {
		return nil, false
	}
	for node := range syntax.Preorder(file) {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) < 2 || call.Args[0].Lit() != "exec" {
			continue
		}
		var argv []string
		for _, word := range call.Args[1:] {
			argv = append(argv, Template(word, func(part syntax.WordPart) string {
				p, ok := part.(*syntax.ParamExp)
				if ok && len(argv) == 0 && p.Param != nil && p.Param.Value == "@" {
					passesArguments = true
				}
				return cmdline.Unknown
			}))
		}
		if cmdline.Known(argv[0]) && !strings.HasPrefix(argv[0], "-") {
			targets = append(targets, argv)
		}
	}
	return targets, passesArguments
}
