package check

import (
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/report"
)

func registryNotAllowed(s *subject) []finding {
	if s.rules.Allowed || s.ref.Path == "" || s.scaffold() != "" && s.enforces(report.Placeholder) {
		return nil
	}
	allowed := s.run.Policy.Registries
	return s.one(report.RegistryNotAllowed,
		"it is outside the policy's registries: "+strings.Join(allowed, ", "),
		fmt.Sprintf("Copy it to one of them with `archcheck retag` and use the copy, or add %s to `registries` in the policy.", s.ref.Repository()))
}
