package helm

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// maxTrials bounds the renders that one search for optional components makes.
	maxTrials = 300
	// fewSwitches is how many a chart may have for each to be tried alone,
	// whether or not there is a sign of images behind it.
	fewSwitches = 24
	// maxRivals is how many switches are turned off, one at a time, to make room for another.
	maxRivals = 4
)

// ErrTooManySwitches says that [Release.Optional] stopped before the end.
var ErrTooManySwitches = fmt.Errorf("--optional stopped at its limit of %d renders, so some components were not rendered", maxTrials)

// Variant is a release with further components switched on. It has only the
// manifests that no earlier one had.
type Variant struct {
	*Release
	// Partial says that required values were left empty, which may spoil images too.
	Partial bool
}

// Optional renders what r's values leave switched off, except what a --set flag
// does, and hands each result to visit. The notes say what would not render.
// If there are too many switches to try, the error is [ErrTooManySwitches].
//
// Components are tried alone, since they may exclude each other, and then as
// many together as will render, since they may need each other.
func (r *Release) Optional(ctx context.Context, visit func(Variant)) (notes []string, err error) {
	s := &search{base: r, visit: visit, known: map[output]bool{}, seen: map[string]bool{}, failed: map[*toggle]error{}, tried: map[*toggle]bool{}}
	for _, out := range r.outputs {
		s.known[out] = true
	}
	if s.flags, err = merge(slices.DeleteFunc(slices.Clone(r.config.Values), func(v Values) bool { return v.file != nil }), nil); err != nil {
		return nil, err
	}
	s.learn(r)
	var together []*toggle
	// A subchart's switches come to light only once it is on.
	for done := 0; done < len(s.toggles) && ctx.Err() == nil; {
		round := s.toggles[done:]
		done = len(s.toggles)
		for _, t := range round {
			if t.component || done <= fewSwitches {
				s.alone(ctx, t)
			}
		}
		together = s.combine(ctx, together, slices.DeleteFunc(slices.Clone(round), func(t *toggle) bool { return s.failed[t] != nil }))
		// What failed for want of another switch may render now.
		for _, t := range round {
			if s.failed[t] != nil && t.component {
				if _, err := s.try(ctx, append(slices.Clip(together), t), false); err == nil {
					delete(s.failed, t)
				}
			}
		}
	}
	s.enableNearImages(ctx)
	notes = append(s.otherOperation(ctx, together), s.conclude(ctx)...)
	if ctx.Err() == nil && s.trials > maxTrials {
		return notes, ErrTooManySwitches
	}
	return notes, ctx.Err()
}

// otherOperation renders an upgrade if the base is an install, and the reverse:
// as it is, and with the switches that are on. It returns a note if it cannot.
func (s *search) otherOperation(ctx context.Context, on []*toggle) (notes []string) {
	if !s.tellsOperations {
		return nil
	}
	config, operation := s.base.config, "an install"
	config.IsUpgrade = !config.IsUpgrade
	if config.IsUpgrade {
		config.revision, operation = 2, "an upgrade"
	}
	for i, toggles := range [][]*toggle{nil, on} {
		if i > 0 && len(toggles) == 0 {
			break
		}
		_, err := s.render(ctx, config, toggles)
		if err != nil {
			lenient := config
			lenient.lenient = true
			_, err = s.render(ctx, lenient, toggles)
		}
		if err != nil {
			return []string{fmt.Sprintf("--optional could not render %s as %s: %v", s.base.chart.name, operation, err)}
		}
	}
	return nil
}

// enableNearImages goes after the images in the values that no render has shown. Templates
// can test a switch in ways that cannot be read off them, so it turns on
// whatever is false beside each such image.
func (s *search) enableNearImages(ctx context.Context) {
	components := map[string]keyPath{}
	namedImages(s.base.values, nil, func(at keyPath, repository string) {
		for out := range s.known {
			if strings.Contains(out.text, repository) {
				return
			}
		}
		if strings.HasSuffix(strings.ToLower(at.last()), "image") {
			at = at[:len(at)-1]
		}
		if len(at) > 0 {
			components[at.String()] = at
		}
	})
	for _, name := range slices.Sorted(maps.Keys(components)) {
		var toggles []*toggle
		mapLeaves(components[name].in(s.base.values), components[name], func(at keyPath, value any) any {
			if value == false && s.base.isOffByDefault(at) && !s.seen[at.String()] && at.in(s.flags) == nil {
				toggles = append(toggles, s.base.toggle(at, true))
			}
			return nil
		})
		if len(toggles) > 0 {
			// A failure leaves the image unrendered, which has a note of its own.
			_, _ = s.try(ctx, append(s.withParents(&toggle{at: components[name]}), toggles...), false)
		}
	}
}

