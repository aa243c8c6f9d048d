package check

import (
	"fmt"
	"path"
	"slices"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// olm-related-images fires when a CSV deploys an image that its relatedImages
// omit. It may have no such list, unless it promises disconnected use.
var olmRelatedImagesCheck = definition{
	check:   report.OLMRelatedImages,
	title:   "not in relatedImages",
	release: olmRelatedImages,
	Explanation: report.Explanation{
		Cause: "Tools that mirror an operator for a disconnected cluster copy the images in `spec.relatedImages`. " +
			"This ClusterServiceVersion deploys an image that is not in that list, or promises disconnected use and has no list.",
		Example: `
relatedImages:
  - name: manager
    image: ghcr.io/acme/operator:1.4.0    # but not its proxy sidecar`,
		Remedy: "Add the image to `spec.relatedImages`, spelled as the deployment spells it.",
	},
}

func olmRelatedImages(_ *Run, subjects []*subject) []finding {
	var findings []finding
	for _, o := range operators(subjects) {
		if len(o.RelatedImages) == 0 && !o.Disconnected {
			continue
		}
		related := make([]imageref.Ref, len(o.RelatedImages))
		for i, name := range o.RelatedImages {
			related[i], _ = imageref.Parse(name) // one that does not parse covers nothing
		}
		for _, p := range o.pulls {
			// It deploys what its pods pull, and what their env and arguments name.
			s, deployed := p.subject, p.Workload != nil || p.Origin.Container != ""
			// A name that is wrong in itself has its finding already.
			if !deployed || s.ref.Path == "" || s.scaffold() != "" || s.injected() {
				continue
			}
			if slices.ContainsFunc(related, func(listed imageref.Ref) bool { return samePull(listed, s.ref) }) {
				continue
			}
			message := fmt.Sprintf("%s deploys it, but its relatedImages omit it, so a mirror for a disconnected cluster may lack it", o.Origin.Name)
			if len(related) == 0 {
				message = fmt.Sprintf("%s deploys it and promises disconnected use, but has no relatedImages, so a mirror may lack it", o.Origin.Name)
			}
			if i := slices.IndexFunc(related, func(listed imageref.Ref) bool { return listed.Repository() == s.ref.Repository() }); i >= 0 {
				message += " (they list " + related[i].String() + ")"
			}
			findings = append(findings, s.finding(report.OLMRelatedImages, "", []*use{p.use}, message,
				remedy.Say("Add it to spec.relatedImages:").Show(fmt.Sprintf("- {name: %s, image: %q}", path.Base(s.ref.Path), s.name))))
		}
	}
	return merged(findings)
}

// samePull reports whether two references ask a registry for the same thing. A
// tag beside a digest is not asked for.
func samePull(a, b imageref.Ref) bool {
	if a.Repository() != b.Repository() || a.Digest != b.Digest {
		return false
	}
	return a.Digest != "" || a.Tag == b.Tag
}
