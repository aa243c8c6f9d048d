package script

import (
	"bytes"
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
	harmless  = regexp.MustCompile(`^((:?(\.{0,2}|~)/[\w.+*?@/{},-]*)+:?|-[a-zA-Z]{1,2}\*?|-[fsSLkqnv]+[oO]-?|--[a-z-]*\*?|-D[a-z]+\.library\.path|\d{1,3}|\*?\.[a-z]{1,5}|\W{1,3}|%s(\\n)?)$`)
	plainName = regexp.MustCompile(`^[\w.+*?/{},^$|()\[\]!~-]+$`)
	// alphanumerics finds what may be a generated token, if it holds a digit.
	alphanumerics = regexp.MustCompile(`[a-zA-Z0-9]{16,}`)
	// jumbled finds Base64, which may begin with a slash: capitals amid digits and small letters.
	jumbled = regexp.MustCompile(`[a-z]\d+[A-Z]|\d[A-Z]+[a-z]+[\dA-Z]|[A-Z]\d+[a-z]+[A-Z]|[a-z][A-Z]+\d+[a-z]`)
	setting = regexp.MustCompile(`^(--?D?[a-z][a-z.-]*|[A-Za-z_]\w*)=(.*)$`)
	token   = regexp.MustCompile(`(?s)\s+|(\\.|\S)+`)

	commonWords = strings.Fields(`true false yes no on off root Linux linux Darwin darwin source main pipefail errexit pip install global ci rebuild sync
		x86_64 x86-64 amd64 x64 aarch64 arm64 arm armhf armel armv6l armv7l armv7 armv8 i386 i686 x86 ppc64le ppc64el s390x riscv64`)
)

func unknownPart() syntax.WordPart {
	return &syntax.ParamExp{Param: &syntax.Lit{Value: shell.UnknownVariable}}
}

func endsUnknown(parts []syntax.WordPart) bool {
	if len(parts) == 0 {
		return false
	}
	switch p := parts[len(parts)-1].(type) {
	case *syntax.DblQuoted:
		return endsUnknown(p.Parts)
	case *syntax.ParamExp:
		return p.Param != nil && p.Param.Value == shell.UnknownVariable
	}
	return false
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
		// What looks like a variable after dropped text may be the rest of it, as in pa$word.
		if p, ok := part.(*syntax.ParamExp); ok && p.Short && syntax.ValidName(p.Param.Value) && endsUnknown(out) {
			continue
		}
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
	var out []byte
	for _, word := range token.FindAllString(text, -1) {
		if strings.TrimSpace(word) == "" {
			if *as == asName {
				*as = asData
			}
			out = append(out, word...)
			continue
		}
		if m := setting.FindStringSubmatch(word); m != nil && (*as == asName || r.keeps(m[1], *as)) {
			out, word = append(out, m[1]+"="...), m[2]
			*as = r.valueOf(m[1])
		}
		switch {
		case word == "" || r.keeps(word, *as):
			out = append(out, word...)
		case bytes.HasSuffix(bytes.TrimSpace(out), []byte(cmdline.Unknown)):
			out = bytes.TrimRight(out, " \t\n")
		default:
			out = append(out, cmdline.Unknown...)
		}
	}
	return string(out)
}

func (r *redactor) keeps(word string, as role) bool {
	hasDigit := func(text string) bool { return strings.ContainsAny(text, "0123456789") }
	generated := slices.ContainsFunc(alphanumerics.FindAllString(word, -1), hasDigit) && !strings.Contains(word, "/nix/store/")
	generated = generated || jumbled.MatchString(word)
	if as == asSecret || generated || strings.Contains(word, "://") {
		return false
	}
	// USER:GROUP looks like USER:PASSWORD, unless the two are the same.
	if user, group, _ := strings.Cut(word, ":"); user == group && user != "" {
		word = user
	}
	_, isVariable := r.variables[word]
	if isVariable || harmless.MatchString(word) || slices.Contains(commonWords, strings.Trim(word, "*")) {
		return true
	}
	usedAsName := as == asName || r.choices[word]
	return usedAsName && plainName.MatchString(word)
}
