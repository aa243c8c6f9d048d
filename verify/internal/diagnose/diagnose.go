// Package diagnose explains why a cluster's pods do not run. It reads their
// statuses, and has package check examine the images of those that are stuck.
package diagnose

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/kube/cluster"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify/internal/check"
)

// Pods gives a finding for each pod that does not run.
func Pods(ctx context.Context, r *check.Run, pods []cluster.Pod) (*report.Report, error) {
	r.Policy, r.Unreleased = visibilityOnly(r.Policy), nil
	var stuck []*stuckPod
	for _, pod := range pods {
		if p := readPod(pod); p != nil {
			stuck = append(stuck, p)
		}
	}
	images := stuckImages(ctx, r, stuck)
	deployed := make([]*check.Deployed, len(images))
	for i, s := range images {
		deployed[i] = &s.Deployed
	}
	notes, err := r.Examine(ctx, deployed)
	if err != nil {
		return nil, err
	}
	out := &report.Report{SchemaVersion: report.SchemaVersion, Deep: r.Deep, Notes: append(summaryNotes(r, pods, stuck), notes...)}
	for _, s := range images {
		out.Findings = append(out.Findings, s.causes()...)
		s.Summary.Image = s.named
		if len(s.Summary.Required) > 0 && len(r.Platforms) == 0 {
			s.Summary.RequiredBy = report.ByNodes
		}
		out.Images = append(out.Images, s.Summary)
		for _, skip := range s.Skipped {
			skip.Image = s.named
			out.Skipped = append(out.Skipped, skip)
		}
	}
	out.Findings = append(out.Findings, otherCauses(r, stuck)...)
	out.Sort()
	out.Judge(r.FailOn)
	return out, nil
}

func visibilityOnly(p *policy.Policy) *policy.Policy {
	kept := &policy.Policy{Deep: p.Deep, Visibility: p.Visibility}
	for _, rule := range p.Rules {
		kept.Rules = append(kept.Rules, policy.Rule{Match: rule.Match, Visibility: rule.Visibility})
	}
	return kept
}

// stuckImage is an image of containers that are stuck at the same stage.
type stuckImage struct {
	check.Deployed
	// named is its full name in the pods. The one checked may have a digest added.
	named string
	// aside and advice say how what was checked differs from what the tag holds.
	aside  string
	advice remedy.Steps
	// symptoms has an element for each of the references.
	symptoms []*symptom
}

// stuckImages groups the stuck containers by what a registry must be asked for them.
func stuckImages(ctx context.Context, r *check.Run, pods []*stuckPod) []*stuckImage {
	type key struct {
		image, pulled string
		stage         check.Stage
		anonymous     bool
	}
	groups := map[key]*stuckImage{}
	var images []*stuckImage
	for _, p := range pods {
		for _, sy := range p.symptoms {
			// Only a failed pull can be for want of credentials: any other worked, or may yet.
			anonymous := sy.stage == check.Pulling && len(p.Object.Spec.ImagePullSecrets) == 0
			ref := sy.reference()
			k := key{ref.Image, sy.pulled, sy.stage, anonymous}
			if groups[k] == nil {
				groups[k] = &stuckImage{Deployed: check.Deployed{Stage: sy.stage, Anonymous: anonymous}, named: ref.Image}
				images = append(images, groups[k])
			}
			s := groups[k]
			s.symptoms = append(s.symptoms, sy)
			s.References = append(s.References, ref)
			s.Platforms = append(s.Platforms, platformsOf(r, p))
		}
	}
	var wg sync.WaitGroup
	for k, s := range groups {
		wg.Go(func() {
			name := s.pin(ctx, r.Client, k.pulled)
			for i := range s.References {
				s.References[i].Image = name
			}
		})
	}
	wg.Wait()
	return images
}

// pin returns the name under which the registry holds what the node pulled,
// which is no longer the tag's if that has moved.
func (s *stuckImage) pin(ctx context.Context, client *inspect.Client, pulled string) string {
	ref, err := imageref.Parse(s.named)
	if err != nil || pulled == "" || ref.Digest != "" {
		return s.named
	}
	none := func(report.Platform) bool { return false }
	now := client.Image(ctx, s.named, none)
	tagUnreadable := now.Err != nil && !errors.Is(now.Err, fs.ErrNotExist)
	if now.Digest == pulled || tagUnreadable {
		return s.named
	}
	if errors.Is(client.Image(ctx, ref.WithDigest(pulled).String(), none).Err, fs.ErrNotExist) {
		s.aside = fmt.Sprintf("the node pulled %s, which is no longer in the registry, so the tag was checked", imageref.ShortDigest(pulled))
		return s.named
	}
	s.aside = "the node pulled " + imageref.ShortDigest(pulled)
	if now.Err == nil {
		if !slices.ContainsFunc(now.Entries, func(e inspect.Entry) bool { return e.Digest == pulled }) {
			s.aside += ", and the tag has moved since"
		}
		if len(now.Platforms()) > 0 {
			s.advice = remedy.Say("The tag now holds %s, for %s. A node keeps what it has pulled, so if that is the mended image, pin it or set imagePullPolicy: Always.",
				imageref.ShortDigest(now.Digest), platform.Join(now.Platforms()))
		}
	}
	ref.Digest = pulled
	return ref.String()
}

