package starter

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Survey gives the draft its platforms and rules. verify runs the gate, so that
// "supports" means just what it will mean later: scheduling and OLM labels
// count, and weak evidence does not.
func (d *Draft) Survey(verify func(*policy.Policy) (*report.Report, error)) error {
	r, err := verify(d.Policy())
	if err != nil {
		return err
	}
	d.noteVisibility(r)
	d.choosePlatforms(r)
	var extra []report.Platform
	if !d.given {
		extra = sharedPlatforms(r)
	}
	if len(extra) > 0 {
		wider := d.Policy()
		wider.Platforms = platform.Set(slices.Concat(d.platforms, extra))
		if r, err = verify(wider); err != nil {
			return err
		}
		d.addPlatforms(extra, r)
	}
	if r, err = verify(d.Policy()); err != nil {
		return err
	}
	d.failing = errorsIn(r)
	return nil
}

func errorsIn(r *report.Report) []report.Finding {
	return slices.DeleteFunc(slices.Clone(r.Findings), func(f report.Finding) bool { return f.Severity != report.Error })
}

// running returns the images that were read and run somewhere, and on which a release depends.
func running(r *report.Report) []report.Image {
	return slices.DeleteFunc(slices.Clone(r.Images), func(image report.Image) bool {
		certain := slices.ContainsFunc(image.Origins, func(o report.Origin) bool { return !o.Via.Weak() })
		return len(image.Platforms) == 0 || !certain
	})
}

// gaps says, by image and platform, why the image cannot be promised there.
type gaps map[string]map[report.Platform]string

func (g gaps) add(image string, p report.Platform, why string) {
	if g[image] == nil {
		g[image] = map[report.Platform]string{}
	}
	g[image][p] = why
}

// findGaps finds the platforms that were never offered. One that is offered and
// broken is a fault, which no rule should excuse.
func (d *Draft) findGaps(r *report.Report) gaps {
	g, errors := gaps{}, errorsIn(r)
	for _, f := range errors {
		if f.Check == report.PlatformMissing {
			g.add(f.Image, f.Platform, fmt.Sprintf("It has no %s image.", f.Platform))
		}
	}
	for _, f := range errors {
		if f.Check != report.Unschedulable && f.Check != report.OLMLabels {
			continue
		}
		images := containersOf(f.Origins[0], running(r))
		if f.Platform == "" || slices.ContainsFunc(images, func(image report.Image) bool { return g[image.Image][f.Platform] != "" }) {
			continue // one narrowed image narrows its pod or operator
		}
		why := sentence(f.Message)
		// An image that another pod runs there must stay held to the platform.
		own := slices.DeleteFunc(slices.Clone(images), func(image report.Image) bool {
			if !slices.Contains(image.Required, f.Platform) {
				return false
			}
			return f.Check == report.Unschedulable || runsOutside(f.Origins[0].Kind, image)
		})
		for _, image := range own {
			g.add(image.Image, f.Platform, why)
		}
		if len(own) == 0 && len(images) > 0 {
			d.waive(images[0], f)
		}
	}
	return g
}

// runsOutside reports whether an object of another kind runs the image.
func runsOutside(kind string, image report.Image) bool {
	return slices.ContainsFunc(image.Origins, func(o report.Origin) bool { return o.Via == report.Container && o.Kind != kind })
}

// containersOf returns the images that the object at origin runs.
func containersOf(object report.Origin, images []report.Image) []report.Image {
	return slices.DeleteFunc(images, func(image report.Image) bool {
		return !slices.ContainsFunc(image.Origins, func(o report.Origin) bool {
			return o.Via != report.Indirect && o.Kind == object.Kind && o.Name == object.Name && o.Namespace == object.Namespace && o.File == object.File
		})
	})
}

func (d *Draft) waive(image report.Image, f report.Finding) {
	for _, o := range f.Origins {
		waiver := policy.Rule{Match: glob.Literal(image.Image), Object: o.Kind + "/" + o.Name, Ignore: []report.Check{f.Check}, Reason: f.Message}
		same := func(r rule) bool {
			return r.Match == waiver.Match && r.Object == waiver.Object && slices.Contains(r.Ignore, f.Check)
		}
		if !slices.ContainsFunc(d.rules, same) {
			d.rules = append(d.rules, rule{waiver, fmt.Sprintf("Other pods run it on %s, so it is still held to that.", f.Platform)})
		}
	}
}

