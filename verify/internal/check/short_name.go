package check

import (
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

func shortName(s *subject) []finding {
	uses := s.usesWhere(func(u *use) bool { return u.Kubernetes && !u.weak() && !imageref.HasRegistry(u.Origin.Written) })
	if len(uses) == 0 || s.ref.Path == "" || s.scaffold() != "" {
		return nil
	}
	return []finding{s.finding(report.ShortName, "", uses,
		uses[0].Origin.Written+" names no registry, which CRI-O refuses",
		"Write the full name:\n  "+s.name)}
}
