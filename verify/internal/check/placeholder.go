package check

import (
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// placeholder fires when the name is one that a scaffold or a person left for a
// later step to replace.
var placeholderCheck = definition{
	check:    report.Placeholder,
	title:    "a placeholder",
	name:     placeholder,
	explains: Pulling | Waiting,
	Explanation: report.Explanation{
		Cause: "Scaffolding tools write a stand-in, such as `controller:latest` or `ko://…`, for the release build " +
			"to replace. If that step is missed, nodes ask Docker Hub for an image that is not yours. No registry " +
			"is asked. Istio's `auto` is replaced on admission, so it is skipped.",
		Example: `
containers:
  - name: manager
    image: controller:latest`,
		Remedy: "Generate the release again with the real image, for instance with `make bundle IMG=…` or `ko " +
			"resolve`, and check what that produces.",
	},
}

// standIn matches the words that people leave for a later step to replace.
var standIn = regexp.MustCompile(`(?i)^_*((image|img|tag|version)[-_])?(placeholder|replace[-_]?(me|image|tag|version)|change[-_]?me|to[-_]be[-_]replaced|your[-_](registry|repo|org|image|username))([-_](image|tag))?_*$`)

// scaffold says what left the subject's name behind, or returns "".
func (s *subject) scaffold() string {
	switch {
	case strings.HasPrefix(s.name, "ko://"):
		return "an import path that ko replaces when it builds"
	case s.name == "docker.io/library/controller:latest":
		return "the name that Kubebuilder and operator-sdk scaffold"
	case s.ref.Registry == "example.com" && !strings.Contains(s.ref.Path, "/") && strings.HasSuffix(s.ref.Path, "-operator"):
		return "the name that operator-sdk scaffolds"
	}
	// On a registry of its own, a repository may really be called placeholder.
	words := []string{s.name, s.ref.Tag}
	if s.ref.Registry == "docker.io" {
		owner, _, _ := strings.Cut(strings.TrimPrefix(s.ref.Path, "library/"), "/")
		words = append(words, owner)
	}
	if slices.ContainsFunc(words, standIn.MatchString) {
		return "a stand-in that was meant to be replaced"
	}
	return ""
}

func placeholder(s *subject) []finding {
	what := s.scaffold()
	if what == "" {
		return nil
	}
	advice := "Write the published image's full name here, or set it in the step that generates this file (make bundle IMG=…, kustomize edit set image)."
	if strings.HasPrefix(s.name, "ko://") {
		advice = "Release and verify the output of `ko resolve`, which holds the published image's name."
	}
	return s.one(report.Placeholder, s.uses[0].Origin.Written+" is not a published image but "+what, remedy.Text(advice))
}
