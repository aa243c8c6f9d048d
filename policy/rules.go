package policy

import (
	"slices"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/archcheck/archcheck/internal/imageref"
	"github.com/archcheck/archcheck/report"
)

// For returns the requirements for an image, given by its full name, at the
// time now. Every matching rule applies, and later ones win.
func (p *Policy) For(image string, now time.Time) Requirements {
	need := Requirements{
		Allowed: len(p.Registries) == 0 || slices.ContainsFunc(p.Registries, func(prefix string) bool {
			_, ok := imageref.CutPrefix(image, prefix)
			return ok
		}),
		Waived: map[report.Check]string{},
		Lapsed: map[report.Check]time.Time{},
	}
	for _, rule := range p.Rules {
		if !Match(rule.Match, image) {
			continue
		}
		if len(rule.Platforms) > 0 {
			need.Platforms = rule.Platforms
		}
		if rule.Visibility != "" {
			need.Visibility = rule.Visibility
		}
		if rule.Signature != nil {
			need.Signature = rule.Signature
		}
		for _, check := range rule.Ignore {
			if rule.Until.IsZero() || now.Before(rule.Until.AddDate(0, 0, 1)) {
				need.Waived[check] = rule.Reason
			} else {
				need.Lapsed[check] = rule.Until
			}
		}
	}
	return need
}

// Match reports whether glob matches an image's full name, with or without its
// tag and digest. A * stays within a path segment, and ** crosses segments.
func Match(glob, image string) bool {
	names := []string{image}
	if ref, err := imageref.Parse(image); err == nil {
		names = append(names, ref.Repository(), ref.WithTag(ref.Tag).String(), ref.WithDigest(ref.Digest).String())
	}
	// doublestar lets ** cross only as a whole segment, and acme-** should too.
	glob = strings.ReplaceAll(glob, "**", "{*,*/**/*}")
	return slices.ContainsFunc(names, func(name string) bool { return doublestar.MatchUnvalidated(glob, name) })
}
