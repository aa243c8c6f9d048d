package check

import (
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// short-name fires when a Kubernetes source names an image without a registry.
// Of guesses, only the containers of pod templates count.
var shortNameCheck = definition{
	check:    report.ShortName,
	title:    "names no registry",
	name:     shortName,
	explains: Pulling,
	Explanation: report.Explanation{
		Cause: "containerd takes a name without a registry to be on Docker Hub. CRI-O, and so OpenShift, resolves it " +
			"by the node's own settings, and refuses a name that is ambiguous there. That goes for a pod template inside " +
			"a ConfigMap too.",
		Example: `
image: redis:7.4`,
		Remedy: "Write the full name: `docker.io/library/redis:7.4`. If no user runs CRI-O, set `checks: {short-name: " +
			"off}` in the policy.",
	},
}

func shortName(s *subject) []finding {
	uses := s.usesWhere(func(u *use) bool {
		// The tag of a pod template's image may be in doubt, but not that a node resolves its name.
		inTemplate := u.Container != nil && !u.Superseded
		resolvedByNode := !u.weak() || inTemplate
		return u.Kubernetes && resolvedByNode && !imageref.HasRegistry(u.Origin.Written)
	})
	if len(uses) == 0 || s.ref.Path == "" || s.scaffold() != "" {
		return nil
	}
	return []finding{s.finding(report.ShortName, "", uses,
		uses[0].Origin.Written+" names no registry, which CRI-O refuses",
		remedy.Say("Write the full name:").Show(s.name).Propose(report.Proposal{Kind: report.EditRegistry}))}
}
