package check

import "github.com/archcheck/archcheck/report"

func notPrivate(s *subject) []finding {
	if !s.mustBe(report.Private) || s.image.Visibility != report.Public {
		return nil
	}
	return s.one(report.NotPrivate, "it should be private, but anyone can pull it",
		"Make the repository private, and treat what it holds as disclosed. If it is meant to be public, change its `visibility` in the policy.")
}
