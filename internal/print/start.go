package print

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"text/tabwriter"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// Deep describes one image, with what each of its platforms would start.
func Deep(ctx context.Context, client *inspect.Client, im *inspect.Image) Image {
	image := ImageOf(im)
	unread := make([]bool, len(im.Entries))
	var wg sync.WaitGroup
	for i := range im.Entries {
		e, entry := &im.Entries[i], &image.Entries[i]
		if e.Config == nil || e.Target() == "" || types.MediaType(e.MediaType).IsSchema1() {
			continue
		}
		wg.Go(func() {
			contents := client.Contents(ctx, im, e)
			switch entry.Start = contents.Start(e.Target(), inspect.Overrides{}); {
			case contents.Err != nil:
				entry.Error, unread[i] = contents.Err.Error(), true
			case len(contents.Missing) > 0:
				entry.Error = "layer " + contents.Missing[0].Digest + " is gone from the registry"
			}
		})
	}
	wg.Wait()
	if slices.Contains(unread, true) {
		image.result = report.Incomplete
	}
	return image
}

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
