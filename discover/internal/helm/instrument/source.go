// Package instrument adds calls and marks to the text of Go templates, since
// Helm's engine takes nothing but text. A [Guard] stops a render that runs away.
// A [Tracer] leads rendered text back to the lines and values that made it.
package instrument

import (
	"cmp"
	"slices"
	"strings"
	"text/template/parse"
)

// source is a template's text with the insertions planned for it. Nothing
// is removed and no line is added.
type source struct {
	text string
	// trees are the file's body, named "", and each template that it defines.
	trees      []*parse.Tree
	insertions []insertion
	lineEnds   []int
}

type insertion struct {
	at   int
	text string
}

// parseSource returns nil for text that does not parse, which Helm will report.
func parseSource(text string) *source {
	set := map[string]*parse.Tree{}
	body := parse.New("")
	body.Mode = parse.SkipFuncCheck
	if _, err := body.Parse(text, "", "", set); err != nil {
		return nil
	}
	s := &source{text: text}
	for _, tree := range set {
		// An empty definition yields to any other of its name, so it must stay empty.
		if !parse.IsEmptyTree(tree.Root) {
			s.trees = append(s.trees, tree)
		}
	}
	slices.SortFunc(s.trees, func(a, b *parse.Tree) int { return cmp.Compare(a.Root.Pos, b.Root.Pos) })
	return s
}

func (s *source) insert(at int, text string) {
	s.insertions = append(s.insertions, insertion{at, text})
}

// prepend puts an action at the start of a list, keeping the white space around it as it was.
func (s *source) prepend(list *parse.ListNode, action string) {
	open := "{{"
	rest, trims := strings.CutPrefix(s.text[list.Pos:], "{{-")
	if trims && rest != "" && isSpace(rest[0]) {
		open = "{{- "
	}
	s.insert(int(list.Pos), open+action+"}}")
}

// wrap passes the operand from start to end through a function.
func (s *source) wrap(operand [2]int, function string) {
	s.insert(operand[0], "("+function+" ")
	s.insert(operand[1], ")")
}

func (s *source) String() string {
	slices.SortStableFunc(s.insertions, func(a, b insertion) int { return cmp.Compare(a.at, b.at) })
	var text strings.Builder
	done := 0
	for _, in := range s.insertions {
		text.WriteString(s.text[done:in.at])
		text.WriteString(in.text)
		done = in.at
	}
	return text.String() + s.text[done:]
}

// line returns the line of an offset.
func (s *source) line(at int) int {
	if s.lineEnds == nil {
		s.lineEnds = []int{-1}
		for i := range len(s.text) {
			if s.text[i] == '\n' {
				s.lineEnds = append(s.lineEnds, i)
			}
		}
	}
	line, _ := slices.BinarySearch(s.lineEnds, at)
	return line
}

func isSpace(c byte) bool { return c == ' ' || c == '\t' || c == '\n' || c == '\r' }

// operands returns where each operand of a call starts and ends, which the
// parser does not record.
func (s *source) operands(call *parse.CommandNode) [][2]int {
	at := s.operandEnd(int(call.Args[0].Position()))
	spans := make([][2]int, len(call.Args)-1)
	for i := range spans {
		for isSpace(s.text[at]) {
			at++
		}
		spans[i] = [2]int{at, s.operandEnd(at)}
		at = spans[i][1]
	}
	return spans
}

func (s *source) operandEnd(at int) int {
	for depth := 0; ; at = s.next(at) {
		switch c := s.text[at]; {
		case c == '(':
			depth++
		case c == ')' && depth > 0:
			depth--
		case depth == 0 && endsOperand(c):
			return at
		}
	}
}

// actionEnd returns where the last command of the pipeline that starts at an
// offset ends. The parser allows a pipe after it.
func (s *source) actionEnd(at int) int {
	for s.text[at] != '}' {
		at = s.next(at)
	}
	if s.text[at-1] == '-' && isSpace(s.text[at-2]) {
		at--
	}
	return len(strings.TrimRight(s.text[:at], " \t\r\n|"))
}

// next steps over one character of an action, or over one quoted constant.
func (s *source) next(at int) int {
	quote := s.text[at]
	if quote != '"' && quote != '`' && quote != '\'' {
		return at + 1
	}
	for at++; s.text[at] != quote; at++ {
		if s.text[at] == '\\' && quote != '`' {
			at++
		}
	}
	return at + 1
}

// WalkText visits every node of a template's text, and none if it does not parse.
func WalkText(text string, visit func(parse.Node)) {
	s := parseSource(text)
	if s == nil {
		return
	}
	for _, tree := range s.trees {
		Walk(tree.Root, visit)
	}
}

// Walk visits node and everything under it, parents first.
func Walk(node parse.Node, visit func(parse.Node)) {
	visit(node)
	var branch *parse.BranchNode
	switch node := node.(type) {
	case *parse.ListNode:
		for _, child := range node.Nodes {
			Walk(child, visit)
		}
	case *parse.PipeNode:
		for _, command := range node.Cmds {
			Walk(command, visit)
		}
	case *parse.CommandNode:
		for _, argument := range node.Args {
			Walk(argument, visit)
		}
	case *parse.ActionNode:
		Walk(node.Pipe, visit)
	case *parse.ChainNode:
		Walk(node.Node, visit)
	case *parse.TemplateNode:
		if node.Pipe != nil {
			Walk(node.Pipe, visit)
		}
	case *parse.IfNode:
		branch = &node.BranchNode
	case *parse.RangeNode:
		branch = &node.BranchNode
	case *parse.WithNode:
		branch = &node.BranchNode
	}
	if branch != nil {
		Walk(branch.Pipe, visit)
		Walk(branch.List, visit)
		if branch.ElseList != nil {
			Walk(branch.ElseList, visit)
		}
	}
}

// function returns the name of the function that a command calls, if any.
func function(command *parse.CommandNode) string {
	if name, ok := command.Args[0].(*parse.IdentifierNode); ok {
		return name.Ident
	}
	return ""
}

func endsOperand(c byte) bool { return isSpace(c) || c == ')' || c == '|' || c == '}' }
