package script

import (
	"regexp"
	"slices"
	"strings"

	"mvdan.cc/sh/v3/syntax"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/shell"
)

var (
	// harmless matches paths and lists of them, options, small numbers, the
	// pattern of a file's extension, and up to three other characters that are no letters.
	harmless  = regexp.MustCompile(`^((:?(\.{0,2}|~)/[\w.+*?@/{},-]*)+:?|-[a-zA-Z]{1,2}\*?|-[fsSLkqnv]+[oO]-?|--[a-z-]*\*?|\d{1,3}|\*?\.[a-z]{1,5}|\W{1,3}|%s(\\n)?)$`)
	plainName = regexp.MustCompile(`^[\w.+*?/{},^$|()\[\]!~-]+$`)
	// alphanumerics finds what may be a generated token, if it holds a digit.
	alphanumerics = regexp.MustCompile(`[a-zA-Z0-9]{16,}`)
	setting       = regexp.MustCompile(`^(--?[a-z][a-z.-]*|[A-Za-z_]\w*)=(.*)$`)
	token         = regexp.MustCompile(`\s+|\S+`)

	commonWords = strings.Fields(`true false yes no on off root Linux linux Darwin darwin source main pipefail errexit pip install global 
		x86_64 x86-64 amd64 x64 aarch64 arm64 arm armhf armel armv6l armv7l armv7 armv8 i386 i686 x86 ppc64le ppc64el s390x riscv64`)
)

func unknownPart() syntax.WordPart {
	return &syntax.ParamExp{Param: &syntax.Lit{Value: shell.UnknownVariable}}
}

// parts redacts the literal text among the parts of a word.
func (r *redactor) parts(parts []syntax.WordPart, as role, quoted bool) []syntax.WordPart {
	var out []syntax.WordPart
	// add puts in text, each known part of it as literal makes it.
	add := func(text string, literal func(string) syntax.WordPart) {
		for i, known := range strings.Split(r.text(text, &as), cmdline.Unknown) {
			switch {
			case i > 0 && quoted:
				out = append(out, unknownPart())
			case i > 0:
				out = append(out, &syntax.DblQuoted{Parts: []syntax.WordPart{unknownPart()}})
			}
			if known != "" || text == "" {
				out = append(out, literal(known))
			}
		}
	}
	for _, part := range parts {
		switch p := part.(type) {
		case *syntax.Lit:
			add(p.Value, func(text string) syntax.WordPart { return &syntax.Lit{Value: text} })
		case *syntax.SglQuoted:
			add(p.Value, func(text string) syntax.WordPart { return &syntax.SglQuoted{Dollar: p.Dollar, Value: text} })
		case *syntax.DblQuoted:
			out = append(out, &syntax.DblQuoted{Parts: r.parts(p.Parts, as, true)})
		case *syntax.ExtGlob:
			out = append(out, unknownPart())
		case *syntax.ParamExp:
			r.parameter(p, as)
			out = append(out, p)
		default:
			out = append(out, part)
		}
	}
	return out
}

// text returns literal text with [cmdline.Unknown] for what is dropped. A name
// ends at a space or an equals sign, so it changes the role for what follows.
func (r *redactor) text(text string, as *role) string {
	out := ""
	for _, word := range token.FindAllString(text, -1) {
		if strings.TrimSpace(word) == "" {
			if *as == asName {
				*as = asData
			}
			out += word
			continue
		}
		if m := setting.FindStringSubmatch(word); m != nil && (*as == asName || r.keeps(m[1], *as)) {
			out, word = out+m[1]+"=", m[2]
			*as = r.valueOf(m[1])
		}
		switch {
		case word == "" || r.keeps(word, *as):
			out += word
		case strings.HasSuffix(strings.TrimSpace(out), cmdline.Unknown):
			out = strings.TrimRight(out, " \t\n")
		default:
			out += cmdline.Unknown
		}
	}
	return out
}

func (r *redactor) keeps(word string, as role) bool {
	hasDigit := func(text string) bool { return strings.ContainsAny(text, "0123456789") }
	generated := slices.ContainsFunc(alphanumerics.FindAllString(word, -1), hasDigit) && !strings.Contains(word, "/nix/store/")
	if as == asSecret || generated || strings.Contains(word, "://") {
		return false
	}
	// USER:GROUP looks like USER:PASSWORD, unless the two are the same.
	if user, group, _ := strings.Cut(word, ":"); user == group && user != "" {
		word = user
	}
	_, isVariable := r.variables[word]
	return isVariable || harmless.MatchString(word) || slices.Contains(commonWords, strings.Trim(word, "*")) ||
		(as == asName && plainName.MatchString(word))
}
