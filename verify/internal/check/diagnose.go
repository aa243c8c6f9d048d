package check

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Pod is a pod of a cluster, with its status.
type Pod struct {
	Object *corev1.Pod
	// Origin names the pod's owner, and locates the pod in a dump. It defaults
	// to the pod's own name.
	Origin report.Origin
	// Lines gives the line of each container's image, by the container's name.
	Lines map[string]int
}

// Diagnose explains why pods do not run. Each that is Pending, cannot pull or
// is crash-looping gets an error: for its image, for its placement or else
// [report.Unexplained]. Other pods cost no request to a registry.
//
// An image is held to the platform of its pod's node, among opts.Nodes.
// opts.Platforms adds the variant, and stands in for nodes that are not given.
// Of the policy, only deep and visibility count: no waiver makes a pod run.
func Diagnose(ctx context.Context, pods []Pod, opts Options) (*report.Report, error) {
	opts.Policy, opts.Unreleased = visibilityOnly(opts.Policy), nil
	r := newRun(opts)
	r.diagnosing = true
	out := &report.Report{SchemaVersion: report.SchemaVersion, Deep: r.Deep}
	var patients []*patient
	for _, pod := range pods {
		if p := triage(pod); p != nil {
			patients = append(patients, p)
		}
	}
	suspects := r.suspects(ctx, patients)
	subjects := make([]*subject, len(suspects))
	for i, s := range suspects {
		subjects[i] = s.subject
	}
	if err := r.gather(ctx, subjects); err != nil {
		return nil, err
	}
	for _, s := range suspects {
		out.Findings = append(out.Findings, s.culprits()...)
		image := s.summary()
		if image.Image = s.named; len(image.Required) > 0 && len(r.Platforms) == 0 {
			image.RequiredBy = report.ByNodes
		}
		out.Images = append(out.Images, image)
		for _, skip := range s.skipped {
			skip.Image = s.named
			out.Skipped = append(out.Skipped, skip)
		}
	}
	out.Findings = append(out.Findings, r.otherCauses(patients)...)
	out.Notes = r.census(pods, patients)
	out.Sort()
	out.Judge(r.FailOn)
	return out, nil
}

func visibilityOnly(p *policy.Policy) *policy.Policy {
	if p == nil {
		return nil
	}
	kept := &policy.Policy{Deep: p.Deep, Visibility: p.Visibility}
	for _, rule := range p.Rules {
		kept.Rules = append(kept.Rules, policy.Rule{Match: rule.Match, Visibility: rule.Visibility})
	}
	return kept
}

// suspect is an image of containers that are stuck at the same stage.
type suspect struct {
	*subject
	// named is its full name in the pods. The subject's may have a digest added.
	named string
	// aside and advice say how what was checked differs from what the tag holds.
	aside, advice string
	symptoms      map[*use]*symptom
}

// suspects groups the stuck containers by what a registry must be asked for them.
func (r *run) suspects(ctx context.Context, patients []*patient) []*suspect {
	type key struct {
		image, pulled string
		stage         stage
		anonymous     bool
	}
	groups := map[key][]*symptom{}
	var keys []key
	for _, p := range patients {
		for _, sy := range p.symptoms {
			// Only a failed pull can be for want of credentials: any other worked, or may yet.
			k := key{sy.reference().Image, sy.pulled, sy.stage, sy.stage == pulling && len(p.Object.Spec.ImagePullSecrets) == 0}
			if groups[k] == nil {
				keys = append(keys, k)
			}
			groups[k] = append(groups[k], sy)
		}
	}
	suspects := make([]*suspect, len(keys))
	var wg sync.WaitGroup
	for i, k := range keys {
		wg.Go(func() {
			s := &suspect{named: k.image, symptoms: map[*use]*symptom{}}
			name := s.pin(ctx, r.Client, k.pulled)
			refs := make([]discover.Reference, len(groups[k]))
			for j, sy := range groups[k] {
				refs[j] = sy.reference()
				refs[j].Image = name
			}
			s.subject = r.newSubject(refs)
			if !k.anonymous || s.visibility != report.Public {
				s.visibility = report.Any
			}
			for j, u := range s.uses {
				u.held, s.symptoms[u] = r.platformsOf(groups[k][j].patient), groups[k][j]
				s.required = platform.Set(append(s.required, u.held...))
			}
			suspects[i] = s
		})
	}
	wg.Wait()
	return suspects
}

// pin returns the name under which the registry holds what the node pulled,
// which is no longer the tag's if that has moved.
func (s *suspect) pin(ctx context.Context, client *inspect.Client, pulled string) string {
	ref, err := imageref.Parse(s.named)
	if err != nil || pulled == "" || ref.Digest != "" {
		return s.named
	}
	none := func(report.Platform) bool { return false }
	now := client.Image(ctx, s.named, none)
	if now.Digest == pulled || now.Err != nil && !errors.Is(now.Err, fs.ErrNotExist) {
		return s.named
	}
	if errors.Is(client.Image(ctx, ref.WithDigest(pulled).String(), none).Err, fs.ErrNotExist) {
		s.aside = fmt.Sprintf("the node pulled %s, which is no longer in the registry, so the tag was checked", imageref.ShortDigest(pulled))
		return s.named
	}
	if s.aside = "the node pulled " + imageref.ShortDigest(pulled); now.Err == nil {
		if !slices.ContainsFunc(now.Entries, func(e inspect.Entry) bool { return e.Digest == pulled }) {
			s.aside += ", and the tag has moved since"
		}
		if len(now.Platforms()) > 0 {
			s.advice = fmt.Sprintf("The tag now holds %s, for %s. A node keeps what it has pulled, so if that is the mended image, pin it or set imagePullPolicy: Always.\n",
				imageref.ShortDigest(now.Digest), platform.Join(now.Platforms()))
		}
	}
	ref.Digest = pulled
	return ref.String()
}

