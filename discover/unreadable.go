package discover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// tolerate records err, if there is one, as the reason that the part at path is
// unreadable. It returns an error only once the run has ended.
func (f *finder) tolerate(ctx context.Context, path string, err error) error {
	if err != nil && ctx.Err() == nil {
		f.unreadable(path, err)
	}
	return ctx.Err()
}

// unreadable records a file, chart or kustomization that cannot be read or built.
// The origin's Written is the part, and its File is where the fault lies.
func (f *finder) unreadable(path string, err error) {
	name := f.relative(path)
	origin := report.Origin{Written: f.relative(narrowest(path)), Via: report.Declared, File: name}
	if fault, ok := errors.AsType[*document.Error](err); ok {
		origin.File, origin.Line = f.relative(fault.File), fault.Line
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok && failed.Path == path {
		err = fmt.Errorf("%s: it cannot be opened: %w", name, failed.Err)
	}
	pattern := glob.Literal(glob.From(f.policyFolder(), narrowest(path)))
	steps := remedy.Say("Mend it. If it is no part of the release, exclude it in the policy:")
	if isChart(path, !isFile(path)) {
		steps = remedy.Say("If the chart needs values, give it a profile in the policy:").
			Show("charts:", "  profiles:", fmt.Sprintf("    - {name: %q, match: %q, set: [KEY=VALUE]}", name, pattern)).
			Say("If it is no part of the release, exclude it:")
	}
	f.unread(Unread{Name: name, Origin: origin, Err: err, Check: report.Unreadable, Remedy: steps.Show(fmt.Sprintf("exclude: [%q]", pattern))})
}

// joinRemedies gives the parts that one broken file makes unreadable one remedy, which excludes them all.
func (f *finder) joinRemedies() {
	byCause := map[string][]*Unread{}
	for i, u := range f.result.Unread {
		if u.Check == report.Unreadable && u.Origin.Line > 0 {
			cause := fmt.Sprint(u.Origin.File, u.Origin.Line, u.Err)
			byCause[cause] = append(byCause[cause], &f.result.Unread[i])
		}
	}
	for _, parts := range byCause {
		if len(parts) == 1 {
			continue
		}
		var patterns []string
		for _, u := range parts {
			patterns = append(patterns, strconv.Quote(glob.Literal(glob.From(f.policyFolder(), u.Origin.Written))))
		}
		steps := remedy.Say("Mend it. If it is no part of the release, exclude all that uses it in the policy:").Show("exclude: [" + strings.Join(patterns, ", ") + "]")
		for _, u := range parts {
			u.Remedy = steps
		}
	}
}

// narrowest returns what to exclude in order to leave out just the part at path.
// The folders below a kustomization may hold sound ones, and charts.
func narrowest(path string) string {
	entries, _ := os.ReadDir(path)
	if file := kustomize.FileIn(path); file != "" && !isChart(path, true) && slices.ContainsFunc(entries, fs.DirEntry.IsDir) {
		return file
	}
	return path
}

// underUnreadable reports whether path lies in a part that is reported already.
func (f *finder) underUnreadable(path string) bool {
	return slices.ContainsFunc(f.result.Unread, func(u Unread) bool { return u.Check == report.Unreadable && paths.Within(u.Name, path) })
}
