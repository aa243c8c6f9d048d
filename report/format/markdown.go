package format

import (
	"bytes"
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

var (
	// plainName matches text that is inert between backticks, even in a table.
	plainName = regexp.MustCompile(`^[\w./:@+=-]+$`)
	// proseWord matches a word, or inert code between backticks and what follows it.
	proseWord = regexp.MustCompile("(`[\\w./:@+=,{}\\[\\] -]+`)(\\S*)|\\S+")
	// nameInProse splits a word into a name and the punctuation around it.
	nameInProse = regexp.MustCompile(`^([("']*)([\w./:@+=-]*(?:[/:@_]|--|\w\.)[\w./:@+=-]*[\w/])([)"'.,;:]*)$`)
	// blockStart matches what would open a list or underline a heading.
	blockStart = regexp.MustCompile(`^(\d*)([-+=.)])`)
	// The zero-width spaces keep forges from making mentions and links.
	markdownEscapes = strings.NewReplacer(
		"&", "&amp;", "<", "&lt;", ">", "&gt;", "|", "&#124;", `\`, `\\`, "`", "\\`", "*", `\*`, "_", `\_`,
		"[", `\[`, "]", `\]`, "~", `\~`, "$", `\$`, "#", `\#`,
		"@", "@&#8203;", "://", ":&#8203;//", "www.", "www&#8203;.",
	)
)

// mdName prints an untrusted name as code, or as escaped text if it is odd.
func mdName(text string) string {
	if plainName.MatchString(text) {
		return "`" + text + "`"
	}
	return markdownEscapes.Replace(terminal.Clean(text))
}

// mdProse prints untrusted text, with the names in it as code.
func mdProse(text string) string {
	var words []string
	for _, word := range proseWord.FindAllStringSubmatch(terminal.Clean(text), -1) {
		if code := word[1]; code != "" {
			words = append(words, code+markdownEscapes.Replace(word[2]))
		} else if parts := nameInProse.FindStringSubmatch(word[0]); parts != nil {
			words = append(words, parts[1]+mdName(parts[2])+parts[3])
		} else {
			words = append(words, markdownEscapes.Replace(word[0]))
		}
	}
	return blockStart.ReplaceAllString(strings.Join(words, " "), `$1\$2`)
}

func mdLocated(where, what string) string {
	return strings.TrimSpace(mdName(where) + " " + mdProse(what))
}

func writeMarkdown(b *bytes.Buffer, r *report.Report, opts Options) {
	if r.Result == "" {
		fmt.Fprintf(b, "## archcheck: %s\n", phrase.Count(len(r.Images), "image"))
		markdownListing(b, r)
	} else {
		word, rest := verdict(r, opts.FailOn)
		fmt.Fprintf(b, "## archcheck: %s\n\n%s\n", word, rest)
		markdownTable(b, r, opts.FailOn)
	}
	for _, g := range slices.Concat(groupKinds(r.Findings)...) {
		markdownFinding(b, g)
	}
	if remarks := plainRemarks(r); len(remarks) > 0 {
		b.WriteString("\n### Remarks\n\n")
		for _, remark := range remarks {
			fmt.Fprintf(b, "- %s\n", mdProse(remark))
		}
	}
}

func markdownRow(b *bytes.Buffer, cells ...string) {
	b.WriteString("| " + strings.Join(cells, " | ") + " |\n")
}

func markdownHeader(b *bytes.Buffer, heads ...string) {
	b.WriteString("\n")
	markdownRow(b, heads...)
	b.WriteString(strings.Repeat("|---", len(heads)) + "|\n")
}

func markdownListing(b *bytes.Buffer, r *report.Report) {
	markdownHeader(b, "Image", "Via", "At", "Set by")
	for _, image := range r.Images {
		for _, o := range image.Origins {
			var setBy []string
			for _, s := range o.SetBy {
				setBy = append(setBy, mdLocated(phrase.Position(s.File, s.Line), s.Key))
			}
			markdownRow(b, mdName(cmp.Or(image.Image, noName)), mdProse(string(o.Via)), mdLocated(place(o)), phrase.List(setBy))
		}
	}
}

func markdownTable(b *bytes.Buffer, r *report.Report, failOn report.Severity) {
	columns, rows := matrix(r, failOn)
	if len(rows) == 0 {
		return
	}
	heads := []string{"Image"}
	for _, column := range columns {
		heads = append(heads, markdownEscapes.Replace(terminal.Clean(string(column))))
	}
	markdownHeader(b, append(heads, "Status")...)
	marks := map[level]string{sound: "✅ ", warned: "⚠️ ", unknown: "❔ ", failed: "❌ "}
	for _, row := range rows {
		cells := []string{mdName(row.image)}
		for _, c := range append(row.cells, row.status) {
			cells = append(cells, marks[c.level]+strings.Replace(c.word, "?", "unchecked", 1))
		}
		if len(row.checks) > 0 {
			cells[len(cells)-1] += " (" + mdProse(phrase.List(row.checks)) + ")"
		}
		markdownRow(b, cells...)
	}
}

func markdownFinding(b *bytes.Buffer, g *group) {
	fmt.Fprintf(b, "\n### %s %s", mdProse(string(g.Severity)), mdName(string(g.Check)))
	if len(g.platforms) > 0 {
		b.WriteString(" on " + mdProse(phrase.List(g.platforms)))
	}
	if name := subject(g.Finding); name != "" {
		b.WriteString(": " + mdName(name))
	}
	b.WriteString("\n")
	for _, message := range g.messages {
		fmt.Fprintf(b, "\n%s\n", mdProse(message))
	}
	var items []string
	origins, more := listed(g.Origins)
	for _, o := range distinctPlaces(origins) {
		if at := mdLocated(place(o)); at != "" {
			items = append(items, "At "+at)
		}
	}
	items = addNew(items, more)
	for _, s := range settings(origins) {
		items = append(items, "Set by "+mdLocated(phrase.Position(s.File, s.Line), s.Key))
	}
	if len(items) > 0 {
		fmt.Fprintf(b, "\n- %s\n", strings.Join(items, "\n- "))
	}
	for _, remedy := range g.remedies {
		markdownRemedy(b, remedy)
	}
}

func markdownRemedy(b *bytes.Buffer, remedy string) {
	label := "**Fix:** "
	for lines := remedyLines(remedy); len(lines) > 0; label = "" {
		var snippet string
		for ; len(lines) > 0 && terminal.IsSnippet(lines[0]); lines = lines[1:] {
			snippet += terminal.Clean(lines[0][2:]) + "\n"
		}
		if snippet == "" {
			fmt.Fprintf(b, "\n%s%s\n", label, mdProse(lines[0]))
			lines = lines[1:]
			continue
		}
		fence := "```"
		for strings.Contains(snippet, fence) {
			fence += "`"
		}
		fmt.Fprintf(b, "\n%s\n%s%s\n", fence, snippet, fence)
	}
}
