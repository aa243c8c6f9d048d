package print

import (
	"cmp"
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/print/terminal"
)

// startText lists the files of an entry's start, and what would stop it.
func (e Entry) startText(style terminal.Style) string {
	if e.Start == nil {
		return ""
	}
	var b strings.Builder
	fmt.Fprintf(&b, "\n  %s starts\n", style.Bold(terminal.Clean(e.label())))
	columns := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	row := func(role string, f inspect.File) {
		name := f.Path
		if strings.Contains(f.Name, "/") && f.Name != f.Path {
			name = f.Name + " -> " + f.Path
		}
		_, _ = fmt.Fprintf(columns, "    %s\t%s\t%s\n", role, terminal.Clean(name), cmp.Or(string(f.BuiltFor), f.Format, "unknown format"))
	}
	for _, f := range e.Start.Files {
		row(f.Role, f)
	}
	for _, f := range e.Start.Strays {
		row("also on PATH", f)
	}
	_ = columns.Flush()
	for _, o := range e.Start.Obstacles {
		colour := style.Red
		if o.Doubtful {
			colour = style.Yellow
		}
		fmt.Fprintf(&b, "    %s\n", colour(string(o.Check)+": "+terminal.Clean(o.Message)))
	}
	if e.Start.Unknown != "" {
		fmt.Fprintf(&b, "    %s\n", style.Dim("not followed further: "+terminal.Clean(e.Start.Unknown)))
	}
	return b.String()
}
