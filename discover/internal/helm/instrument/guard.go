package instrument

import (
	"context"
	"fmt"
	"maps"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"text/template"
	"text/template/parse"
	"time"
)

// Limits on one render. A step is a turn of a loop; calls cost more, as they take longer.
const (
	maxSteps        = 10_000_000
	stepsPerFile    = 1_000
	stepsPerCall    = 5
	stepsPerTpl     = 100
	maxStackFrames  = 6_500 // some 500 nested includes
	maxSequence     = 1_000_000
	maxRenderMemory = 128 << 20 // besides what the templates' own text takes
	maxRenderTime   = time.Minute
)

// LimitError says that a template went beyond a limit.
type LimitError struct{ where, what string }

func (e *LimitError) Error() string { return e.where + ": " + e.what }

// Guard stops a render that recurses or runs away, or is cancelled. Helm's
// engine cannot be interrupted, and recursion through tpl overflows its stack,
// so every template and loop body is made to call the guard first.
type Guard struct {
	tracer  *Tracer // nil in the render that finds the images
	places  []place
	last    place
	texts   map[string]string // instrumented arguments of tpl
	pending string            // the one that is about to be used
	steps   int
	calls   int
	allowed int
	size    int
	alarm   context.Context
	stopped error
}

// place is a line of a file.
type place struct {
	file string
	line int
}

// NewGuard returns the guard of one render. With a tracer, that render has marks.
func NewGuard(t *Tracer) *Guard {
	return &Guard{tracer: t, texts: map[string]string{}, allowed: maxSteps}
}

// Stopped returns why the guard stopped the render, if it did.
func (g *Guard) Stopped() error { return g.stopped }

// Template instruments a file, which Helm knows as name.
func (g *Guard) Template(name, file, text string) string {
	g.allowed, g.size = g.allowed+stepsPerFile, g.size+len(text)
	if g.tracer != nil && g.tracer.skips(name, text) {
		return ""
	}
	if g.tracer == nil && !strings.Contains(text, "{{") {
		return text
	}
	return g.instrument(file, text)
}

// instrument adds the calls to a text. File is empty for an argument of tpl.
func (g *Guard) instrument(file, text string) string {
	s := parseSource(text)
	if s == nil {
		return text
	}
	step := func(list *parse.ListNode, at parse.Pos, cost int) {
		g.places = append(g.places, place{file, s.line(int(at))})
		s.prepend(list, fmt.Sprintf("_step %d %d", len(g.places)-1, cost))
	}
	for _, tree := range s.trees {
		step(tree.Root, tree.Root.Pos, stepsPerCall)
		Walk(tree.Root, func(node parse.Node) {
			switch node := node.(type) {
			case *parse.RangeNode:
				step(node.List, node.Pos, 1)
			case *parse.PipeNode:
				for stage, call := range node.Cmds {
					if function(call) == "tpl" && len(call.Args) > 1 {
						guardTpl(s, call, stage > 0)
					}
				}
			}
		})
		if g.tracer == nil {
			checkTraversals(s, tree.Root)
		}
	}
	if g.tracer != nil {
		g.tracer.instrument(file, s)
	}
	return s.String()
}

// guardTpl passes the text of a call to tpl through the guard. Helm copies all
// templates for each call, so where possible text without actions goes round it:
//
//	tpl TEXT .   becomes   or (_skiptpl TEXT) (tpl _pending .)
func guardTpl(s *source, call *parse.CommandNode, piped bool) {
	operands := s.operands(call)
	if piped || len(operands) != 2 || !isDotOrVariable(call.Args[2]) {
		s.wrap(operands[0], "_tpl")
		return
	}
	s.insert(int(call.Args[0].Position()), "or (_skip")
	s.insert(operands[0][1], ") (tpl _pending")
	s.insert(operands[1][1], ")")
}

func isDotOrVariable(node parse.Node) bool {
	return node.Type() == parse.NodeDot || node.Type() == parse.NodeVariable
}

// Funcs returns the functions that instrumented templates call.
func (g *Guard) Funcs() template.FuncMap {
	funcs := template.FuncMap{}
	if g.tracer != nil {
		funcs = g.tracer.funcs()
	}
	maps.Copy(funcs, template.FuncMap{
		"_step": g.step, "_finite": g.finite, "_tpl": g.tpl, "_skiptpl": g.skipTpl, "_pending": func() string { return g.pending },
	})
	g.bound(funcs)
	return funcs
}

func (g *Guard) stop(format string, args ...any) error {
	if g.stopped == nil {
		where := "a template"
		if g.last.file != "" {
			where = g.last.file + ":" + strconv.Itoa(g.last.line)
		}
		g.stopped = &LimitError{where, fmt.Sprintf(format, args...)}
	}
	return g.stopped
}

func (g *Guard) step(id, cost int) (string, error) {
	if g.places[id].file != "" {
		g.last = g.places[id]
	}
	g.steps += cost
	g.calls++
	switch {
	case g.alarm.Err() != nil:
		if cause, ours := context.Cause(g.alarm).(*LimitError); ours { //nolint:errorlint // it is never wrapped
			return "", g.stop("%s", cause.what)
		}
		g.stopped = g.alarm.Err()
	case g.steps > g.allowed:
		return "", g.stop("the templates loop or call each other for more than the limit of %d steps", g.allowed)
	case g.calls%64 == 0 && runtime.Callers(maxStackFrames, make([]uintptr, 1)) > 0:
		return "", g.stop("the template is recursive: its calls nest deeper than the limit of about 500 levels")
	}
	return "", g.stopped
}

// tpl instruments the text that is about to be given to Helm's tpl.
func (g *Guard) tpl(text string) string {
	if !strings.Contains(text, "{{") {
		return text
	}
	g.steps += stepsPerTpl
	if _, known := g.texts[text]; !known {
		g.texts[text] = g.instrument("", text)
	}
	return g.texts[text]
}

// skipTpl returns what tpl would make of a text without actions, or else "" with the text pending.
func (g *Guard) skipTpl(text string) string {
	g.pending = g.tpl(text)
	if strings.Contains(text, "{{") || strings.TrimSpace(text) == "" {
		return ""
	}
	return strings.ReplaceAll(text, "<no value>", "")
}

// Watch stops the render when ctx ends or it takes too long, and with
// limitMemory, when the heap of the whole process grows by too much. The
// function that it returns ends the watch.
func (g *Guard) Watch(ctx context.Context, limitMemory bool) func() {
	alarm, raise := context.WithCancelCause(ctx)
	g.alarm = alarm
	ceiling, start := liveHeap()+maxRenderMemory+16*uint64(g.size), time.Now() //nolint:gosec // a size is not negative
	go func() {
		ticker := time.NewTicker(5 * time.Millisecond)
		defer ticker.Stop()
		for {
			select {
			case <-alarm.Done():
				return
			case <-ticker.C:
			}
			if limitMemory && liveHeap() > ceiling {
				raise(&LimitError{what: fmt.Sprintf("the templates need more than the limit of %d MiB of memory", maxRenderMemory>>20)})
			} else if time.Since(start) > maxRenderTime {
				raise(&LimitError{what: fmt.Sprintf("the templates run longer than the limit of %.0f seconds", maxRenderTime.Seconds())})
			}
		}
	}()
	return func() { raise(nil) }
}

func liveHeap() uint64 {
	sample := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}
	metrics.Read(sample)
	return sample[0].Value.Uint64()
}