// platformsOf returns the platforms that the pod's node may have. It is empty
// when nothing tells.
func (r *run) platformsOf(p *patient) []report.Platform {
	if n := r.cluster.byName[p.Object.Spec.NodeName]; n != nil && n.Platform != "" {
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

// causes lists the checks that account for a container stuck at each stage. An
// image that has been pulled is past the faults of a name or a registry.
var causes = map[stage][]report.Check{
	pulling: {
		report.BadReference, report.Placeholder, report.NotFound, report.NotPublic, report.Unreachable, report.PlatformMissing,
		report.PlatformMismatch, report.PlatformInvalid, report.ManifestMissing, report.UnportableFormat, report.BlobMissing,
	},
	starting: {report.Unreachable, report.PlatformMissing, report.PlatformMismatch, report.PlatformInvalid, report.BinaryMismatch, report.CannotStart},
	// Nothing points at the image, so one that cannot be read leaves no question open.
	waiting: {report.BadReference, report.Placeholder, report.NotFound, report.PlatformMissing, report.ManifestMissing, report.BinaryMismatch, report.CannotStart},
	blocked: {report.PlatformMissing, report.BinaryMismatch, report.CannotStart},
}

// culprits returns the image's faults that explain a symptom, and marks those.
func (s *suspect) culprits() []report.Finding {
	var findings []report.Finding
	for _, f := range s.check() {
		var explained []*symptom
		var at []report.Origin
		for _, u := range f.uses {
			sy := s.symptoms[u]
			shortName := f.Check == report.ShortName && sy.stage == pulling && strings.Contains(strings.ReplaceAll(sy.detail, "-", " "), "short name")
			if shortName {
				f.Severity = report.Error
			}
			if shortName || slices.Contains(causes[sy.stage], f.Check) {
				explained, at = append(explained, sy), append(at, u.Origin)
			}
		}
		if len(explained) == 0 {
			continue
		}
		for _, sy := range explained {
			sy.explained = sy.explained || f.Severity == report.Error
		}
		// A pod that has failed for good fails the run only if its culprit is known.
		if f.Check == report.Unreachable && !slices.ContainsFunc(explained, func(sy *symptom) bool { return !sy.patient.over() }) {
			f.Severity = report.Warning
		}
		first := explained[0]
		f.Image, f.Origins = s.named, at
		f.Message = fmt.Sprintf("%s (%s): %s", podsOf(explained), first.reason, f.Message)
		if s.aside != "" {
			f.Message += "; " + s.aside
		}
		switch f.Check {
		case report.Unreachable:
			if f.Message += quoted("kubelet", first.detail); first.stage == pulling && s.refused() {
				f.Remedy = first.pullAdvice() + "\n" + f.Remedy
			}
		case report.NotPublic:
			f.Remedy = "The pod has no imagePullSecrets. Make the repository public" + publicSetting(s.ref.Registry) +
				", or give the pod a secret that may pull it. If neither helps, the name is wrong or the image was never pushed."
		default:
			f.Remedy = s.advice + f.Remedy
		}
		findings = append(findings, f.Finding)
	}
	for u, sy := range s.symptoms {
		sy.ruledOut = s.ruledOut(u)
	}
	return findings
}

// ruledOut says what is known of an image that explains nothing.
func (s *suspect) ruledOut(u *use) string {
	switch {
	case s.injected():
		return "is the name that Istio's webhook replaces, and the pod was made without the webhook"
	case s.absent():
		return "is not in the registry, so it could not be checked"
	case !s.readable():
		return "could not be checked"
	case len(u.held) == 0:
		return "has " + cmp.Or(platform.Join(s.image.Platforms()), "no platform") + ", but the platform of the node is not known"
	case s.image.Visibility == report.Private && s.symptoms[u].stage == pulling:
		return "is private, exists and has " + platform.Join(u.held)
	case s.aside != "":
		return "has " + platform.Join(u.held) + " (" + s.aside + ")"
	}
	return "exists and has " + platform.Join(u.held)
}

// census says how many pods there are, and what the verdict leaves out.
func (r *run) census(pods []Pod, patients []*patient) []string {
	stuck, unready, nodeless := 0, 0, 0
	for _, p := range patients {
		if !p.over() {
			stuck++
		}
		if name := p.Object.Spec.NodeName; r.cluster.byName[name] == nil && (name != "" || len(r.cluster.nodes) == 0) {
			nodeless++
		}
	}
	for _, pod := range pods {
		status := &pod.Object.Status
		if status.Phase == corev1.PodRunning && triage(pod) == nil && slices.ContainsFunc(status.ContainerStatuses, func(c corev1.ContainerStatus) bool { return !c.Ready }) {
			unready++
		}
	}
	notes := []string{fmt.Sprintf("%s, %d stuck. Only the images of stuck pods are checked.", count(len(pods), "pod"), stuck)}
	if failed := len(patients) - stuck; failed > 0 {
		notes = append(notes, fmt.Sprintf("Failed for good, which is an error only where the image is the culprit: %s.", count(failed, "pod")))
	}
	if unready > 0 {
		notes = append(notes, fmt.Sprintf("Running but not ready, which does not count as stuck: %s.", count(unready, "pod")))
	}
	if nodeless > 0 {
		notes = append(notes, fmt.Sprintf("The nodes of %s are not known. To check platforms and taints, add them (kubectl get nodes -o yaml) with --nodes, or give --platforms.", count(nodeless, "stuck pod")))
	}
	return notes
}

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
