package check

import (
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// not-public fires when the image must be public, and a request without
// credentials is refused.
var notPublicCheck = definition{
	check:    report.NotPublic,
	title:    "not public",
	access:   notPublic,
	explains: Pulling,
	Explanation: report.Explanation{
		Cause: "A request without credentials is refused, whatever your own login can pull. Most registries answer " +
			"alike for a private repository and an absent one, so archcheck can tell them apart only if it has " +
			"credentials that work.",
		Example: `
ghcr.io/acme/app:1.4.0 is a new package, and so private.
It pulls on the maintainer's machine, and for nobody else.`,
		Remedy: "Make the repository public, or correct its name. If users are meant to log in, set `visibility: any` " +
			"or `visibility: private` for it in the policy.",
		Needs: needsSetting, Why: "no push can change who may pull a repository",
	},
}

func notPublic(s *subject) []finding {
	if !s.mustBe(report.Public) || s.image.Visibility != report.Private || s.absent() {
		return nil
	}
	message, lead := "it is private or missing: a stranger is refused", "Check the name and that the image was pushed, then make"
	switch {
	case s.readable():
		message, lead = "it is private: your credentials ("+s.image.Credentials+") can pull it, but a stranger is refused", "Make"
	case s.image.Credentials != "" && s.refused():
		message += ", and so are your credentials (" + s.image.Credentials + ")"
	}
	steps := remedy.Say("%s the repository public%s. If it is meant to be private, set `visibility: any` for it in the policy, or pass --visibility any.",
		lead, publicSetting(s.ref.Registry))
	if s.others != "" {
		steps = remedy.Say("%s, and it may have been moved or withdrawn: check the name, or use another tag. "+
			"If users are meant to log in for it, set `visibility: any` for it in the policy.", s.others)
	}
	if s.run.diagnosing {
		steps = remedy.Say("The pod has no imagePullSecrets. Make the repository public%s, or give the pod a secret that may pull it. "+
			"If neither helps, the name is wrong or the image was never pushed.", publicSetting(s.ref.Registry))
	}
	return s.one(report.NotPublic, message, steps)
}

func publicSetting(registry string) string {
	switch registry {
	case "ghcr.io":
		return " (on GitHub, in the package's settings: new packages start private)"
	case "docker.io", "quay.io":
		return " (in the repository's settings)"
	}
	return ""
}
