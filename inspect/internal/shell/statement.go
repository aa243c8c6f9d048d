package shell

import (
	"cmp"
	"slices"

	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// list follows statements in turn. Like the other methods that take paths, it
// may change their states, and returns all that come out, running or not.
func (r *runner) list(p paths, stmts []*syntax.Stmt) paths {
	var stopped paths
	began := r.steps
	for i, stmt := range stmts {
		if len(p) == 0 {
			break
		}
		for _, s := range p {
			// The script has gone on from a fault, so a later exit is not due to it.
			if s.cause != nil && s.faultAt > began && !readsStatus(stmt) {
				s.cause = nil
			}
		}
		tested := i+1 < len(stmts) && isCall(stmt) && readsStatus(stmts[i+1])
		with(&r.tolerant, r.tolerant || tested, func() { p = r.statement(p, stmt) })
		var others paths
		p, others = p.merged().split(isRunning)
		stopped = append(stopped, others...)
	}
	return append(stopped, p...)
}

func isCall(stmt *syntax.Stmt) bool {
	_, ok := stmt.Cmd.(*syntax.CallExpr)
	return ok
}

// readsStatus reports whether a statement begins by looking at $?.
func readsStatus(stmt *syntax.Stmt) (reads bool) {
	var start syntax.Node = stmt
	switch c := stmt.Cmd.(type) {
	case *syntax.IfClause:
		if len(c.Cond) > 0 {
			start = c.Cond[0]
		}
	case *syntax.CaseClause:
		start = c.Word
	case *syntax.FuncDecl, *syntax.WhileClause, *syntax.ForClause:
		return false
	}
	syntax.Walk(start, func(n syntax.Node) bool {
		p, ok := n.(*syntax.ParamExp)
		if ok && p.Param != nil && p.Param.Value == "?" {
			reads = true
		}
		return !reads
	})
	return reads
}

func (r *runner) exit(s *state) {
	s.flow = exited
	if s.missed == nil {
		s.endedAt = r.steps
	}
	clear(s.vars)
}

func (r *runner) statement(p paths, stmt *syntax.Stmt) paths {
	r.steps += len(p)
	for _, s := range p { // a statement may copy them all
		r.spend(len(s.vars) / 2)
	}
	r.depth++
	defer func() { r.depth-- }()
	if r.depth > maxDepth {
		r.steps += maxStatements
	}
	if r.Exhausted() {
		for _, s := range p {
			s.status, s.lost = Unsure, "its scripts are too long or too deeply nested to be followed"
			r.exit(s)
		}
		return p
	}
	if len(p) == 0 {
		return nil
	}
	with(&r.guarded, r.guarded || stmt.Negated, func() {
		if stmt.Background {
			with(&r.background, true, func() { p = r.subshell(p, func(p paths) paths { return r.redirected(p, stmt) }) })
		} else {
			p = r.redirected(p, stmt)
		}
	})
	for _, s := range p {
		switch {
		case s.flow != running:
		case stmt.Negated:
			s.status = s.status.not()
		case stmt.Background:
			s.status = Success
		case !s.errExit || r.guarded || !tripsErrExit(stmt.Cmd):
		case s.status.Failed():
			r.exit(s)
		default: // the path on which it fails ends here, for no fault of the image
			s.status = Success
		}
	}
	return p
}

// tripsErrExit reports whether set -e looks at the status of a command.
func tripsErrExit(cmd syntax.Command) bool {
	switch c := cmd.(type) {
	case *syntax.CallExpr, *syntax.Subshell, *syntax.TestClause:
		return true
	case *syntax.BinaryCmd:
		return c.Op != syntax.AndStmt && c.Op != syntax.OrStmt
	}
	return false
}

// redirected follows a statement's command under its redirections.
func (r *runner) redirected(p paths, stmt *syntax.Stmt) paths {
	if len(stmt.Redirs) == 0 {
		return r.command(p, stmt.Cmd)
	}
	captured, silenced, reads, stdin := r.captured, false, false, p[0].stdin
	for _, s := range p {
		stdin = either(stdin, s.stdin)
	}
	for _, redirect := range stmt.Redirs {
		descriptor := ""
		if redirect.N != nil {
			descriptor = redirect.N.Value
		}
		for _, s := range p {
			switch redirect.Op {
			case syntax.WordHdoc:
				s.stdin, reads = r.text(s, redirect.Word)+"\n", true
			case syntax.RdrIn, syntax.DplIn, syntax.Hdoc, syntax.DashHdoc:
				s.stdin, reads = cmdline.Unknown, true
			default:
				target := r.text(s, redirect.Word)
				if redirect.Op != syntax.DplOut {
					r.system.Write(s.absolute(target))
				}
				captured = captured && descriptor != "" && descriptor != "1"
				silenced = silenced || target == "/dev/null"
			}
		}
	}
	silencedCall := silenced && isCall(stmt) && !stmt.Background
	with(&r.captured, captured, func() {
		with(&r.tolerant, r.tolerant || silencedCall, func() { p = r.command(p, stmt.Cmd) })
	})
	if reads {
		for _, s := range p {
			s.stdin = stdin
		}
	}
	return p
}

func (r *runner) command(p paths, cmd syntax.Command) paths {
	switch c := cmd.(type) {
	case *syntax.CallExpr:
		return r.call(p, c)
	case *syntax.Block:
		return r.list(p, c.Stmts)
	case *syntax.Subshell:
		return r.subshell(p, func(p paths) paths { return r.list(p, c.Stmts) })
	case *syntax.BinaryCmd:
		return r.binary(p, c)
	case *syntax.IfClause:
		return r.ifClause(p, c)
	case *syntax.CaseClause:
		return r.caseClause(p, c)
	case *syntax.WhileClause:
		return r.whileClause(p, c)
	case *syntax.ForClause:
		return r.forClause(p, c)
	case *syntax.TimeClause:
		if c.Stmt != nil {
			return r.statement(p, c.Stmt)
		}
	case *syntax.FuncDecl:
		if c.Name != nil {
			r.functions[c.Name.Value] = function{c.Body, r.frame().file}
		}
	}
	for _, s := range p {
		s.status = r.simple(s, cmd)
	}
	return p
}

// simple follows a command that does not branch.
func (r *runner) simple(s *state, cmd syntax.Command) Status {
	switch c := cmd.(type) {
	case *syntax.DeclClause:
		return r.declare(s, c)
	case *syntax.TestClause:
		return r.testClause(s, c.X)
	case *syntax.ArithmCmd:
		return compare(r.arithmetic(s, c.X), "-ne", "0")
	case *syntax.LetClause:
		for _, x := range c.Exprs {
			r.arithmetic(s, x)
		}
		return Unsure
	}
	return Success
}

// subshell follows work in a process of its own.
func (r *runner) subshell(p paths, work func(paths) paths) paths {
	for _, s := range p {
		r.finish(s, Join(outcomes(work(paths{s.fork()}))))
	}
	return p
}

// capture returns the outcome of work in a process whose output is read.
func (r *runner) capture(s *state, work func(paths) paths) (o Outcome) {
	child := s.fork()
	child.stdout = ""
	with(&r.captured, true, func() { o = Join(outcomes(work(paths{child}))) })
	return o
}

// finish takes in the outcome of another process. Unless it is a utility or the
// script expects the failure, a program that cannot run is the fault of the path
// until another runs in the foreground.
func (r *runner) finish(s *state, o Outcome) {
	s.status = o.Status
	if r.captured {
		s.print(o.Stdout)
	}
	if o.Lost != "" || !o.Utility {
		s.lost = o.Lost
	}
	s.served = s.served || !o.Utility
	r.blame(s, o)
	if o.Missed {
		s.status, s.cause = Unsure, nil
	}
	doesWork := o.Vital || !o.Utility
	switch {
	case o.Fault == nil && doesWork && !r.background:
		s.survived, s.missed = cmp.Or(s.survived, s.missed, o.Survived), nil
	case o.Fault == nil, o.Utility, r.guarded, r.tolerant:
	case o.Vital:
		s.missed, s.vital = nil, true
		r.exit(s)
	default:
		s.missed, s.endedAt = o.Fault, r.steps
	}
}

// blame notes the fault of an outcome as the cause of what follows.
func (r *runner) blame(s *state, o Outcome) Status {
	if o.Fault != nil {
		s.cause, s.fault, s.faultAt = o.Fault, o.Fault, r.steps
	}
	return o.Status
}

// condition follows statements whose failure the script deals with.
func (r *runner) condition(p paths, stmts ...*syntax.Stmt) (succeeded, failed, stopped paths) {
	with(&r.guarded, true, func() { p = r.list(p, stmts) })
	return p.branch()
}

func (r *runner) binary(p paths, c *syntax.BinaryCmd) paths {
	if c.Op == syntax.AndStmt || c.Op == syntax.OrStmt {
		going, done, stopped := r.condition(p, c.X)
		if c.Op == syntax.OrStmt {
			going, done = done, going
		}
		return slices.Concat(stopped, done, r.statement(going, c.Y))
	}
	for _, s := range p {
		left := r.capture(s, func(p paths) paths { return r.statement(p, c.X) })
		right := s.fork()
		right.stdin, right.stdout = left.Stdout, ""
		o := Join(outcomes(r.statement(paths{right}, c.Y)))
		switch {
		case left.Fault != nil && !left.Utility:
			o = left
		case left.Status != Success && o.Status == Success:
			o.Status = Unsure // it depends on pipefail
		}
		if o.Lost == "" {
			o.Lost = left.Lost
		}
		r.finish(s, o)
	}
	return p
}

func (r *runner) ifClause(p paths, c *syntax.IfClause) paths {
	if len(c.Cond) == 0 {
		return r.list(p, c.Then)
	}
	succeeded, failed, stopped := r.condition(p, c.Cond...)
	out := slices.Concat(stopped, r.list(succeeded, c.Then))
	if c.Else != nil {
		return append(out, r.ifClause(failed, c.Else)...)
	}
	return append(out, failed.succeed()...)
}

func (p paths) succeed() paths {
	for _, s := range p {
		s.status = Success
	}
	return p
}

func (r *runner) caseClause(p paths, c *syntax.CaseClause) paths {
	// The word is expanded once, and kept where no script can name it.
	const subject = "case word"
	for _, s := range p {
		s.vars[subject] = scalar(r.text(s, c.Word))
	}
	var out, falling paths
	for _, item := range c.Items {
		for _, s := range p {
			s.status = Failure
			for _, pattern := range item.Patterns {
				s.status = s.status.or(r.match(s.vars[subject].text, r.pattern(s, pattern)))
			}
		}
		var matched paths
		matched, p, _ = p.branch()
		for _, s := range matched {
			delete(s.vars, subject)
		}
		ended := r.list(append(matched, falling...), item.Stmts)
		falling = nil
		switch item.Op {
		case syntax.Fallthrough:
			falling, ended = ended.split(isRunning)
		case syntax.Resume, syntax.ResumeKorn:
			var resumed paths
			resumed, ended = ended.split(isRunning)
			for _, s := range resumed {
				s.vars[subject] = scalar(r.text(s, c.Word))
			}
			p = append(p, resumed...)
		}
		out = append(out, ended...).merged()
	}
	for _, s := range p {
		delete(s.vars, subject)
	}
	return slices.Concat(out, falling, p.succeed())
}
