package check

import (
	"strings"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// registry-not-allowed fires when the policy lists registries, and the name
// starts with none of them.
var registryNotAllowedCheck = definition{
	check: report.RegistryNotAllowed,
	title: "outside the allowed registries",
	name:  registryNotAllowed,
	Explanation: report.Explanation{
		Cause: "The policy lists the name prefixes that a release may pull from, and this image starts with none of " +
			"them. Subcharts and hooks are the usual way for one to slip in.",
		Example: `
registries: [ghcr.io/acme]         # .archcheck.yaml
image: docker.io/acme/kubectl:1.31 # a subchart's hook`,
		Remedy: "Copy the image to an allowed registry with `archcheck retag` and point the value at the copy, or add " +
			"its prefix to `registries`.",
	},
}

func registryNotAllowed(s *subject) []finding {
	if s.rules.Allowed || s.ref.Path == "" || s.ref.OnDisk() {
		return nil
	}
	if s.scaffold() != "" && s.enforces(report.Placeholder) {
		return nil
	}
	allowed := s.run.Policy.Registries
	return s.one(report.RegistryNotAllowed,
		"it is outside the policy's registries: "+strings.Join(allowed, ", "),
		remedy.Say("Add %s to `registries` in the policy, or copy the image to one of them and use the copy:", s.ref.Repository()).
			Run("archcheck", "retag", s.name, "--tag", "DEST"))
}
