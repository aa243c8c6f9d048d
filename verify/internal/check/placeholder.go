package check

import (
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/report"
)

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

// injected reports whether the name is Istio's marker for a container that its
// webhook fills in.
func (s *subject) injected() bool {
	return !slices.ContainsFunc(s.uses, func(u *use) bool { return u.Origin.Written != "auto" || !u.Kubernetes })
}

func placeholder(s *subject) []finding {
	what := s.scaffold()
	if what == "" {
		return nil
	}
	remedy := "Write the published image's full name here, or set it in the step that generates this file (make bundle IMG=…, kustomize edit set image)."
	if strings.HasPrefix(s.name, "ko://") {
		remedy = "Release and verify the output of `ko resolve`, which holds the published image's name."
	}
	return s.one(report.Placeholder, s.uses[0].Origin.Written+" is not a published image but "+what, remedy)
}
