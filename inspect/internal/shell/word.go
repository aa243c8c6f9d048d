package shell

import (
	"strings"

	"mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/pattern"
	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
)

// piece is a part of an expanded word. The library's own expansion is not used
// for whole words, since it cannot carry a value that is not known.
type piece struct {
	text   string
	quoted bool
	// expanded says that it is split into fields unless it is quoted.
	expanded bool
	// next says that it is a further element of a list, and so begins a field.
	next bool
}

func (r *runner) pieces(s *state, parts []syntax.WordPart, quoted bool) []piece {
	var out []piece
	for i, part := range parts {
		expanded := piece{text: cmdline.Unknown, quoted: quoted, expanded: true}
		switch p := part.(type) {
		case *syntax.Lit:
			text := p.Value
			if rest, ok := strings.CutPrefix(text, "~"); ok && i == 0 && !quoted {
				text = s.get("HOME").text + rest
			}
			out = append(out, unescape(text, quoted)...)
			continue
		case *syntax.SglQuoted:
			expanded = piece{text: p.Value, quoted: true}
			if p.Dollar {
				expanded.text, _, _ = expand.Format(&expand.Config{}, p.Value, nil)
			}
		case *syntax.DblQuoted:
			if len(p.Parts) == 0 {
				out = append(out, piece{quoted: true})
			}
			out = append(out, r.pieces(s, p.Parts, true)...)
			continue
		case *syntax.ParamExp:
			for _, value := range r.parameter(s, p, quoted) {
				if !r.spend(len(value.text)) {
					return append(out, expanded)
				}
				out = append(out, value)
			}
			continue
		case *syntax.CmdSubst:
			expanded.text = r.substitute(s, p.Stmts)
		case *syntax.ProcSubst:
			r.substitute(s, p.Stmts)
			expanded = piece{text: "/dev/fd/63"}
		case *syntax.ArithmExp:
			expanded.text = r.arithmetic(s, p.X)
		case *syntax.ExtGlob:
			expanded = piece{text: p.Op.String() + p.Pattern.Value + ")"}
		}
		out = append(out, expanded)
	}
	return out
}

