package check

import (
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// not-private fires when the image must be private, and a request without
// credentials gets its manifest.
var notPrivateCheck = definition{
	check:  report.NotPrivate,
	title:  "not private",
	access: notPrivate,
	Explanation: report.Explanation{
		Cause: "The policy says that the image is private, and a request without credentials pulled its manifest.",
		Example: `
images:
  - match: ghcr.io/acme/enterprise-*
    visibility: private    # but anyone can pull enterprise-api`,
		Remedy: "Make the repository private in the registry, and treat what it held as disclosed. If it is meant to " +
			"be public, narrow the rule's `match`.",
		Needs: needsSetting, Why: "no push can change who may pull a repository",
	},
}

func notPrivate(s *subject) []finding {
	if !s.mustBe(report.Private) || s.image.Visibility != report.Public {
		return nil
	}
	return s.one(report.NotPrivate, "it should be private, but anyone can pull it",
		remedy.Say("Make the repository private, and treat what it holds as disclosed. If it is meant to be public, change its `visibility` in the policy."))
}
