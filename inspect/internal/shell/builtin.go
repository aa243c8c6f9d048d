package shell

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

var (
	// followed are the builtins that [runner.builtin] has a case for.
	followed = strings.Fields(`: true false . source eval exec command builtin type hash exit return break continue set shift unset
		cd chdir pushd popd pwd echo printf read mapfile readarray getopts test [ alias`)
	// inert builtins have no bearing on what is run.
	inert = strings.Fields(`bg fg jobs kill wait trap umask ulimit shopt times disown enable help history caller compgen complete compopt
		dirs suspend unalias bind fc logout let export local readonly declare typeset`)
)

// builtin follows any command but a function.
func (r *runner) builtin(s *state, argv []string) paths {
	name, args := argv[0], argv[1:]
	switch name {
	case ".", "source":
		return r.source(s, args)
	case "eval":
		return r.eval(s, strings.Join(args, " "))
	case "command", "builtin", "type", "hash":
		options, operands := splitOptions(args)
		switch {
		case len(operands) == 0:
			s.status = Success
		case name == "type" || name == "hash" || strings.ContainsAny(options, "vV"):
			r.find(s, operands[0], options == "-v" || options == "-p" || options == "-P")
		default:
			return r.builtin(s, operands)
		}
	case "cd", "chdir", "pushd", "popd":
		return r.changeFolder(s, args)
	case "exec":
		r.exec(s, args)
	case "exit", "return":
		if len(args) > 0 {
			s.status = Status(number(args[0], int(Unsure)))
		}
		if name == "return" && len(r.frames) > 1 {
			s.flow = returning
		} else {
			r.exit(s)
		}
	case "break", "continue":
		s.flow, s.status, s.loops = breaking, Success, max(number(strings.Join(args, ""), 1), 1)
		if name == "continue" {
			s.flow = continuing
		}
	default:
		if slices.Contains(followed, name) || slices.Contains(inert, name) {
			s.status = r.plainBuiltin(s, name, args)
		} else {
			r.program(s, argv)
		}
	}
	return paths{s}
}

// plainBuiltin follows a builtin after which the script goes on.
func (r *runner) plainBuiltin(s *state, name string, args []string) Status {
	options, operands := splitOptions(args)
	switch name {
	case ":", "true":
	case "false":
		return Failure
	case "test":
		return r.test(s, args)
	case "[":
		return r.test(s, args[:max(len(args)-1, 0)])
	case "set":
		s.set(args)
	case "shift":
		return s.shift(number(cmp.Or(strings.Join(args, ""), "1"), -1))
	case "unset":
		if options != "-f" {
			s.assignAll(operands, variable{})
		}
	case "pwd":
		r.print(s, s.vars["PWD"].text+"\n")
	case "echo":
		r.print(s, echo(args))
	case "printf":
		if len(args) > 2 && args[0] == "-v" {
			s.put(args[1], scalar(printf(args[2:])))
		} else if r.captured {
			s.print(printf(args))
		}
	case "read":
		return s.read(options, operands)
	case "mapfile", "readarray":
		s.assignAll(operands, array([]string{cmdline.Several}))
	case "getopts":
		return s.getopts(args)
	case "alias":
		s.extended = true
	default:
		r.print(s, cmdline.Unknown)
		return Unsure
	}
	return Success
}

// changeFolder follows cd. It enters even a folder that the image lacks, so that a
// program in it is found to be absent. A script that tests the status also stays.
func (r *runner) changeFolder(s *state, args []string) paths {
	var out paths
	dir := cmdline.Unknown
	if _, operands := splitOptions(args); len(operands) == 1 && operands[0] != "-" {
		dir = path.Clean(s.absolute(operands[0]))
	}
	if r.guarded && !r.captured && r.system.Test("-d", dir).Status.Failed() {
		stayed := s.clone()
		stayed.status = Failure
		out = append(out, stayed)
	}
	s.status, s.vars["OLDPWD"], s.vars["PWD"] = Success, s.vars["PWD"], scalar(dir)
	return append(out, s)
}

func (r *runner) print(s *state, text string) {
	if r.captured {
		s.print(text)
	}
}

