package starter

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// yamlText is a policy file that is being written.
type yamlText struct{ strings.Builder }

func (y *yamlText) line(format string, args ...any) { fmt.Fprintf(&y.Builder, format+"\n", args...) }

// comment writes text, which may come from an input, as wrapped comment lines.
func (y *yamlText) comment(indent, text string) {
	for _, line := range terminal.Wrap(terminal.Clean(text), 78-len(indent)) {
		y.line("%s# %s", indent, line)
	}
}

// YAML returns the policy file.
func (d *Draft) YAML() string {
	y := &yamlText{}
	y.line("# What this release promises. `archcheck verify` holds every image to it.\nversion: 1\n")
	y.line("# Every image must serve each of these that its pod can be scheduled on.")
	for _, remark := range d.remarks {
		y.comment("", remark)
	}
	y.line(`platforms: [%s]

# Who can pull: public (anyone, with no login), private (no stranger) or any.
visibility: %s

# Allow only names that start with one of these.
# registries: [%s]

# Open the images, and check that what they start can run.
# deep: true

# Images that are pulled at run time and named in no manifest.
# extraImages: [ghcr.io/acme/installer:1.4.0]
`, platform.Join(d.platforms), d.visibility, strings.Join(d.registries, ", "))
	d.writeExclusions(y)
	d.writeProfiles(y)
	d.writeRules(y)
	return y.String()
}

func (d *Draft) writeExclusions(y *yamlText) {
	if len(d.exclusions) == 0 {
		return
	}
	y.line("# Nothing under these paths is checked.\nexclude:")
	last := ""
	for _, e := range d.exclusions {
		if why := cmp.Or(e.why, "Test fixtures."); why != last {
			y.comment("  ", why)
			last = why
		}
		y.line("  - %q", e.glob)
	}
	y.line("")
}

func (d *Draft) writeProfiles(y *yamlText) {
	if len(d.profiles) == 0 {
		return
	}
	y.line("charts:\n  profiles:")
	for _, p := range d.profiles {
		y.comment("    ", p.why)
		y.line("    - name: %q\n      match: %q\n      values: [%q]", p.Name, p.Match, glob.From(d.folder(), p.Values[0]))
	}
	y.line("")
}

func (d *Draft) writeRules(y *yamlText) {
	if len(d.rules) == 0 {
		y.line(`# Rules for some of the images.
# images:
#   - match: ghcr.io/acme/legacy-*
#     ignore: [platform-missing]
#     reason: replaced in 2.0`)
		return
	}
	y.line("# Rules for some of the images. Without its tag, a rule holds for every version.\nimages:")
	for _, r := range d.rules {
		y.comment("  ", r.why)
		y.line("  - match: %q", r.Match)
		switch {
		case r.Platforms != nil:
			y.line("    platforms: [%s]", platform.Join(r.Platforms))
		case r.Ignore != nil:
			y.line("    object: %q\n    ignore: [%s]\n    reason: %q", r.Object, phrase.List(r.Ignore), r.Reason)
		default:
			y.line("    visibility: %s", r.Visibility)
		}
	}
}

// maxListed bounds each list of the summary. The policy has them all.
const maxListed = 12

// Summary tells the user what was chosen for them, and what is left to do.
// verify is the command that checks the release, as words.
func (d *Draft) Summary(verify []string) string {
	lines := append([]string{"It requires " + platform.Join(d.platforms) + "."}, d.remarks...)
	list := func(heading string, items []string) {
		if len(items) > maxListed {
			items = append(items[:maxListed-1], fmt.Sprintf("and %d more", len(items)-maxListed+1))
		}
		if len(items) > 0 {
			lines = append(lines, "", heading, "  "+strings.Join(items, "\n  "))
		}
	}
	var rules, profiles, fixtures, unread, failing []string
	for _, r := range d.rules {
		if r.Platforms != nil {
			rules = append(rules, terminal.Clean(r.Match)+": "+platform.Join(r.Platforms))
		} else if r.Ignore != nil {
			rules = append(rules, terminal.Clean(r.Match)+": "+phrase.List(r.Ignore)+" is waived for "+terminal.Clean(r.Object))
		}
	}
	for _, repository := range d.private {
		rules = append(rules, repository+" is private today, and the policy keeps it so")
	}
	for _, p := range d.profiles {
		profiles = append(profiles, terminal.Clean(p.Values[0]))
	}
	for _, e := range d.exclusions {
		if e.fixture {
			fixtures = append(fixtures, terminal.Clean(e.glob))
		} else {
			unread = append(unread, terminal.Clean(e.glob))
		}
	}
	for _, f := range d.failing {
		failing = append(failing, terminal.Clean(string(f.Check)+": "+subject(f)))
	}
	list("Images with a rule of their own:", rules)
	list("Charts that need values are rendered with:", profiles)
	list("Left out as test fixtures:", fixtures)
	list("Left out and NOT checked, for the reasons in the policy:", unread)
	list("The release does not pass yet, and no rule should excuse these:", set(failing))
	return strings.Join(append(lines, d.nextSteps(verify)...), "\n")
}

func (d *Draft) nextSteps(verify []string) (lines []string) {
	with := func(words ...string) string { return "  " + remedy.Line(slices.Concat(verify, words)...) }
	if slices.ContainsFunc(d.failing, func(f report.Finding) bool { return !f.Check.Unchecked() }) {
		lines = append(lines, "", "Mend them, or record them, so that only new faults fail:",
			with("-o", "json=.archcheck-baseline.json"), with("--baseline", ".archcheck-baseline.json"))
	}
	if slices.ContainsFunc(d.failing, func(f report.Finding) bool { return f.Check == report.Unresolved }) {
		lines = append(lines, "", "To accept what is unresolved, add `checks: {unresolved: warning}` to the policy.")
	}
	return lines
}

// subject names what a finding is about.
func subject(f report.Finding) string {
	if f.Image != "" || len(f.Origins) == 0 {
		return f.Image
	}
	return cmp.Or(strings.Trim(f.Origins[0].Kind+"/"+f.Origins[0].Name, "/"), f.Origins[0].File)
}

// brief returns an error as one sentence of a bounded length.
func brief(err error) string {
	return sentence(terminal.Shorten(strings.Join(strings.Fields(err.Error()), " "), 240))
}

func sentence(text string) string { return strings.TrimSuffix(text, ".") + "." }
