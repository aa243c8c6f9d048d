package shell

import (
	"slices"
	"strconv"
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// lookup returns a variable, or one of the parameters that the shell keeps itself.
func (r *runner) lookup(s *state, name string) variable {
	if n, err := strconv.Atoi(name); err == nil && n > 0 {
		return s.vars["@"].at(n - 1)
	}
	switch name {
	case "0":
		return scalar(r.name)
	case "*":
		return s.vars["@"]
	case "#":
		return scalar(count(s.args()))
	case "?":
		if s.status == Unsure {
			return scalar(cmdline.Unknown)
		}
		return scalar(strconv.Itoa(int(s.status)))
	case "FUNCNAME", "BASH_SOURCE":
		var list []string
		for _, f := range slices.Backward(r.frames) {
			list = append(list, map[string]string{"FUNCNAME": f.name, "BASH_SOURCE": f.file}[name])
		}
		return array(list)
	}
	return s.get(name)
}

func count(elements []string) string {
	if slices.Contains(elements, cmdline.Several) {
		return cmdline.Unknown
	}
	return strconv.Itoa(len(elements))
}

// key returns the text of an array's subscript.
func (r *runner) key(s *state, index syntax.ArithmExpr) string {
	if word, ok := index.(*syntax.Word); ok {
		return r.text(s, word)
	}
	return r.arithmetic(s, index)
}

// subject returns what an expansion acts on: an array if it names a whole one,
// and otherwise a scalar. joined says that the elements make one word.
func (r *runner) subject(s *state, p *syntax.ParamExp) (v variable, joined bool) {
	name, key := p.Param.Value, ""
	if p.Index != nil {
		key = r.key(s, p.Index)
	}
	if p.Excl {
		if p.Names != 0 || key == "@" || key == "*" {
			return array([]string{cmdline.Several}), false
		}
		name, key, _ = strings.Cut(strings.TrimSuffix(r.lookup(s, name).at(0).text, "]"), "[")
	}
	v = r.lookup(s, name)
	if element, ok := s.vars[name+"["+key+"]"]; ok {
		return element, false
	}
	switch {
	case key == "" && name != "@" && name != "*":
		return v.at(0), false
	case key != "" && key != "@" && key != "*":
		if index, err := strconv.Atoi(key); err == nil {
			return v.at(index), false
		}
		return scalar(cmdline.Unknown), false
	case !v.array && isEmpty(v.text) == Unsure:
		return array([]string{cmdline.Several}), false
	}
	return array(v.elements()), key == "*" || name == "*"
}

func (r *runner) parameter(s *state, p *syntax.ParamExp, quoted bool) []piece {
	one := func(text string) []piece { return []piece{{text: text, quoted: quoted, expanded: true}} }
	if p.Param == nil {
		return one(cmdline.Unknown)
	}
	v, joined := r.subject(s, p)
	values := v.elements()
	if !v.array {
		values = []string{v.text}
	}
	switch {
	case p.Length && v.array:
		return one(count(values))
	case p.Slice != nil && v.array:
		values = r.slice(s, p, values)
	case p.Exp != nil && p.Exp.Op >= syntax.AlternateUnset && p.Exp.Op <= syntax.AssignUnsetOrNull:
		if out, replaced := r.fallback(s, p, v, quoted); replaced {
			return out
		}
	case p.Length || p.Slice != nil || p.Repl != nil || p.Exp != nil:
		for i, value := range values {
			values[i] = r.edit(s, p, value)
		}
	}
	if joined && quoted {
		return one(strings.Join(values, " "))
	}
	out := make([]piece, len(values))
	for i, value := range values {
		out[i] = piece{text: value, quoted: quoted, expanded: true, next: i > 0}
	}
	return out
}

// fallback follows ${a:-b} and its like, and reports whether the result is
// other than the variable's value.
func (r *runner) fallback(s *state, p *syntax.ParamExp, v variable, quoted bool) (out []piece, replaced bool) {
	operator := p.Exp.Op.String()
	lacking := isEmpty(strings.Join(v.elements(), ""))
	if operator[0] != ':' && !v.array {
		lacking = isSet(v).not()
	}
	// A variable that is not in view is taken to leave a default path as it is.
	_, seen := s.vars[p.Param.Value]
	if !seen && !p.Excl && syntax.ValidName(p.Param.Value) && strings.ContainsAny(operator, "-=") && isPath(p.Exp.Word) {
		lacking = Success
	}
	alternate := strings.HasSuffix(operator, "+")
	switch {
	case lacking == Unsure && alternate:
		return []piece{{text: cmdline.Unknown, quoted: quoted, expanded: true}}, true
	case lacking == Unsure, (lacking == Success) == alternate:
		return nil, false
	case strings.HasSuffix(operator, "?"):
		s.status, s.cause = Failure, nil
		r.exit(s)
		return nil, false
	case strings.HasSuffix(operator, "="):
		value := r.text(s, p.Exp.Word)
		s.put(p.Param.Value, scalar(value))
		return []piece{{text: value, quoted: quoted, expanded: true}}, true
	case p.Exp.Word == nil:
		return []piece{{quoted: quoted}}, true
	}
	out = r.pieces(s, p.Exp.Word.Parts, quoted)
	for i := range out {
		out[i].expanded = true
	}
	return out, true
}

func (r *runner) slice(s *state, p *syntax.ParamExp, values []string) []string {
	if p.Index == nil {
		values = slices.Concat([]string{r.name}, values)
	}
	from, length := number(r.arithmetic(s, p.Slice.Offset), -1), len(values)
	if p.Slice.Length != nil {
		length = number(r.arithmetic(s, p.Slice.Length), -1)
	}
	if from < 0 || length < 0 || slices.Contains(values[:min(from, len(values))], cmdline.Several) {
		return []string{cmdline.Several}
	}
	values = values[min(from, len(values)):]
	return values[:min(length, len(values))]
}

// edit has the library apply an operator such as ${a#b} to a known value.
func (r *runner) edit(s *state, p *syntax.ParamExp, value string) string {
	operands := map[string]string{"value": value}
	operand := func(name, text string) *syntax.Word {
		operands[name] = text
		return &syntax.Word{Parts: []syntax.WordPart{&syntax.ParamExp{Param: &syntax.Lit{Value: name}}}}
	}
	plain := &syntax.ParamExp{Param: &syntax.Lit{Value: "value"}, Length: p.Length}
	switch {
	case p.Slice != nil:
		plain.Slice = &syntax.Slice{Offset: operand("a", r.arithmetic(s, p.Slice.Offset))}
		if p.Slice.Length != nil {
			plain.Slice.Length = operand("b", r.arithmetic(s, p.Slice.Length))
		}
	case p.Repl != nil:
		plain.Repl = &syntax.Replace{All: p.Repl.All, Orig: operand("a", r.pattern(s, p.Repl.Orig)), With: operand("b", r.text(s, p.Repl.With))}
	case p.Exp != nil:
		plain.Exp = &syntax.Expansion{Op: p.Exp.Op, Word: operand("a", r.pattern(s, p.Exp.Word))}
	}
	// The library lacks ${a/#b/c}, and panics at some operators with @.
	anchored := p.Repl != nil && strings.IndexAny(operands["a"], "#%") == 0
	hasAtOperator := p.Exp != nil && p.Exp.Op == syntax.OtherParamOps
	tooLong := len(value)*len(operands["b"]) > maxValue
	if anchored || hasAtOperator || tooLong || !cmdline.Known(value+operands["a"]+operands["b"]) {
		return cmdline.Unknown
	}
	hasPattern := operands["a"] != "" && p.Slice == nil
	if hasPattern && r.match("", operands["a"]) == Unsure {
		return cmdline.Unknown
	}
	config := &expand.Config{Env: expand.FuncEnviron(func(name string) string { return operands[name] })}
	text, err := expand.Literal(config, &syntax.Word{Parts: []syntax.WordPart{plain}})
	if err != nil {
		return cmdline.Unknown
	}
	return text
}

// arithmetic returns the value of an expression in which all is known.
func (r *runner) arithmetic(s *state, expr syntax.ArithmExpr) string {
	if expr == nil {
		return "0"
	}
	known, values := true, map[string]string{}
	read := func(name string) {
		values[name] = r.lookup(s, name).at(0).text
		_, err := strconv.Atoi(values[name])
		if err != nil && values[name] != "" {
			known = false
		}
	}
	syntax.Walk(expr, func(node syntax.Node) bool {
		switch n := node.(type) {
		case *syntax.Lit:
			if syntax.ValidName(n.Value) {
				read(n.Value)
			}
		case *syntax.ParamExp:
			known = known && n.Param != nil && n.Index == nil && n.Exp == nil && n.Repl == nil && n.Slice == nil && !n.Excl
			if known {
				read(n.Param.Value)
			}
			return false
		case *syntax.CmdSubst, *syntax.ProcSubst:
			known = false
		}
		return known
	})
	if known {
		// An expression that assigns fails here, for the variables are read-only.
		config := &expand.Config{Env: expand.FuncEnviron(func(name string) string { return values[name] })}
		if n, err := expand.Arithm(config, expr); err == nil {
			return strconv.Itoa(n)
		}
	}
	s.forget(expr)
	return cmdline.Unknown
}

// forget makes unknown the variables that arithmetic assigns.
func (s *state) forget(arithmetic syntax.Node) {
	syntax.Walk(arithmetic, func(node syntax.Node) bool {
		var target syntax.ArithmExpr
		switch n := node.(type) {
		case *syntax.UnaryArithm:
			if n.Op == syntax.Inc || n.Op == syntax.Dec {
				target = n.X
			}
		case *syntax.BinaryArithm:
			if operator := n.Op.String(); strings.HasSuffix(operator, "=") && !slices.Contains([]string{"==", "!=", "<=", ">="}, operator) {
				target = n.X
			}
		}
		if word, ok := target.(*syntax.Word); ok && syntax.ValidName(word.Lit()) {
			s.put(word.Lit(), scalar(cmdline.Unknown))
		}
		return true
	})
}
