package discover

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// chart reads a chart's folder or its archive.
func (f *finder) chart(ctx context.Context, path string) error {
	c, err := helm.Load(f.disk(), path, f.relative(path))
	if err != nil {
		return err
	}
	return f.loadedChart(ctx, path, c)
}

// loadedChart renders a chart among the targets, as the options say.
func (f *finder) loadedChart(ctx context.Context, target string, c *helm.Chart) error {
	if err := f.prepareCharts(ctx); err != nil {
		return err
	}
	options := f.opts.Chart
	config := helm.Config{
		ReleaseName: options.ReleaseName, Namespace: options.Namespace, Values: slices.Concat(f.helm.files, f.helm.flags),
		KubeVersion: options.KubeVersion, APIVersions: options.APIVersions, IsUpgrade: options.IsUpgrade,
	}
	return f.renderChart(ctx, c, config, f.profilesFor(target))
}

// render renders a chart once, with the run's means of fetching and its limits.
func (f *finder) render(ctx context.Context, c *helm.Chart, config helm.Config) (*helm.Release, error) {
	config.Remote, config.LimitMemory = f.charts, f.opts.Chart.LimitMemory
	return c.Render(ctx, config)
}

// renderChart records the references of a chart as config renders it, and those that each profile adds.
func (f *finder) renderChart(ctx context.Context, c *helm.Chart, config helm.Config, profiles []chartProfile) error {
	name := c.Name()
	if c.IsLibrary() {
		f.result.Notes = append(f.result.Notes, name+" is a library chart, which renders nothing by itself.")
		return nil
	}
	r := f.newChartReader()
	release, defaultsErr := f.render(ctx, c, config)
	switch {
	case defaultsErr == nil:
		r.take(ctx, release, nil)
	case len(profiles) == 0:
		return defaultsErr
	}
	for _, profile := range profiles {
		config.Values = profile.values
		rendered, err := r.takeProfile(ctx, c, config, profile.name)
		if err != nil {
			return err
		}
		if defaultsErr != nil && release == nil {
			release, f.profileAdds[profile.name] = rendered, true
			f.note(fmt.Sprintf("The defaults of %s do not render (%v). Its profiles were checked instead.", name, defaultsErr))
		}
	}
	if note := release.KubeVersionNote(ctx, r.rendered); note != "" {
		f.note(note)
	}
	if f.opts.Chart.Optional {
		if err := r.optional(ctx, name, release); err != nil {
			return err
		}
	}
	r.noteUnrendered(name, release)
	if len(release.Unread) > 0 {
		return nil // if time ran out, these say on what
	}
	return ctx.Err()
}

// takeProfile renders a chart with a profile's config, and adds what no render before it had.
func (r *chartReader) takeProfile(ctx context.Context, c *helm.Chart, config helm.Config, name string) (*helm.Release, error) {
	before := len(r.result.References)
	release, err := r.render(ctx, c, config)
	if err == nil {
		r.nextRender().kept = true
		r.take(ctx, release, func(ref *Reference) bool {
			ref.Origin.Profile = name
			return !r.uses[use(ref)]
		})
	} else {
		err = fmt.Errorf("profile %s: %w", name, err)
	}
	r.profileAdds[name] = r.profileAdds[name] || err != nil || len(r.result.References) > before
	return release, err
}

// chartReader gathers one chart's references over all of its renders.
type chartReader struct {
	*finder
	// images has each image taken so far: true unless it is only a guess or an example.
	images   map[string]bool
	uses     map[string]bool
	rendered []string
	// releases has the content of each release object taken so far.
	releases map[string]bool
}

func (f *finder) newChartReader() *chartReader {
	return &chartReader{finder: f, images: map[string]bool{}, uses: map[string]bool{}, releases: map[string]bool{}}
}

// nextRender starts a part, so that the objects of one render are told apart from those of the others.
func (r *chartReader) nextRender() *part {
	last := r.currentPart()
	p := r.enter(last.path)
	p.kept = last.kept
	return p
}

// isRepeat reports whether o is a release object that a switch has left as it was.
func (r *chartReader) isRepeat(o object) bool {
	if !gitops.IsRelease(o.doc, o.kind) {
		return false
	}
	content, _ := json.Marshal(document.Value(o.doc)) // plain data
	known := r.releases[string(content)]
	r.releases[string(content)] = true
	return known && r.currentPart().optional
}

