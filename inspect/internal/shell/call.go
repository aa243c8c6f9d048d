package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

func (r *runner) frame() *frame { return r.frames[len(r.frames)-1] }

// savedName is where a frame keeps the value that one of its locals hides.
func (r *runner) savedName(name string) string { return name + " " + strconv.Itoa(len(r.frames)) }

// local has a variable restored at the end of the current frame.
func (r *runner) local(s *state, name string) {
	if _, saved := s.vars[r.savedName(name)]; saved || !cmdline.Known(name) {
		return
	}
	s.vars[r.savedName(name)] = s.get(name)
	if f := r.frame(); !slices.Contains(f.locals, name) {
		f.locals = append(f.locals, name)
	}
}

// enter follows work in a frame of its own.
func (r *runner) enter(f *frame, work func() paths) paths {
	r.frames = append(r.frames, f)
	p := work()
	for _, s := range p {
		for _, name := range f.locals {
			if v, saved := s.vars[r.savedName(name)]; saved {
				s.vars[name] = v
				delete(s.vars, r.savedName(name))
			}
		}
		if s.flow == returning {
			s.flow = running
		}
	}
	r.frames = r.frames[:len(r.frames)-1]
	return p
}

// call follows a simple command. Paths that call one function do so together.
func (r *runner) call(p paths, c *syntax.CallExpr) paths {
	var out paths
	var names []string
	callers, arguments := map[string]paths{}, map[*state][]string{}
	for _, s := range p {
		argv := r.fields(s, c.Args...)
		switch {
		case s.flow != running:
			out = append(out, s)
		case len(argv) == 0:
			r.assignments(s, c.Assigns)
			out = append(out, s)
		case r.functions[argv[0]].body != nil:
			if callers[argv[0]] == nil {
				names = append(names, argv[0])
			}
			callers[argv[0]], arguments[s] = append(callers[argv[0]], s), argv[1:]
		default:
			out = append(out, r.withAssignments(s, c.Assigns, argv)...)
		}
	}
	for _, name := range names {
		f := r.functions[name]
		out = append(out, r.enter(&frame{name: name, file: f.file}, func() paths {
			for _, s := range callers[name] {
				for _, a := range c.Assigns {
					r.local(s, a.Name.Value)
					r.assign(s, a.Name.Value, a, true)
				}
				r.local(s, "@")
				s.vars["@"] = array(arguments[s])
			}
			return r.statement(callers[name], f.body)
		})...)
	}
	return out
}

// assignments follows a command that only assigns. Its status is that of the
// last command substitution.
func (r *runner) assignments(s *state, assigns []*syntax.Assign) {
	r.substituted = Success
	for _, a := range assigns {
		r.assign(s, a.Name.Value, a, false)
	}
	if s.flow == running {
		s.status = r.substituted
	}
}

// withAssignments follows a builtin or a program, with variables set for it alone.
func (r *runner) withAssignments(s *state, assigns []*syntax.Assign, argv []string) paths {
	before := map[string]variable{}
	for _, a := range assigns {
		before[a.Name.Value] = s.get(a.Name.Value)
		r.assign(s, a.Name.Value, a, true)
	}
	if s.flow != running {
		return paths{s}
	}
	p := r.builtin(s, argv)
	for _, s := range p {
		for name, v := range before {
			s.vars[name] = v
		}
	}
	return p
}

func (r *runner) assign(s *state, name string, a *syntax.Assign, export bool) {
	v := s.get(name)
	switch {
	case a.Index != nil:
		s.put(name+"["+r.key(s, a.Index)+"]", scalar(r.text(s, a.Value)))
		v = array([]string{cmdline.Several})
	case a.Array != nil:
		var elements []string
		if a.Append {
			elements = v.elements()
		}
		for _, e := range a.Array.Elems {
			if e.Index == nil {
				elements = append(elements, r.fields(s, e.Value)...)
				continue
			}
			s.put(name+"["+r.key(s, e.Index)+"]", scalar(r.text(s, e.Value)))
			elements = []string{cmdline.Several}
		}
		v = array(elements)
	case a.Append:
		v = scalar(v.at(0).text + r.text(s, a.Value))
	default:
		v = scalar(r.text(s, a.Value))
	}
	v.exported = export || s.allExport
	s.put(name, v)
}

