package shell

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// variable is a value that can be compared. The zero value is an unset one.
type variable struct {
	// text holds each element of an array with a terminator after it.
	text                 string
	set, array, exported bool
}

const terminator = "\x01"

func scalar(text string) variable {
	if len(text) > maxValue {
		text = cmdline.Unknown
	}
	return variable{text: text, set: true}
}

func array(elements []string) variable {
	v := variable{set: true, array: true}
	if len(elements) > 0 {
		v.text = strings.Join(elements, terminator) + terminator
	}
	if len(v.text) > maxValue {
		v.text = cmdline.Several + terminator
	}
	return v
}

func (v variable) elements() []string {
	switch {
	case !v.set, v.array && v.text == "":
		return nil
	case v.array:
		return strings.Split(strings.TrimSuffix(v.text, terminator), terminator)
	}
	return []string{v.text}
}

// at returns an element as a variable of its own.
func (v variable) at(index int) variable {
	elements := v.elements()
	several := slices.Index(elements, cmdline.Several)
	if index < 0 && several < 0 {
		index += len(elements)
	}
	positionUnknown := index >= several || index < 0
	switch {
	case several >= 0 && positionUnknown:
		return scalar(cmdline.Unknown)
	case index < 0 || index >= len(elements):
		return variable{}
	}
	return scalar(elements[index])
}

// join returns what is known of a variable that is one of two. Arrays keep the
// elements that both begin with.
func (v variable) join(other variable) variable {
	joined := scalar(cmdline.Unknown)
	switch {
	case v.text == other.text && v.set == other.set:
		joined = v
	case v.array || other.array:
		a, b := v.elements(), other.elements()
		same := 0
		for same < min(len(a), len(b)) && a[same] == b[same] && a[same] != cmdline.Several {
			same++
		}
		joined = array(append(a[:same], cmdline.Several))
	case strings.HasPrefix(v.text, other.text) || strings.HasPrefix(other.text, v.text): // as when PATH is added to
		joined = scalar(strings.TrimRight(min(v.text, other.text), cmdline.Unknown) + cmdline.Unknown)
	}
	joined.exported = v.exported || other.exported
	return joined
}

// flow is where a path goes next.
type flow uint8

const (
	running flow = iota
	breaking
	continuing
	returning
	exited
)

// control is the part of a state that is never joined with another.
type control struct {
	flow flow
	// loops is how many a break or continue has yet to leave.
	loops  int
	status Status
	// cause is the fault that the script is dealing with.
	cause error
	// missed is the fault of the latest program, if the script has gone on regardless.
	missed error
	// vital says that the path has ended at a [Outcome.Vital] fault.
	vital bool
}

// settings is the part of a state that is joined field by field.
type settings struct {
	stdin, stdout      string
	errExit, allExport bool
	// open says that variables may be set that are not in view, and extended
	// that code was read that is not, which may have defined functions.
	open, extended bool
	// lost is why the latest program is not known, if so.
	lost string
	// served says that a program has run that is more than a utility.
	served bool
	// survived is the first missed fault after which another program has run.
	survived error
}

// state is one path through a script.
type state struct {
	control
	settings
	// vars also holds the arguments as the array "@", and the working folder as PWD.
	vars map[string]variable
	// fault is the latest one, and faultAt and endedAt are counts of statements.
	fault            error
	faultAt, endedAt int
}

// shellVariables are set by the shell or the runtime, to values that are not known.
var shellVariables = strings.Fields(`$ ! - _ RANDOM SRANDOM SECONDS LINENO PPID BASHPID HOME HOSTNAME OLDPWD OPTARG OPTIND SHLVL SHELL
	TERM PIPESTATUS BASH_REMATCH BASH_LINENO BASH_VERSINFO SHELLOPTS BASHOPTS EPOCHSECONDS EPOCHREALTIME GROUPS UID EUID HOSTTYPE MACHTYPE REPLY`)

func newState(script Script) *state {
	s := &state{vars: map[string]variable{}, settings: settings{stdin: script.Stdin, errExit: script.ErrExit, open: script.OpenEnv}}
	for _, name := range shellVariables {
		s.vars[name] = scalar(cmdline.Unknown)
	}
	for name, value := range script.Env {
		s.vars[name] = variable{text: value, set: true, exported: true}
	}
	s.vars["@"], s.vars["PWD"], s.vars["IFS"] = array(script.Argv[1:]), scalar(script.Dir), scalar(" \t\n")
	if script.Bash {
		s.vars["BASH_VERSION"], s.vars["BASH"], s.vars["OSTYPE"] = scalar(cmdline.Unknown+"-release"), scalar("/bin/bash"), scalar("linux-"+cmdline.Unknown)
	}
	return s
}

func (s *state) clone() *state {
	c := *s
	c.vars = maps.Clone(s.vars)
	return &c
}

// fork returns the state that a subshell begins in.
func (s *state) fork() *state {
	c := s.clone()
	c.missed, c.served = nil, false
	return c
}

func (s *state) get(name string) variable {
	if v, ok := s.vars[name]; ok {
		return v
	}
	// Kubernetes adds variables for each service.
	ofService := strings.HasPrefix(name, "KUBERNETES_") || strings.Contains(name, "_SERVICE_")
	if s.open || ofService || name == UnknownVariable || !cmdline.Known(name) {
		return scalar(cmdline.Unknown)
	}
	return variable{}
}

// put assigns a variable, which stays exported if it was.
func (s *state) put(name string, v variable) {
	if !cmdline.Known(name) {
		s.open = true
		return
	}
	v.exported = v.exported || s.vars[name].exported
	s.vars[name] = v
}