// take adds the references of a release that keep accepts, which it may change.
// A nil keep accepts all. It collects the release's objects too.
func (r *chartReader) take(ctx context.Context, release *helm.Release, keep func(*Reference) bool) {
	objects := r.renderedObjects(ctx, release, keep)
	refs := allReferences(objects)
	for _, ref := range refs {
		r.rendered = append(r.rendered, ref.Origin.Written, ref.Image)
	}
	for _, origin := range release.Annotated(r.rendered) {
		ref := newReference(origin)
		if origin.Via == report.Optional && !r.opts.Chart.Optional {
			continue
		}
		if keep == nil || keep(&ref) {
			refs = append(refs, &ref)
		}
	}
	for _, ref := range refs {
		r.uses[use(ref)] = true
		r.images[ref.Image] = r.images[ref.Image] || isPulled(ref.Origin.Via)
		r.add("", *ref)
	}
	r.remark(release)
	r.collect(slices.DeleteFunc(objects, r.isRepeat))
}

func isPulled(via report.Via) bool { return via != report.Guess && via != report.Example }

// sharedOrigins returns the origins that a reference shares with others.
func sharedOrigins(ref Reference) []*report.Origin {
	var origins []*report.Origin
	if ref.Workload != nil {
		origins = append(origins, &ref.Workload.Origin)
	}
	if ref.Operator != nil {
		origins = append(origins, &ref.Operator.Origin)
	}
	return origins
}

// use identifies a reference by all that the checks look at, so that a profile
// adds only what it changes.
func use(ref *Reference) string {
	o := ref.Origin
	facts := []any{ref.Image, o.Via, o.Kind, o.Name, o.Namespace, o.Container, o.Field}
	if ref.Workload != nil {
		pod := ref.Workload.Pod
		facts = append(facts, pod.NodeSelector, pod.Affinity, pod.Tolerations, pod.OS, pod.NodeName, pod.RuntimeClassName, pod.ImagePullSecrets)
	}
	if ref.Container != nil {
		facts = append(facts, ref.Container.Command, ref.Container.Args)
	}
	key, _ := json.Marshal(facts) // plain data
	return string(key)
}

// remark adds a release's notes and unread dependencies, each once.
func (r *chartReader) remark(release *helm.Release) {
	for _, note := range release.Notes {
		r.note(note)
	}
	for _, unread := range release.Unread {
		origin := report.Origin{Written: unread.Name, Via: report.Declared, Field: unread.Dependency, File: unread.File, Line: unread.Line}
		r.chartUnread(unread.Name, origin, unread.Err)
	}
}

// unnamed matches what is left of an image whose name the user is meant to supply.
var unnamed = regexp.MustCompile(`^([^/]*/)?([:@].*)?$|<nil>`)

// optional adds the images that only switched-off components use.
func (r *chartReader) optional(ctx context.Context, name string, release *helm.Release) error {
	always, containers := maps.Clone(r.images), map[[4]string]bool{}
	var blank []string
	notes, err := release.Optional(ctx, func(variant helm.Variant) {
		r.nextRender().optional = true
		r.take(ctx, variant.Release, func(ref *Reference) bool {
			o := &ref.Origin
			if ref.Err != nil && (variant.Partial || unnamed.MatchString(o.Written)) {
				what := o.Kind + " " + o.Name
				if !slices.Contains(blank, what) && !always[ref.Image] {
					blank = append(blank, what)
				}
				return false
			}
			if isPulled(o.Via) {
				o.Via = report.Optional
			}
			// Each container counts once, as the simplest set of switches renders it.
			container := [4]string{ref.Image, o.Kind, o.Name, o.Container}
			first := ref.Workload != nil && !containers[container]
			containers[container] = true
			counts, known := r.images[ref.Image]
			replacesGuess := !counts && o.Via == report.Optional
			addsContainer := first && !always[ref.Image]
			return !known || replacesGuess || addsContainer
		})
	})
	if len(blank) > 0 {
		notes = append(notes, "--optional found no whole image in the values for "+strings.Join(blank, ", ")+"; name one in a profile.")
	}
	r.result.Notes = append(r.result.Notes, notes...)
	if errors.Is(err, helm.ErrTooManySwitches) {
		r.unread(Unread{Name: name, Origin: report.Origin{Via: report.Declared, File: name}, Check: report.Unresolved, Err: err,
			Remedy: remedy.Say("Leave out --optional, and name the components that you ship in profiles. Or settle switches with --set, which are then not tried.")})
		return nil
	}
	return err
}

// noteUnrendered says which images in the values no render used.
func (r *chartReader) noteUnrendered(name string, release *helm.Release) {
	keys := release.Unrendered(r.rendered)
	if len(keys) == 0 || len(release.Unread) > 0 { // an absent dependency may be what uses them
		return
	}
	advice := "Add --optional, or a profile in the policy."
	if r.opts.Chart.Optional {
		advice = "No switch brought them out; name their values in a profile."
	}
	r.result.Notes = append(r.result.Notes, fmt.Sprintf("The values of %s name images that were not rendered: %s. %s", name, phrase.Some(keys, 5), advice))
}
