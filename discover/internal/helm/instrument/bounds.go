package instrument

import (
	"strings"
	"text/template"

	"github.com/Masterminds/sprig/v3"
)

// bound limits the functions that can fill the memory in a single call.
func (g *Guard) bound(funcs template.FuncMap) {
	library := sprig.TxtFuncMap()
	g.boundMerges(funcs, library)
	within := func(name string, size, limit float64) {
		if size > limit {
			panic(g.stop("%s makes more than the limit of %.0f elements", name, limit)) // text/template recovers it
		}
	}
	span := func(from, to, by int) float64 {
		return max(float64(to)-float64(from), float64(from)-float64(to)) / max(float64(by), -float64(by), 1)
	}
	if until, ok := library["until"].(func(int) []int); ok {
		funcs["until"] = func(n int) []int { within("until", span(0, n, 1), maxSequence); return until(n) }
	}
	if until, ok := library["untilStep"].(func(int, int, int) []int); ok {
		funcs["untilStep"] = func(from, to, by int) []int {
			within("untilStep", span(from, to, by), maxSequence)
			return until(from, to, by)
		}
	}
	if seq, ok := library["seq"].(func(...int) string); ok {
		funcs["seq"] = func(n ...int) string {
			switch len(n) {
			case 1:
				within("seq", span(1, n[0], 1), maxSequence)
			case 2:
				within("seq", span(n[0], n[1], 1), maxSequence)
			case 3:
				within("seq", span(n[0], n[2], n[1]), maxSequence)
			}
			return seq(n...)
		}
	}
	funcs["repeat"] = func(n int, text string) string {
		within("repeat", float64(n)*float64(len(text)), maxRenderMemory/2)
		return strings.Repeat(text, n)
	}
	for _, name := range []string{"indent", "nindent"} {
		if indent, ok := library[name].(func(int, string) string); ok {
			funcs[name] = func(n int, text string) string {
				within(name, float64(n)*float64(1+strings.Count(text, "\n")), maxRenderMemory/2)
				return indent(n, text)
			}
		}
	}
	for _, name := range []string{"randAlpha", "randAlphaNum", "randAscii", "randNumeric"} {
		if random, ok := library[name].(func(int) string); ok {
			funcs[name] = func(n int) string { within(name, float64(n), maxSequence); return random(n) }
		}
	}
}
