package shell

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

var comparisons = strings.Fields("= == != < > -eq -ne -lt -le -gt -ge -nt -ot -ef")

// test follows the builtin of that name.
func (r *runner) test(s *state, args []string) Status {
	switch {
	case len(args) == 0:
		return Failure
	case len(args) == 1:
		return isEmpty(args[0]).not()
	case len(args) == 3 && slices.Contains(comparisons, args[1]):
		return compare(args[0], args[1], args[2])
	case len(args) == 2 && args[0] != "!":
		return r.unary(s, args[0], args[1])
	case len(args) > maxDepth:
		return Unsure
	}
	if i := operatorIn(args, "-o"); i > 0 {
		return r.test(s, args[:i]).or(r.test(s, args[i+1:]))
	}
	if i := operatorIn(args, "-a"); i > 0 {
		return r.test(s, args[:i]).and(r.test(s, args[i+1:]))
	}
	switch {
	case args[0] == "!":
		return r.test(s, args[1:]).not()
	case args[0] == "(" && args[len(args)-1] == ")":
		return r.test(s, args[1:len(args)-1])
	}
	return Unsure
}

// operatorIn returns where an operator stands outside all brackets, or -1.
func operatorIn(args []string, operator string) int {
	open := 0
	for i, arg := range args[:len(args)-1] {
		switch {
		case i > 0 && slices.Contains(comparisons, args[i-1]):
		case arg == "(":
			open++
		case arg == ")":
			open--
		case arg == operator && open == 0 && i > 0:
			return i
		}
	}
	return -1
}

// testClause follows what stands between [[ and ]].
func (r *runner) testClause(s *state, expr syntax.TestExpr) Status {
	word := func(expr syntax.TestExpr) *syntax.Word { w, _ := expr.(*syntax.Word); return w }
	switch x := expr.(type) {
	case *syntax.Word:
		return isEmpty(r.text(s, x)).not()
	case *syntax.ParenTest:
		return r.testClause(s, x.X)
	case *syntax.UnaryTest:
		if x.Op == syntax.TsNot {
			return r.testClause(s, x.X).not()
		}
		return r.unary(s, x.Op.String(), r.text(s, word(x.X)))
	case *syntax.BinaryTest:
		switch x.Op {
		case syntax.AndTest:
			return r.testClause(s, x.X).and(r.testClause(s, x.Y))
		case syntax.OrTest:
			return r.testClause(s, x.X).or(r.testClause(s, x.Y))
		case syntax.TsMatch, syntax.TsMatchShort:
			return r.match(r.text(s, word(x.X)), r.pattern(s, word(x.Y)))
		case syntax.TsNoMatch:
			return r.match(r.text(s, word(x.X)), r.pattern(s, word(x.Y))).not()
		case syntax.TsReMatch:
			return r.matchRegexp(r.text(s, word(x.X)), r.escaped(s, word(x.Y), regexp.QuoteMeta))
		}
		return compare(r.text(s, word(x.X)), x.Op.String(), r.text(s, word(x.Y)))
	}
	return Unsure
}

func (r *runner) unary(s *state, operator, operand string) Status {
	switch {
	case operator == "-z":
		return isEmpty(operand)
	case operator == "-n":
		return isEmpty(operand).not()
	case operator == "-v":
		return isSet(s.get(operand))
	case len(operator) != 2 || operator[0] != '-' || operator == "-t" || operator == "-o":
		return Unsure
	case operand == "":
		return Failure
	}
	return r.blame(s, r.system.Test(operator, s.absolute(operand)))
}

func isEmpty(text string) Status {
	if text != "" && strings.Trim(text, cmdline.Unknown) == "" {
		return Unsure
	}
	return StatusOf(text == "")
}

func isSet(v variable) Status {
	if isEmpty(v.text) == Unsure {
		return Unsure
	}
	return StatusOf(v.set)
}

func compare(a, operator, b string) Status {
	switch operator {
	case "=", "==":
		if cmdline.Known(a + b) {
			return StatusOf(a == b)
		}
		return mayBeSame(a, b)
	case "!=":
		return compare(a, "=", b).not()
	}
	x, errX := strconv.Atoi(a)
	y, errY := strconv.Atoi(b)
	holdsFor, ok := map[string][]int{"-eq": {0}, "-ne": {-1, 1}, "-lt": {-1}, "-le": {-1, 0}, "-gt": {1}, "-ge": {0, 1}}[operator]
	if !ok || errX != nil || errY != nil {
		return Unsure
	}
	return StatusOf(slices.Contains(holdsFor, cmp.Compare(x, y)))
}

// mayBeSame fails for texts, known in part, that begin or end differently.
func mayBeSame(a, b string) Status {
	x, y := strings.Split(a, cmdline.Unknown), strings.Split(b, cmdline.Unknown)
	if len(x) == 1 {
		x, y = y, x
	}
	begin, end := strings.HasPrefix(y[0], x[0]), strings.HasSuffix(y[len(y)-1], x[len(x)-1])
	if len(y) > 1 {
		begin, end = begin || strings.HasPrefix(x[0], y[0]), end || strings.HasSuffix(x[len(x)-1], y[len(y)-1])
	}
	if begin && end {
		return Unsure
	}
	return Failure
}

// match tests text against a pattern of the shell.
func (r *runner) match(text, glob string) Status {
	expr, err := pattern.Regexp(glob, pattern.EntireString|pattern.ExtendedOperators)
	if err != nil {
		return Unsure
	}
	if cmdline.Known(text + glob) {
		return r.matchRegexp(text, expr)
	}
	if strings.ContainsAny(glob, "?[(") {
		return Unsure
	}
	// Only a star can match what is not known, and it does whatever that is.
	if re := r.compile(expr); re != nil && cmdline.Known(glob) && re.MatchString(text) {
		return Success
	}
	return mayBeSame(text, strings.NewReplacer("*", cmdline.Unknown, `\`, "").Replace(glob))
}

func (r *runner) matchRegexp(text, expr string) Status {
	re := r.compile(expr)
	if re == nil || !cmdline.Known(text+expr) {
		return Unsure
	}
	return StatusOf(re.MatchString(text))
}

// compile returns nil for an expression that Go does not have.
func (in *Interpreter) compile(expr string) *regexp.Regexp {
	re, ok := in.patterns[expr]
	if !ok {
		if in.patterns == nil {
			in.patterns = map[string]*regexp.Regexp{}
		}
		in.spend(16 * len(expr))
		re, _ = regexp.Compile(expr)
		in.patterns[expr] = re
	}
	return re
}
