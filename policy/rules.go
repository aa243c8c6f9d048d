package policy

import (
	"slices"
	"time"

	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/report"
)

// For returns the requirements for an image, given by its full name, at the
// time now. Every matching rule applies, and later ones win.
func (p *Policy) For(image string, now time.Time) Requirements { return p.ForObject(image, "", now) }

// ForObject is [Policy.For] with the rules for an object that runs the image, given as KIND/NAME.
func (p *Policy) ForObject(image, object string, now time.Time) Requirements {
	need := Requirements{
		Allowed: len(p.Registries) == 0 || slices.ContainsFunc(p.Registries, func(prefix string) bool { return glob.HasPrefix(image, prefix) }),
		Waived:  map[report.Check]string{},
		Lapsed:  map[report.Check]time.Time{},
	}
	for _, rule := range p.Rules {
		forOtherObject := rule.Object != "" && rule.Object != object
		if forOtherObject || !glob.Match(rule.Match, image) {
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
