package cmdline

import (
	"path"
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"
)

var (
	// inert commands neither make programs nor change what a later command means.
	inert = strings.Fields(`: [ test true false echo printf umask ulimit wait pwd read type hash getopts break continue trap
		mkdir rmdir rm touch chown chgrp sleep date id whoami hostname cat ls grep cut tr dirname basename which`)
	// builtins are the other words that a shell does not look for on PATH.
	builtins = strings.Fields(`bg fg jobs kill let local logout mapfile readarray shopt times disown enable help history
		caller compgen complete dirs suspend unalias bind fc`)
	// decisive commands may run something in place of the last command, or
	// replace its program.
	decisive = strings.Fields(`. source eval alias builtin command return uname arch dpkg ln cp mv install rsync curl wget
		tar unzip gunzip dd mount ldconfig patchelf update-alternatives apk apt apt-get dnf microdnf yum rpm pip pip3 npm go make cargo gcc cc
		git sudo su env xargs find busybox sh ash bash dash python python3 perl`)
	// plainWord matches unquoted text that the shell does not expand.
	plainWord = regexp.MustCompile(`^[^\\*?\[{~]*$`)
)

// walker follows the statements before a script's last command.
type walker struct {
	call Call
	// unsure says that the last command may not be reached, or not as written.
	unsure bool
	// shifted says that "$@" is no longer what the script was given.
	shifted   bool
	functions []string
}

// lastCommand returns the simple command that a script is sure to end with,
// and whether it is an exec. Errors that end the script early do not count as
// another way for it to go.
func lastCommand(script string) (call *Call, replaces bool) {
	// The parser forgives CRLF line ends, and shells do not.
	if len(script) > MaxScript || !Known(script) || strings.Contains(script, "\r") {
		return nil, false
	}
	file, err := syntax.NewParser().Parse(strings.NewReader(script), "")
	if err != nil || len(file.Stmts) == 0 {
		return nil, false
	}
	var w walker
	for _, s := range file.Stmts[:len(file.Stmts)-1] {
		w.statement(s)
	}
	last := w.principal(file.Stmts[len(file.Stmts)-1])
	command, ok := last.Cmd.(*syntax.CallExpr)
	if !ok || last.Background || last.Negated || len(command.Args) == 0 {
		return nil, false
	}
	for _, a := range command.Assigns {
		syntax.Walk(a, w.visit)
	}
	argv := w.words(command.Args)
	if replaces = argv[0] == "exec"; replaces {
		argv = argv[1:]
	} else if slices.Contains(slices.Concat(inert, builtins, w.functions, shellState), argv[0]) {
		return nil, false
	}
	if w.unsure || len(argv) == 0 || argv[0] == Unknown || strings.HasPrefix(argv[0], "-") {
		return nil, false
	}
	w.call.Argv = argv
	return &w.call, replaces
}

// principal returns the part of a last statement that does its work: the start
// of a pipeline, or the last of a && chain that is more than an echo or the like.
func (w *walker) principal(s *syntax.Stmt) *syntax.Stmt {
	both, ok := s.Cmd.(*syntax.BinaryCmd)
	switch {
	case !ok || s.Background || s.Negated || both.Op == syntax.OrStmt:
		return s
	case both.Op != syntax.AndStmt || calls(both.Y, inert...):
		return w.principal(both.X)
	}
	// A test in front makes the command conditional.
	w.unsure = w.unsure || !unconditional(both.X)
	w.statement(both.X)
	return w.principal(both.Y)
}

// calls reports whether s is a simple command with one of the names.
func calls(s *syntax.Stmt, names ...string) bool {
	c, ok := s.Cmd.(*syntax.CallExpr)
	return ok && len(c.Args) > 0 && slices.Contains(names, c.Args[0].Lit())
}

// shellState are the builtins that act on the shell itself.
var shellState = strings.Fields(". source eval alias builtin command return exit set shift cd chdir pushd popd unset")

// unconditional reports whether s is a run of commands that are meant to succeed.
func unconditional(s *syntax.Stmt) bool {
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		return c.Op == syntax.AndStmt && unconditional(c.X) && unconditional(c.Y)
	case *syntax.CallExpr:
		return !s.Negated && !calls(s, "[", "test", "grep", "ls", "which", "type", "hash", "false")
	case *syntax.DeclClause:
		return true
	}
	return false
}

