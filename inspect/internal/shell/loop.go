package shell

import (
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// round follows the body of a loop once, and returns the paths that go round
// again and those that leave.
func (r *runner) round(p paths, body []*syntax.Stmt) (again, left paths) {
	for _, s := range r.list(p, body) {
		was := s.flow
		if was == breaking || was == continuing {
			s.loops--
			if s.loops == 0 {
				s.flow = running
			}
		}
		if s.flow == running && was != breaking {
			again = append(again, s)
		} else {
			left = append(left, s)
		}
	}
	return again, left
}

func (r *runner) whileClause(p paths, c *syntax.WhileClause) paths {
	return r.loop(p, c.Do, func(p paths) (enter, leave paths) {
		enter, leave, stopped := r.condition(p, c.Cond...)
		if c.Until {
			enter, leave = leave, enter
		}
		return enter, append(leave.succeed(), stopped...)
	})
}

// loop follows a body until the states stop changing. To bring that about, it
// joins each round's with the last once a path has left, or after many rounds.
func (r *runner) loop(p paths, body []*syntax.Stmt, test func(paths) (enter, leave paths)) paths {
	const fewRounds, manyRounds = 2, 200
	var out paths
	for round := 0; len(p) > 0; round++ {
		before := p.clone()
		enter, leave := test(p)
		again, left := r.round(enter, body)
		out, p = slices.Concat(out, leave, left).merged(), again.merged()
		someLeft := round >= fewRounds && len(out) > 0
		if someLeft || round >= manyRounds {
			p = append(p, before.clone()...).joined(sameControl)
		}
		isNew := func(s *state) bool { return !slices.ContainsFunc(before, s.equal) }
		if !slices.ContainsFunc(p, isNew) || round > 2*manyRounds {
			break
		}
	}
	if slices.ContainsFunc(out, isRunning) {
		return out
	}
	// These never leave. They serve, unless they wait for what cannot run.
	for _, s := range p {
		s.status = StatusOf(s.cause == nil)
		r.exit(s)
	}
	return append(out, p...)
}

func (r *runner) forClause(p paths, c *syntax.ForClause) paths {
	// repeat follows the body any number of times.
	repeat := func(p paths) paths {
		return r.loop(p, c.Do, func(p paths) (enter, leave paths) { return p, p.clone() })
	}
	iter, ok := c.Loop.(*syntax.WordIter)
	if !ok {
		for _, s := range p {
			s.forget(c.Loop)
		}
		return repeat(p)
	}
	// Paths go through the loop together if they have the same items.
	var lists []variable
	groups := map[variable]paths{}
	for _, s := range p {
		items := s.vars["@"]
		if iter.InPos.IsValid() {
			items = array(r.fields(s, iter.Items...))
		}
		if groups[items] == nil {
			lists = append(lists, items)
		}
		groups[items] = append(groups[items], s)
	}
	var out paths
	for _, items := range lists {
		going := groups[items].succeed()
		for _, item := range items.elements() {
			for _, s := range going {
				s.put(iter.Name.Value, scalar(strings.ReplaceAll(item, cmdline.Several, cmdline.Unknown)))
			}
			var left paths
			if strings.Contains(item, cmdline.Several) {
				going, left = repeat(going).split(isRunning)
			} else {
				going, left = r.round(going, c.Do)
			}
			out, going = append(out, left...).merged(), going.merged()
		}
		out = append(out, going...)
	}
	return out
}