// choosePlatforms keeps the platforms that at least half of the images support,
// and adds a rule for each image that supports fewer or more.
func (d *Draft) choosePlatforms(r *report.Report) {
	asked, images, g := d.platforms, running(r), d.findGaps(r)
	supported := map[string][]report.Platform{}
	votes := map[report.Platform]int{}
	for _, image := range images {
		supported[image.Image] = slices.DeleteFunc(slices.Clone(asked), func(p report.Platform) bool { return g[image.Image][p] != "" })
		for _, p := range supported[image.Image] {
			votes[p]++
		}
	}
	usual := slices.DeleteFunc(slices.Clone(asked), func(p report.Platform) bool { return 2*votes[p] < len(images) })
	if !d.given && len(usual) > 0 {
		d.platforms = usual
	}
	for _, p := range asked {
		if !slices.Contains(d.platforms, p) {
			d.remarks = append(d.remarks, fmt.Sprintf("%s is left out: %d of %d images support it.", p, votes[p], len(images)))
		}
	}
	for _, image := range images {
		d.addRule(image, supported, g[image.Image])
	}
}

// addRule holds an image to what it supports, where that is not what the policy requires.
func (d *Draft) addRule(image report.Image, supported map[string][]report.Platform, gaps map[report.Platform]string) {
	has := supported[image.Image]
	var reasons []string
	for _, p := range d.platforms {
		if gaps[p] != "" {
			reasons = append(reasons, gaps[p])
		}
	}
	if len(has) == 0 {
		has = slices.DeleteFunc(platform.Set(image.Platforms), func(p report.Platform) bool { return !platform.Valid(p) || gaps[p] != "" })
	}
	if len(has) == 0 || slices.Equal(has, d.platforms) {
		return
	}
	// An exception is for this version alone. A promise also holds for the next.
	match := image.Image
	if len(reasons) == 0 {
		reasons, match = []string{"It supports more than most, and must keep that."}, widestName(image.Image, supported)
	}
	if match = glob.Literal(match); slices.ContainsFunc(d.rules, func(r rule) bool { return r.Match == match && r.Platforms != nil }) {
		return
	}
	if file := image.Origins[0].File; file != "" {
		reasons = append(reasons, "Named in "+file+".")
	}
	d.rules = append(d.rules, rule{policy.Rule{Match: match, Platforms: has}, strings.Join(reasons, " ")})
}

// widestName returns an image's repository, unless other images there support other platforms.
func widestName(image string, supported map[string][]report.Platform) string {
	for other, has := range supported {
		if repository(other) == repository(image) && !slices.Equal(has, supported[image]) {
			return image
		}
	}
	return repository(image)
}

func repository(image string) string {
	ref, err := imageref.Parse(image)
	if err != nil {
		return image
	}
	return ref.Repository()
}

// sharedPlatforms returns the Linux platforms besides the default ones that every
// image serves. One for Windows is no promise about a whole release.
func sharedPlatforms(r *report.Report) []report.Platform {
	images := running(r)
	var offered []report.Platform
	for _, image := range images {
		offered = append(offered, image.Platforms...)
	}
	return slices.DeleteFunc(platform.Set(offered), func(p report.Platform) bool {
		lacks := func(image report.Image) bool { return !platform.Served(image.Platforms, p) }
		return !platform.Valid(p) || platform.OS(p) != "linux" || platform.Served(platform.Default(), p) || slices.ContainsFunc(images, lacks)
	})
}

// addPlatforms requires those of extra that r, which required them all, does not rule out.
func (d *Draft) addPlatforms(extra []report.Platform, r *report.Report) {
	errors := errorsIn(r)
	for _, p := range extra {
		if i := slices.IndexFunc(errors, func(f report.Finding) bool { return f.Platform == p }); i >= 0 {
			d.remarks = append(d.remarks, fmt.Sprintf("%s is left out (%s: %s).", p, errors[i].Check, subject(errors[i])))
			continue
		}
		d.platforms = platform.Set(append(d.platforms, p))
		for i, r := range d.rules {
			if r.Platforms != nil {
				d.rules[i].Platforms = platform.Set(append(r.Platforms, p))
			}
		}
	}
}

// noteVisibility records who can pull the images, and from where.
func (d *Draft) noteVisibility(r *report.Report) {
	d.registries = nil
	allPrivate := true
	for _, image := range r.Images {
		ref, err := imageref.Parse(image.Image)
		if err != nil || image.Digest == "" {
			continue
		}
		prefix := ref.Registry
		if owner, _, nested := strings.Cut(ref.Path, "/"); nested {
			prefix += "/" + owner
		}
		d.registries = append(d.registries, prefix)
		if image.Visibility == report.Private {
			d.private = append(d.private, ref.Repository())
		} else {
			allPrivate = false
		}
	}
	d.registries, d.private = set(d.registries), set(d.private)
	if allPrivate && len(d.private) > 0 {
		d.visibility = report.Private
		return
	}
	for _, repository := range d.private {
		private := policy.Rule{Match: glob.Literal(repository), Visibility: report.Private}
		d.rules = append(d.rules, rule{private, "It is private today. Remove this if it is meant to be public."})
	}
}