type search struct {
	base    *Release
	visit   func(Variant)
	flags   map[string]any // what --set assigns, which stays as it is
	known   map[output]bool
	toggles []*toggle
	seen    map[string]bool  // the keys of toggles, and the charts that they were sought in
	tried   map[*toggle]bool // alone
	failed  map[*toggle]error
	trials  int
	// tellsOperations says that a template may ask whether it is installed or upgraded.
	tellsOperations bool
}

// learn adds a release's switches to those to try.
func (s *search) learn(r *Release) {
	s.tellsOperations = s.tellsOperations || slices.ContainsFunc([]string{".IsUpgrade", ".IsInstall", ".Revision"}, r.mentions)
	for _, t := range r.switches() {
		if !s.seen[t.String()] && t.at.in(s.flags) == nil {
			s.seen[t.String()] = true
			s.toggles = append(s.toggles, t)
		}
	}
	for _, c := range r.tree.charts() {
		s.seen["chart "+c.ChartFullPath()] = true
	}
}

// try renders with toggles set, and reports whether that gave anything new.
func (s *search) try(ctx context.Context, toggles []*toggle, lenient bool) (bool, error) {
	config := s.base.config
	config.lenient = lenient
	return s.render(ctx, config, toggles)
}

func (s *search) render(ctx context.Context, config Config, toggles []*toggle) (bool, error) {
	s.trials++
	if s.trials > maxTrials || ctx.Err() != nil {
		return false, nil
	}
	config.trial, config.known = true, s.known
	config.Values = append(slices.Clip(config.Values), overlay(toggles))
	r, err := s.base.chart.Render(ctx, config)
	if err != nil {
		return false, err
	}
	if r.incomplete != nil {
		s.visit(Variant{Release: r})
		return false, r.incomplete
	}
	for _, out := range r.outputs {
		s.known[out] = true
	}
	for _, c := range r.tree.charts() {
		if !s.seen["chart "+c.ChartFullPath()] {
			s.learn(r)
		}
	}
	s.visit(Variant{r, config.lenient})
	return len(r.Manifests) > 0, nil
}

// withParents returns t and the switches that it has no effect without.
func (s *search) withParents(t *toggle) []*toggle {
	return slices.DeleteFunc(slices.Clone(s.toggles), func(other *toggle) bool {
		return other != t && !other.governs.leadsTo(t.at)
	})
}

// alone tries one switch, and if that fails or shows nothing, with each rival off.
func (s *search) alone(ctx context.Context, t *toggle) {
	if s.tried[t] {
		return
	}
	s.tried[t] = true
	toggles := s.withParents(t)
	fresh, err := s.try(ctx, toggles, false)
	if err != nil {
		s.failed[t] = err
	}
	if fresh && !t.component {
		return
	}
	for _, rival := range t.rivals[:min(len(t.rivals), maxRivals)] {
		if _, err := s.try(ctx, append(slices.Clip(toggles), rival), false); err == nil && s.failed[t] != nil {
			// It renders, but must stay out of the combinations.
			s.failed[t] = errRival
		}
	}
}

var errRival = errors.New("it excludes a switch that is on")

// combine returns on with as many of the candidates as render together with it.
func (s *search) combine(ctx context.Context, on, candidates []*toggle) []*toggle {
	if len(candidates) == 0 {
		return on
	}
	all := slices.Concat(on, candidates)
	if _, err := s.try(ctx, all, false); err == nil {
		return all
	}
	if len(candidates) == 1 {
		s.alone(ctx, candidates[0])
		return on
	}
	half := len(candidates) / 2
	return s.combine(ctx, s.combine(ctx, on, candidates[:half]), candidates[half:])
}

// conclude gives each switch that failed a last try, without its required values, and writes the notes.
func (s *search) conclude(ctx context.Context) []string {
	var notes, others []string
	told := map[string]bool{}
	for _, t := range s.toggles {
		cause := s.failed[t]
		if cause == nil || errors.Is(cause, errRival) {
			continue
		}
		_, err := s.try(ctx, s.withParents(t), true)
		worthOwnNote := t.component || len(s.toggles) <= fewSwitches
		switch {
		case told[cause.Error()]: // its parent fails
		case err == nil && t.component:
			notes = append(notes, fmt.Sprintf("--optional rendered %s without a value that it requires, so its images may differ: %v", t, cause))
		case err != nil && worthOwnNote:
			notes = append(notes, fmt.Sprintf("--optional could not render %s; give the values that it needs in a profile: %v", t, cause))
		case err != nil:
			others = append(others, t.String())
			continue
		default:
			continue
		}
		told[cause.Error()] = true
	}
	if len(others) > 0 {
		notes = append(notes, fmt.Sprintf("--optional could not render these switches of %s, which show no sign of images: %s.", s.base.chart.name, strings.Join(others, ", ")))
	}
	return notes
}