func number(text string, otherwise int) int {
	if n, err := strconv.Atoi(text); err == nil {
		return n
	}
	return otherwise
}

// splitOptions returns the options that args begin with, run together, and the rest.
func splitOptions(args []string) (options string, operands []string) {
	for i, arg := range args {
		switch {
		case arg == "--":
			return options, args[i+1:]
		case len(arg) < 2 || arg[0] != '-':
			return options, args[i:]
		}
		options += arg
	}
	return options, nil
}

func (s *state) assignAll(names []string, v variable) {
	for _, name := range names {
		s.put(name, v)
	}
}

// find follows "command -v" and its like. printsPath says that the output is the path.
func (r *runner) find(s *state, name string, printsPath bool) {
	o := Outcome{Stdout: name}
	if r.functions[name].body == nil && !slices.Contains(followed, name) && !slices.Contains(inert, name) {
		o = r.system.Find(r.commandOf(s, []string{name}))
	}
	if !printsPath && !o.Status.Failed() {
		o.Stdout = cmdline.Unknown
	}
	r.print(s, o.Stdout)
	s.status = r.blame(s, o)
}

func (s *state) set(args []string) {
	for i := 0; i < len(args); i++ {
		word := args[i]
		switch {
		case word == "--":
			s.vars["@"] = array(args[i+1:])
			return
		case strings.IndexAny(word, "-+") != 0:
			s.vars["@"] = array(args[i:])
			return
		}
		letters := word[1:]
		if strings.HasSuffix(word, "o") && i+1 < len(args) {
			i++
			letters += map[string]string{"errexit": "e", "allexport": "a"}[args[i]]
		}
		if strings.Contains(letters, "e") {
			s.errExit = word[0] == '-'
		}
		if strings.Contains(letters, "a") {
			s.allExport = word[0] == '-'
		}
	}
}

// shift drops arguments. A negative count is one that is not known.
func (s *state) shift(count int) Status {
	args := s.args()
	switch {
	case count < 0 || slices.Contains(args[:min(count, len(args))], cmdline.Several):
		s.vars["@"] = array([]string{cmdline.Several})
	case count > len(args):
		return Failure
	default:
		s.vars["@"] = array(args[count:])
	}
	return Success
}

// getopts is decided only where there is no option to parse.
func (s *state) getopts(args []string) Status {
	first := s.vars["@"].at(0).text
	if len(args) == 2 && cmdline.Known(first) && !strings.HasPrefix(first, "-") {
		s.put("OPTIND", scalar("1"))
		return Failure
	}
	s.assignAll(slices.Concat(args[min(1, len(args)):], []string{"OPTIND"}), scalar(cmdline.Unknown))
	return Unsure
}

func (s *state) read(options string, names []string) Status {
	line, rest, complete := strings.Cut(s.stdin, "\n")
	if !cmdline.Known(line) || len(names) != 1 || strings.Trim(options, "-r") != "" {
		s.stdin = cmdline.Unknown
		names = slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !cmdline.Known(name) })
		if strings.Contains(options, "a") {
			s.assignAll(names, array([]string{cmdline.Several}))
		} else {
			s.assignAll(names, scalar(cmdline.Unknown))
		}
		return Unsure
	}
	s.stdin = rest
	s.put(names[0], scalar(strings.TrimSpace(line)))
	return StatusOf(complete)
}

func echo(args []string) string {
	end := "\n"
	for len(args) > 0 && slices.Contains([]string{"-n", "-e", "-ne", "-en"}, args[0]) {
		if args[0] != "-e" {
			end = ""
		}
		args = args[1:]
	}
	return strings.Join(args, " ") + end
}

func printf(args []string) string {
	// A width would have the library fill memory.
	if len(args) == 0 || !cmdline.Known(strings.Join(args, "")) || strings.ContainsAny(args[0], "0123456789") {
		return cmdline.Unknown
	}
	format, args := args[0], args[1:]
	var out strings.Builder
	for out.Len() < maxValue {
		text, used, err := expand.Format(&expand.Config{}, format, args)
		if err != nil {
			break
		}
		out.WriteString(text)
		args = args[used:]
		if used == 0 || len(args) == 0 {
			return out.String()
		}
	}
	return cmdline.Unknown
}