// unescape removes the backslashes of literal text.
func unescape(text string, quoted bool) []piece {
	var out []piece
	for {
		before, after, found := strings.Cut(text, `\`)
		if !found || after == "" {
			return append(out, piece{text: text, quoted: quoted})
		}
		if quoted && !strings.ContainsAny(after[:1], "\"\\$`") {
			before += `\`
		}
		out, text = append(out, piece{text: before, quoted: quoted}, piece{text: after[:1], quoted: true}), after[1:]
	}
}

// substitute follows a command substitution, and returns its output.
func (r *runner) substitute(s *state, stmts []*syntax.Stmt) string {
	if len(stmts) == 1 && stmts[0].Cmd == nil { // $(< file)
		r.substituted = Unsure
		return cmdline.Unknown
	}
	var o Outcome
	with(&r.guarded, true, func() { o = r.capture(s, func(p paths) paths { return r.list(p, stmts) }) })
	r.substituted = r.blame(s, o)
	return strings.TrimRight(o.Stdout, "\n")
}

// text expands a word without splitting it.
func (r *runner) text(s *state, word *syntax.Word) string {
	return r.escaped(s, word, func(text string) string { return text })
}

// pattern expands a word to a pattern of the shell.
func (r *runner) pattern(s *state, word *syntax.Word) string { return r.escaped(s, word, quoteGlob) }

func quoteGlob(text string) string { return pattern.QuoteMeta(text, 0) }

// escaped expands a word, and passes its quoted parts through escape.
func (r *runner) escaped(s *state, word *syntax.Word, escape func(string) string) string {
	if word == nil {
		return ""
	}
	var out strings.Builder
	for _, p := range r.pieces(s, word.Parts, false) {
		if p.next {
			out.WriteByte(' ')
		}
		if p.quoted {
			p.text = escape(p.text)
		}
		out.WriteString(p.text)
		if out.Len() > maxValue {
			return cmdline.Unknown
		}
	}
	return strings.ReplaceAll(out.String(), cmdline.Several, cmdline.Unknown)
}

// fields expands words to the arguments of a command.
func (r *runner) fields(s *state, words ...*syntax.Word) []string {
	var out []string
	for _, written := range words {
		if written == nil {
			continue
		}
		word := &syntax.Word{Parts: written.Parts} // a copy, whose parts may be replaced
		if !syntax.SplitBraces(word) {
			out = append(out, r.split(s, r.pieces(s, word.Parts, false))...)
		} else {
			for each, err := range expand.BracesSeq(&expand.Config{}, word) {
				if err != nil || len(out) > maxFields {
					return append(out, cmdline.Several)
				}
				out = append(out, r.split(s, r.pieces(s, each.Parts, false))...)
			}
		}
		if len(out) > maxFields {
			return append(out[:maxFields], cmdline.Several)
		}
	}
	return out
}

// split makes fields of a word's pieces, and expands the patterns among them.
func (r *runner) split(s *state, pieces []piece) []string {
	var out []string
	var text, glob string
	var begun, isGlob bool
	end := func() {
		switch {
		case len(out) > maxFields || !begun:
		case isGlob && cmdline.Known(text) && pattern.HasMeta(glob, 0):
			out = append(out, r.glob(s, text, glob)...)
		default:
			out = append(out, scalar(text).text)
		}
		text, glob, begun, isGlob = "", "", false, false
	}
	separators := " \t\n"
	if ifs := s.vars["IFS"]; ifs.set && cmdline.Known(ifs.text) {
		separators = ifs.text
	}
	for _, p := range pieces {
		if p.next {
			end()
		}
		if p.quoted {
			text, glob, begun = scalar(text+p.text).text, scalar(glob+quoteGlob(p.text)).text, true
			continue
		}
		if p.expanded && len(pieces) == 1 && isEmpty(p.text) == Unsure {
			return []string{cmdline.Several}
		}
		for rest := p.text; rest != ""; {
			part, i := rest, -1
			if p.expanded {
				i = strings.IndexAny(rest, separators)
			}
			if i >= 0 {
				part = rest[:i]
			}
			text, glob, rest = text+part, glob+part, rest[len(part):]
			begun, isGlob = begun || part != "", isGlob || strings.ContainsAny(part, "*?[")
			if i >= 0 {
				end()
				rest = rest[1:]
			}
		}
	}
	end()
	return out
}

// glob returns the paths that match a pattern. Those that are not in view are
// one field, with Several in place of the pattern's last name.
func (r *runner) glob(s *state, text, glob string) []string {
	absolute := s.absolute(glob)
	matches, all := r.system.Glob(absolute)
	for i := range matches {
		matches[i] = strings.TrimPrefix(matches[i], strings.TrimSuffix(absolute, glob))
	}
	switch {
	case !all:
		first, last := strings.IndexAny(text, "*?["), strings.LastIndexAny(text, "*?]")
		return append(matches, text[:first]+cmdline.Several+text[max(first, last)+1:])
	case len(matches) == 0: // it stays as it is, or is dropped under nullglob
		return nil
	}
	return matches
}

// Template returns the text of a word, with what expansion gives for each part
// that is not literal.
func Template(word *syntax.Word, expansion func(syntax.WordPart) string) string {
	var text strings.Builder
	var add func(parts []syntax.WordPart, quoted bool)
	add = func(parts []syntax.WordPart, quoted bool) {
		for _, part := range parts {
			switch p := part.(type) {
			case *syntax.Lit:
				for _, piece := range unescape(p.Value, quoted) {
					text.WriteString(piece.text)
				}
			case *syntax.SglQuoted:
				text.WriteString(p.Value)
			case *syntax.DblQuoted:
				add(p.Parts, true)
			default:
				text.WriteString(expansion(part))
			}
		}
	}
	if word != nil {
		add(word.Parts, false)
	}
	return text.String()
}

// Literal returns the text of a word, with [cmdline.Unknown] for each expansion.
func Literal(word *syntax.Word) string {
	return Template(word, func(syntax.WordPart) string { return cmdline.Unknown })
}

func isPath(word *syntax.Word) bool {
	return strings.HasPrefix(strings.TrimLeft(Literal(word), cmdline.Unknown), "/")
}
