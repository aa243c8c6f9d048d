package check

import (
	"fmt"

	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// not-found fires when the registry says that the repository, tag or digest is
// absent.
var notFoundCheck = definition{
	check:    report.NotFound,
	title:    "not in the registry",
	access:   notFound,
	explains: Pulling | Waiting,
	Explanation: report.Explanation{
		Cause: "The registry says that it has no such repository, tag or digest. The image was not pushed yet, its " +
			"tag is spelled another way, or it was deleted. Pods stay in `ImagePullBackOff`.",
		Example: `
appVersion: 1.4.0    # Chart.yaml, and the default tag
ghcr.io/acme/app:v1.4.0 is what the pipeline pushed`,
		Remedy: "Use the near tag that the finding names, or push the image first. `archcheck retag` gives an image a " +
			"second tag. In a pull request that names an image yet to be built, pass `--unreleased GLOB`.",
		Repairable: true, Needs: needsRebuild, Why: "nothing of this release is published under a related name",
	},
}

func notFound(s *subject) []finding {
	if !s.absent() {
		return nil
	}
	if s.onDisk() {
		return s.one(report.NotFound, s.image.Err.Error(), nil)
	}
	where := s.ref.Repository()
	if s.image.Rewritten != "" {
		where += " (asked as " + s.image.Rewritten + ")"
	}
	if s.ref.Digest != "" {
		steps := remedy.Say("Pin a digest that exists, and keep a tag on it so that garbage collection spares it.")
		if s.image.TagDigest != "" {
			steps = remedy.Say("The tag %s exists. If that is the image you mean, pin its digest:", s.ref.Tag).Show(s.pinned(s.image.TagDigest))
		}
		return s.one(report.NotFound, where+" has no manifest with this digest", steps)
	}
	h := s.hints
	lead := "Publish this tag, or use one that exists"
	if s.others != "" {
		lead = "Use a tag that exists"
	}
	message, steps := fmt.Sprintf("%s has no tag %s", where, s.ref.Tag), remedy.Text(lead+".")
	useAlias := remedy.Say("The tag %s exists. Use it%s, or publish it as %s too:", h.alias, s.setting(), s.ref.Tag)
	toAlias := report.Proposal{Kind: report.EditTag, Tag: h.alias}
	switch {
	case h.alias != "" && s.others != "":
		steps = remedy.Say("The tag %s exists. Use it%s.", h.alias, s.setting()).Propose(toAlias)
	case h.alias != "" && s.data():
		// Named alone, as fix would be given it, an artifact is taken for an image.
		steps = useAlias.Run("archcheck", "retag", s.asked().WithTag(h.alias).String(), "--tag", s.asked().String()).Propose(toAlias)
	case h.alias != "" && h.aliasWhole:
		steps = useAlias.Run(s.fixCommand()...).Propose(toAlias)
	case len(s.required) > 0 && len(h.builds) == len(s.required):
		steps = remedy.Say("Only its per-platform builds are published: %s. Assemble them:", s.buildNames(s.required)).Run(s.fixCommand()...)
	case h.alias != "":
		steps = remedy.Say("The tag %s exists, but lacks a required platform. Mend it, and use it%s.", h.alias, s.setting()).Propose(toAlias)
	case len(h.near) > 0:
		steps = remedy.Say("%s%s. Nearest: %s.", lead, s.setting(), phrase.List(h.near))
	case h.noRepository:
		message, steps = fmt.Sprintf("the repository %s does not exist", where), remedy.Say("Correct the name, or publish the image there.")
	}
	return s.one(report.NotFound, message, steps)
}