func (s *state) args() []string { return s.vars["@"].elements() }

// absolute returns a path as seen from the root.
func (s *state) absolute(name string) string {
	if strings.HasPrefix(name, "/") || strings.HasPrefix(name, cmdline.Unknown) {
		return name
	}
	return strings.TrimSuffix(s.vars["PWD"].text, "/") + "/" + name
}

func (s *state) print(text string) { s.stdout = scalar(s.stdout + text).text }

func (s *state) equal(other *state) bool {
	return s.control == other.control && s.settings == other.settings && maps.Equal(s.vars, other.vars)
}

// absorb makes s stand for both itself and another state.
func (s *state) absorb(other *state) {
	for name := range other.vars {
		if _, ok := s.vars[name]; !ok {
			s.vars[name] = s.get(name)
		}
	}
	for name, v := range s.vars {
		if theirs := other.get(name); theirs != v {
			s.vars[name] = v.join(theirs)
		}
	}
	s.stdin, s.stdout = either(s.stdin, other.stdin), either(s.stdout, other.stdout)
	s.errExit, s.lost = s.errExit && other.errExit, cmp.Or(s.lost, other.lost)
	s.open, s.extended = s.open || other.open, s.extended || other.extended
	s.served, s.survived = s.served || other.served, shared(s.survived, other.survived)
}

// shared returns the fault that two paths both have, if any.
func shared(a, b error) error {
	if errors.Is(a, b) {
		return a
	}
	return nil
}

func either(a, b string) string {
	if a == b {
		return a
	}
	return cmdline.Unknown
}

// paths are the states that have reached a point of the script.
type paths []*state

// split returns the paths that keep accepts, and the others.
func (p paths) split(keep func(*state) bool) (kept, others paths) {
	for _, s := range p {
		if keep(s) {
			kept = append(kept, s)
		} else {
			others = append(others, s)
		}
	}
	return kept, others
}

func isRunning(s *state) bool { return s.flow == running }

// branch sorts paths by their status. One that is unsure goes both ways.
func (p paths) branch() (succeeded, failed, stopped paths) {
	for _, s := range p {
		switch {
		case s.flow != running:
			stopped = append(stopped, s)
		case s.status == Unsure:
			other := s.clone()
			s.status, other.status = Success, Failure
			succeeded, failed = append(succeeded, s), append(failed, other)
		case s.status == Success:
			succeeded = append(succeeded, s)
		default:
			failed = append(failed, s)
		}
	}
	return succeeded, failed, stopped
}

// merged drops repeats. Beyond maxPaths it joins the paths that have the same
// arguments, which most often hold the program, and if need be the others too.
func (p paths) merged() paths {
	p = p.joined((*state).equal)
	if len(p) > maxPaths {
		p = p.joined(func(a, b *state) bool { return sameControl(a, b) && a.vars["@"] == b.vars["@"] })
	}
	if len(p) > 2*maxPaths {
		p = p.joined(sameControl)
	}
	return p
}

func sameControl(a, b *state) bool { return a.control == b.control }

func (p paths) joined(alike func(a, b *state) bool) paths {
	if len(p) < 2 {
		return p
	}
	var out paths
	for _, s := range p {
		i := slices.IndexFunc(out, func(kept *state) bool { return alike(kept, s) })
		if i < 0 {
			out = append(out, s)
			continue
		}
		out[i].absorb(s)
		out[i].endedAt = max(out[i].endedAt, s.endedAt)
	}
	return out
}

func (p paths) clone() paths {
	out := make(paths, len(p))
	for i, s := range p {
		out[i] = s.clone()
	}
	return out
}

// outcomes describes the paths at the end of a process, in the order that they ended.
func outcomes(p paths) []Outcome {
	going, ended := p.split(func(s *state) bool { return s.flow != exited && s.missed == nil })
	slices.SortStableFunc(ended, func(a, b *state) int { return cmp.Compare(a.endedAt, b.endedAt) })
	var list []Outcome
	for _, s := range append(ended, going...) {
		o := Outcome{Status: s.status, Stdout: s.stdout, Lost: s.lost, Utility: !s.served, Vital: s.vital, Survived: s.survived}
		if s.status == CannotRun {
			o.Fault = s.fault
		}
		if s.status.Failed() && s.cause != nil {
			o.Fault = s.cause
		}
		if o.Fault == nil && s.missed != nil {
			o.Fault, o.Missed = s.missed, true
			if !s.status.Failed() {
				o.Status = CannotRun
			}
		}
		list = append(list, o)
	}
	return list
}

// Join returns what is sure of a process that ends in one of several ways. It
// has a fault only if no path gets through.
func Join(ways []Outcome) Outcome {
	through := slices.DeleteFunc(slices.Clone(ways), func(o Outcome) bool { return o.Status.Failed() })
	if len(through) == 0 {
		joined := Outcome{Status: Failure, Stdout: cmdline.Unknown}
		for _, o := range ways {
			if o.Fault != nil || joined.Fault == nil {
				joined = o
			}
		}
		return joined
	}
	joined := Outcome{Status: through[0].Status, Stdout: through[0].Stdout, Utility: true, Survived: through[0].Survived}
	for _, o := range ways {
		joined.Stdout = either(joined.Stdout, o.Stdout)
		if o.Status != Success {
			joined.Status = Unsure
		}
	}
	for _, o := range through {
		joined.Lost, joined.Utility = cmp.Or(joined.Lost, o.Lost), joined.Utility && o.Utility
		joined.Survived = shared(joined.Survived, o.Survived)
	}
	return joined
}