// declare follows export, local and their like.
func (r *runner) declare(s *state, c *syntax.DeclClause) Status {
	options := ""
	// declared makes a variable local or exported, and has assign give it a value.
	declared := func(name string, assign func()) {
		global := c.Variant.Value == "export" || c.Variant.Value == "readonly" || strings.Contains(options, "g")
		isLocal := !global && len(r.frames) > 1 && r.frame().name != "source"
		if isLocal {
			r.local(s, name)
		}
		switch {
		case strings.ContainsAny(options, "nilu"): // it refers to another, or converts what it is given
			s.put(name, scalar(cmdline.Unknown))
		case assign != nil:
			assign()
		case isLocal:
			s.put(name, variable{})
		}
		if c.Variant.Value == "export" || strings.Contains(options, "x") {
			v := s.get(name)
			v.exported = true
			s.put(name, v)
		}
	}
	for _, a := range c.Args {
		switch {
		case options == "-f" && c.Variant.Value == "export":
			// The outline may lack the names, so all are taken to be meant.
			for name := range r.functions {
				s.vars[exportedFunction(name)] = variable{text: cmdline.Unknown, set: true, exported: true}
			}
			return Success
		case strings.ContainsAny(options, "fFp"): // it asks about functions or variables
			return Unsure
		case a.Name != nil && a.Naked:
			declared(a.Name.Value, nil)
		case a.Name != nil:
			declared(a.Name.Value, func() { r.assign(s, a.Name.Value, a, false) })
		default:
			for _, word := range r.fields(s, a.Value) {
				name, value, assigns := strings.Cut(word, "=")
				switch {
				case strings.HasPrefix(word, "-"):
					options += word
				case assigns:
					declared(name, func() { s.put(name, scalar(value)) })
				default:
					declared(name, nil)
				}
			}
		}
	}
	return Success
}

// exportedFunction returns the variable in which bash passes on a function.
func exportedFunction(name string) string { return "BASH_FUNC_" + name + "%%" }

func (r *runner) commandOf(s *state, argv []string) Command {
	env := map[string]string{"PATH": s.get("PATH").text}
	for name, v := range s.vars {
		if v.exported && v.set && !v.array && !strings.Contains(name, " ") {
			env[name] = v.text
		}
	}
	return Command{Argv: argv, Env: env, OpenEnv: s.open, Dir: s.vars["PWD"].text, Stdin: s.stdin, Captured: r.captured}
}

// program follows a command that is neither a function nor a builtin.
func (r *runner) program(s *state, argv []string) {
	command := r.commandOf(s, argv)
	inherited := s.vars[exportedFunction(argv[0])].set
	mayBeFunction := inherited || (s.extended && !strings.Contains(argv[0], "/"))
	if mayBeFunction && r.system.Find(command).Status != Success {
		r.finish(s, Outcome{Status: Unsure, Stdout: cmdline.Unknown, Lost: "a script calls what may be a function of a file that was not read"})
		return
	}
	r.finish(s, r.system.Run(command))
}

func (r *runner) exec(s *state, args []string) {
	for len(args) > 0 && strings.HasPrefix(args[0], "-") {
		if args[0] == "-a" && len(args) > 1 {
			args = args[1:]
		}
		args = args[1:]
	}
	if len(args) == 0 { // it only redirects
		s.status = Success
		return
	}
	o := r.system.Run(r.commandOf(s, args))
	s.cause = nil
	if args[0] == "" { // as after cmd=$(command -v absent)
		o = Outcome{Status: Failure, Fault: s.fault}
	}
	r.finish(s, o)
	s.lost, s.served = o.Lost, !o.Utility
	r.exit(s)
}

func (r *runner) source(s *state, args []string) paths {
	if len(args) == 0 {
		s.status = Failure
		return paths{s}
	}
	o := r.system.Source(r.commandOf(s, args))
	if o.Status != Success {
		s.open, s.extended = true, true
		if o.Status == Unsure && o.Stdout == cmdline.Unknown {
			s.put("PATH", scalar(s.get("PATH").text+":"+cmdline.Unknown))
		}
		// bash goes on without the file, and other shells do not.
		o.Utility, o.Vital = r.bash, !r.bash
		r.finish(s, o)
		return paths{s}
	}
	return r.enter(&frame{name: "source", file: args[0]}, func() paths {
		if len(args) > 1 {
			r.local(s, "@")
			s.vars["@"] = array(args[1:])
		}
		return r.eval(s, o.Stdout)
	})
}

func (r *runner) eval(s *state, code string) paths {
	s.status = Success
	file := r.parse(code)
	if file != nil && !strings.HasPrefix(strings.TrimSpace(code), cmdline.Unknown) {
		return r.list(paths{s}, file.Stmts)
	}
	s.status, s.open, s.extended, s.lost = Unsure, true, true, "a script evaluates text that is settled at run time"
	return paths{s}
}
