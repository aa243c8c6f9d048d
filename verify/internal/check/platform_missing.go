package check

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// platform-missing fires when no entry serves a platform that some use is held
// to, and no other finding accounts for that.
var platformMissingCheck = definition{
	check: report.PlatformMissing,
	title: "lacks a platform",
	content: func(s *subject) []finding {
		return slices.Concat(platformMissing(s), systemMissing(s), artifactNamedAsImage(s))
	},
	explains: Pulling | Starting | Waiting | Blocked,
	Explanation: report.Explanation{
		Cause: "The image has no entry for a platform that is required and that its workload can be scheduled on. " +
			"With an index, the pull fails with `no match for platform`. With a lone manifest it succeeds, and " +
			"the container dies with `exec format error`. A lower variant serves a higher one, but another " +
			"architecture never does. An OLM bundle needs its platforms only if it is an index, and a Wasm image " +
			"under a runtime class needs none.",
		Example: `
required:                    linux/amd64, linux/arm64
ghcr.io/acme/operator:0.1.0  linux/arm64`,
		Remedy: "Build the platform and add it with `archcheck assemble`; `archcheck fix` does so when the build is " +
			"already under a sibling tag such as `0.1.0-amd64`. Or move to the release that the finding names. If " +
			"a digest pins one platform's manifest, pin the index's digest. If the image is meant for fewer " +
			"platforms, say so in a policy rule and give its pod a `nodeSelector`.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

func platformMissing(s *subject) []finding {
	var findings []finding
	lacking := s.lacking()
	for _, p := range lacking {
		uses := s.usesWhere(func(u *use) bool { return slices.Contains(u.held, p) })
		f := s.finding(report.PlatformMissing, p, uses, "", s.missingRemedy(p, lacking))
		f.aroundPlatform("it has no ", " image: "+s.holding(p))
		f.advisory = !slices.ContainsFunc(uses, func(u *use) bool { return s.binds(u, p) })
		findings = append(findings, f)
	}
	return findings
}

// holding says what the image has instead of p.
func (s *subject) holding(p report.Platform) string {
	has := s.image.Platforms()
	text := "the index lists " + platform.Join(has)
	switch {
	case s.holdsBuildCache():
		return "it is a build cache, not an image that runs"
	case len(has) == 0 && s.image.Index:
		return "the index lists no image that runs"
	case len(has) == 0 && s.image.Entries[0].Attestation:
		return "it is an attestation (unknown/unknown), not an image that runs"
	case len(has) == 0:
		return "it is an artifact, not an image that runs"
	case !s.image.Index:
		text = "it is a lone " + platform.Join(has) + " image"
	}
	if i := slices.IndexFunc(has, func(h report.Platform) bool { return platform.Serves(p, h) }); i >= 0 {
		text += fmt.Sprintf(", and %s needs a newer CPU", has[i])
	}
	return text
}

func (s *subject) missingRemedy(p report.Platform, lacking []report.Platform) remedy.Steps {
	if s.holdsBuildCache() {
		return buildCacheRemedy
	}
	if s.bundleIndex() {
		return remedy.Say("OLM unpacks a bundle on a node, which takes only its own platform from an index. Publish the bundle as a lone manifest, " +
			"which any node can pull: build it for one platform, with --provenance=false.")
	}
	h := s.hints
	if h.parent != nil && h.parent.Select(p) != nil {
		return s.repin(h.parent, "The digest names one child of the index at %s. Pin the index instead%s:")
	}
	if e := s.hidden(p); e != nil && s.ref.Digest == "" && s.others == "" {
		return remedy.Say("It has the image, but %s. Correct the entry from its config:", disagreement(e)).Run(s.fixCommand()...)
	}
	var ways remedy.Steps
	if h.builds[p] != "" && s.ref.Digest == "" && s.others == "" {
		ways = ways.Say("This release's missing build is published as %s. Add it to the tag:", s.buildNames(lacking)).Run(s.fixCommand()...)
	}
	if h.release != nil {
		release, _ := imageref.Parse(h.release.Name)
		lead, name, bump := "Use", release.Tag, report.Proposal{Kind: report.EditBump, Tag: release.Tag}
		if h.builds[p] != "" && s.others == "" {
			lead = "Or use"
		}
		if s.ref.Digest != "" {
			name, bump.Digest = name+"@"+h.release.Digest, h.release.Digest
		}
		ways = ways.Say("%s %s, the nearest release that has every required platform%s.", lead, name, s.setting()).Propose(bump)
	}
	unbuilt := slices.DeleteFunc(slices.Clone(lacking), func(p report.Platform) bool { return h.builds[p] != "" })
	switch {
	case s.others != "":
		return ways.Then(s.acceptRemedy(report.PlatformMissing, p))
	case len(ways) > 0:
		return ways
	}
	rejected, otherwise := "", "narrow this image's `platforms` in the policy"
	if s.run.diagnosing {
		otherwise = "keep the pod off such nodes with a nodeSelector"
	}
	for _, why := range h.rejected[p] {
		rejected += why + ". "
	}
	if s.ref.Digest != "" {
		return remedy.Say("Pin the digest of an index that has %s%s, or %s.", platform.Join(lacking), s.setting(), otherwise)
	}
	tag := s.asked()
	ways = remedy.Say("%sBuild it for %s and add the build to the tag, or %s.", rejected, platform.Join(unbuilt), otherwise).
		Run("archcheck", "assemble", "--tag", tag.String(), "BUILD")
	if !s.image.Index && len(s.image.Platforms()) > 0 {
		ways = ways.Say("If one job's push overwrote another's, that image may still be there, under the digest in its job's log:").
			Run("archcheck", "assemble", tag.Repository()+"@DIGEST", "--tag", tag.String())
	}
	return ways
}

// hidden returns the entry that would serve p if it were not listed as a higher variant, or nil.
func (s *subject) hidden(p report.Platform) *inspect.Entry {
	whole := cmp.Or(s.hints.whole, s.image)
	for _, e := range whole.Entries {
		if understated(e) && platform.Serves(e.Config.Platform, p) && builds.CanRelabel(whole, &e, s.required) {
			return &e
		}
	}
	return nil
}

// systemMissing holds the image of a workload for another OS to having an entry
// for that OS, of whatever architecture the workload admits.
func systemMissing(s *subject) []finding {
	var findings []finding
	has := s.image.Platforms()
	unknownAndReported := func(e inspect.Entry) bool { return e.Target() == "" && s.accountsFor(e, "") }
	if s.data() || slices.ContainsFunc(s.image.Entries, unknownAndReported) {
		return nil
	}
	for _, u := range s.uses {
		if u.system == "" {
			continue
		}
		pod := schedule.NewPod(&u.Workload.Pod, false)
		if slices.ContainsFunc(has, func(p report.Platform) bool { return platform.OS(p) == u.system && pod.Admits(p) }) {
			continue
		}
		p := append(pod.Invites(u.system), platform.New(u.system, "amd64", ""))[0]
		f := s.finding(report.PlatformMissing, p, []*use{u}, "", remedy.Say("Name the %s build here, or correct the workload's kubernetes.io/os selector.", u.system))
		f.aroundPlatform("its workload runs only on "+u.system+", and it has no ", " image: "+s.holding(p))
		findings = append(findings, f)
	}
	return merged(findings)
}