// statement follows a statement that is sure to run.
func (w *walker) statement(s *syntax.Stmt) {
	switch c := s.Cmd.(type) {
	case *syntax.BinaryCmd:
		if unconditional(s) && !s.Background {
			w.statement(c.X)
			w.statement(c.Y)
			return
		}
		if c.Op == syntax.OrStmt && calls(c.X, "cd") && calls(c.Y, "exit") && !s.Background {
			w.statement(c.X)
			return
		}
	case *syntax.CallExpr:
		if argv := w.words(c.Args); len(argv) == 2 && argv[0] == "cd" && path.IsAbs(argv[1]) && !s.Background {
			w.call.Dir = argv[1]
			return
		}
	}
	syntax.Walk(s, w.visit)
}

// visit takes note of what a node may do, if it runs.
func (w *walker) visit(node syntax.Node) bool {
	switch n := node.(type) {
	case *syntax.Assign:
		if n.Name != nil {
			w.call.set(n.Name.Value, Unknown)
		} else {
			w.anyVariable(n.Value)
		}
	case *syntax.FuncDecl:
		if n.Name != nil {
			w.functions = append(w.functions, n.Name.Value)
		}
	case *syntax.WhileClause: // it may wait for files to arrive
		w.call.Prepared = true
	case *syntax.Redirect:
		writes := n.Op != syntax.DplOut && n.Op != syntax.RdrIn && n.Hdoc == nil
		if writes && (n.Word == nil || !strings.HasPrefix(n.Word.Lit(), "/dev/")) {
			w.call.Prepared = true
		}
	case *syntax.CallExpr:
		if len(n.Args) > 0 {
			w.command(w.words(n.Args))
		}
	}
	return true
}

// anyVariable handles an operand of export that is not a plain assignment.
func (w *walker) anyVariable(operand *syntax.Word) {
	if operand == nil || !strings.HasPrefix(operand.Lit(), "-") {
		w.call.set("PATH", Unknown)
		w.call.set("LD_LIBRARY_PATH", Unknown)
	}
}

func (w *walker) command(argv []string) {
	switch name := argv[0]; {
	case slices.Contains(inert, name), slices.Contains(w.functions, name):
	case name == "exit":
		w.unsure = w.unsure || len(argv) != 2 || argv[1] == "0" || !Known(argv[1])
	case name == "exec":
		w.unsure = w.unsure || len(argv) > 1
	case name == "set":
		w.shifted = w.shifted || !onlyOptions(argv[1:])
	case name == "shift":
		w.shifted = true
	case name == "cd", name == "chdir", name == "pushd", name == "popd":
		w.call.Dir = Unknown
	case name == "unset":
		for _, variable := range argv[1:] {
			w.call.set(variable, Unknown)
		}
	case !Known(name), slices.Contains(decisive, path.Base(name)), strings.HasSuffix(name, ".sh"):
		w.unsure = true
	default:
		w.call.Prepared = true
	}
}

// onlyOptions reports whether the arguments of set leave "$@" alone.
func onlyOptions(args []string) bool {
	shell, ok := ParseShell(append([]string{"set"}, args...))
	return ok && len(shell.Operands) == 0 && !slices.Contains(args, "--")
}

func (w *walker) words(list []*syntax.Word) []string {
	argv := make([]string, len(list))
	for i, word := range list {
		if argv[i] = literal(word.Parts, false); argv[i] == Arguments && w.shifted {
			argv[i] = Unknown
		}
	}
	return argv
}

// literal returns the value of a word that needs no expansion, or a stand-in.
func literal(parts []syntax.WordPart, quoted bool) string {
	var text strings.Builder
	for _, part := range parts {
		value := Unknown
		switch p := part.(type) {
		case *syntax.Lit:
			if p.Value == "[" || plainWord.MatchString(p.Value) {
				value = p.Value
			}
		case *syntax.SglQuoted:
			if !p.Dollar {
				value = p.Value
			}
		case *syntax.DblQuoted:
			value = literal(p.Parts, true)
		case *syntax.ParamExp:
			plain := p.Exp == nil && p.Slice == nil && p.Repl == nil && !p.Length && !p.Excl
			if quoted && plain && p.Param != nil && p.Param.Value == "@" {
				value = Arguments
			}
		}
		if !Known(value) {
			if len(parts) == 1 {
				return value
			}
			return Unknown
		}
		text.WriteString(value)
	}
	return text.String()
}
