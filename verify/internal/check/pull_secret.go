package check

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// pull-secret fires when a pod pulls a private image with no pull secret, its
// own or its service account's, while another pod of the release has one.
var pullSecretCheck = definition{
	check:   report.PullSecret,
	title:   "no pull secret",
	release: pullSecret,
	Explanation: report.Explanation{
		Cause: "A pod pulls a private image, and neither it nor its service account has a pull secret, while another " +
			"pod of the release that uses the same registry has one. Hooks and jobs are the usual ones to be left out.",
		Example: `
Deployment api  imagePullSecrets: [{name: registry}]
Job migrate     the same private image, and no imagePullSecrets`,
		Remedy: "Give the pod, or its service account, the `imagePullSecrets` that the others have.",
	},
}

func pullSecret(r *Run, subjects []*subject) []finding {
	all := r.workloads(subjects)
	// Without a pod that has a secret for a registry, the nodes may well log in to it themselves.
	// A secret that only a profile gives says nothing about the pods outside it.
	type scope struct{ registry, profile string }
	models := map[scope]*workload{}
	for _, w := range all {
		for _, p := range w.pulls {
			in := scope{p.subject.ref.Registry, p.Origin.Profile}
			if models[in] == nil && len(w.pullSecrets()) > 0 {
				models[in] = w
			}
		}
	}
	var findings []finding
	for _, w := range all {
		// A controller may add a secret, and diagnose has a cluster's own word on its pods.
		if w.Partial || w.Live || len(w.pullSecrets()) > 0 {
			continue
		}
		for _, p := range w.pulls {
			registry := p.subject.ref.Registry
			model := cmp.Or(models[scope{registry, p.Origin.Profile}], models[scope{registry, ""}])
			if model == nil || !p.subject.needsSecret() {
				continue
			}
			lines := []string{"imagePullSecrets:"}
			for _, secret := range model.pullSecrets() {
				lines = append(lines, fmt.Sprintf("- name: %q", secret.Name))
			}
			message := fmt.Sprintf("it is private, and %s has no pull secret, while %s has one", w, model)
			findings = append(findings, p.subject.finding(report.PullSecret, "", []*use{p.use}, message,
				remedy.Say("Add to the pod, or to its service account:").Show(lines...)))
		}
	}
	return merged(findings)
}

func (w *workload) pullSecrets() []corev1.LocalObjectReference {
	return slices.DeleteFunc(slices.Clone(w.Pod.ImagePullSecrets), func(secret corev1.LocalObjectReference) bool { return secret.Name == "" })
}

// needsSecret reports whether the image is private, and that is no fault itself.
func (s *subject) needsSecret() bool {
	switch {
	case !s.readable():
		return false
	case s.image.Rewritten != "" || s.onDisk(): // a copy does not tell
		return s.visibility == report.Private
	}
	reportedAsNotPublic := s.mustBe(report.Public) && s.enforces(report.NotPublic)
	return s.image.Visibility == report.Private && !reportedAsNotPublic
}