// platformsOf returns the platforms that the pod's node may have. It is empty
// when nothing tells.
func platformsOf(r *check.Run, p *stuckPod) []report.Platform {
	if n := r.Cluster.ByName[p.Object.Spec.NodeName]; n != nil && n.Platform != "" {
		if i := slices.IndexFunc(r.Platforms, func(given report.Platform) bool { return schedule.Alike(given, n.Platform) }); i >= 0 {
			return r.Platforms[i : i+1]
		}
		return []report.Platform{n.Platform}
	}
	pod := schedule.NewPod(&p.Object.Spec, false)
	if len(r.Platforms) > 0 {
		return slices.DeleteFunc(slices.Clone(r.Platforms), func(given report.Platform) bool { return !pod.Admits(given) })
	}
	if systems := pod.Systems(); len(systems) > 0 && len(pod.Invites(systems[0])) == 1 && !pod.Admits(report.Platform(systems[0]+"/other")) {
		return pod.Invites(systems[0])
	}
	return nil
}

// causes returns the image's faults that explain a symptom, and marks those.
func (s *stuckImage) causes() []report.Finding {
	var findings []report.Finding
	for _, cause := range s.Causes {
		var explained []*symptom
		cause.Origins = nil
		for _, i := range cause.About {
			if cause.Check != report.ShortName || s.symptoms[i].blamesShortName() {
				explained = append(explained, s.symptoms[i])
				cause.Origins = append(cause.Origins, s.References[i].Origin)
			}
		}
		if len(explained) > 0 {
			findings = append(findings, s.explain(cause.Finding, explained))
		}
	}
	for i, sy := range s.symptoms {
		sy.ruledOut = s.ruledOut(s.Platforms[i])
	}
	return findings
}

// explain words a finding about the image as the cause of some symptoms.
func (s *stuckImage) explain(f report.Finding, symptoms []*symptom) report.Finding {
	if f.Check == report.ShortName {
		f.Severity = report.Error
	}
	for _, sy := range symptoms {
		sy.explained = sy.explained || f.Severity == report.Error
	}
	// A pod that has failed for good fails the run only if the cause is known.
	if f.Check == report.Unreachable && !slices.ContainsFunc(symptoms, func(sy *symptom) bool { return !sy.pod.over() }) {
		f.Severity = report.Warning
	}
	first := symptoms[0]
	lead := fmt.Sprintf("%s (%s): ", podsOf(symptoms), first.reason)
	f.Image, f.Message = s.named, lead+f.Message
	if f.PlatformAt > 0 {
		f.PlatformAt += len(lead)
	}
	if s.aside != "" {
		f.Message += "; " + s.aside
	}
	switch f.Check {
	case report.Unreachable:
		f.Message += quoted("kubelet", first.detail)
		if s.Stage == check.Pulling && s.fails(fs.ErrPermission) {
			remedy.Set(&f, remedy.Text(first.pullAdvice()).Then(f.Steps))
		}
	case report.NotPublic:
	default:
		remedy.Set(&f, s.advice.Then(f.Steps))
	}
	return f
}

// fails reports whether the registry answered with this kind of error.
func (s *stuckImage) fails(kind error) bool { return s.Image != nil && errors.Is(s.Image.Err, kind) }

// ruledOut says what is known of an image that explains nothing.
func (s *stuckImage) ruledOut(held []report.Platform) string {
	switch {
	case s.Injected:
		return "is the name that Istio's webhook replaces, and the pod was made without the webhook"
	case s.fails(fs.ErrNotExist):
		return "is not in the registry, so it could not be checked"
	case s.Image == nil || s.Image.Err != nil:
		return "could not be checked"
	case len(held) == 0:
		return "has " + cmp.Or(platform.Join(s.Image.Platforms()), "no platform") + ", but the platform of the node is not known"
	case s.Image.Visibility == report.Private && s.Stage == check.Pulling:
		return "is private, exists and has " + platform.Join(held)
	case s.aside != "":
		return "has " + platform.Join(held) + " (" + s.aside + ")"
	}
	return "exists and has " + platform.Join(held)
}

// summaryNotes says how many pods there are, and what the verdict leaves out.
func summaryNotes(r *check.Run, pods []cluster.Pod, stuck []*stuckPod) []string {
	waits, unready, nodeless := 0, 0, 0
	for _, p := range stuck {
		if !p.over() {
			waits++
		}
		name := p.Object.Spec.NodeName
		needsNodeData := name != "" || len(r.Cluster.Nodes) == 0
		if needsNodeData && r.Cluster.ByName[name] == nil {
			nodeless++
		}
	}
	for _, pod := range pods {
		status := &pod.Object.Status
		if status.Phase == corev1.PodRunning && readPod(pod) == nil && slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready }) {
			unready++
		}
	}
	notes := []string{fmt.Sprintf("%s, %d stuck. Only the images of stuck pods are checked.", phrase.Count(len(pods), "pod"), waits)}
	if failed := len(stuck) - waits; failed > 0 {
		notes = append(notes, fmt.Sprintf("Failed for good, which is an error only where the image is the culprit: %s.", phrase.Count(failed, "pod")))
	}
	if unready > 0 {
		notes = append(notes, fmt.Sprintf("Running but not ready, which does not count as stuck: %s.", phrase.Count(unready, "pod")))
	}
	if nodeless > 0 {
		notes = append(notes, fmt.Sprintf("The nodes of %s are not known. To check platforms and taints, add them (kubectl get nodes -o yaml) with --nodes, or give --platforms.", phrase.Count(nodeless, "stuck pod")))
	}
	return notes
}
