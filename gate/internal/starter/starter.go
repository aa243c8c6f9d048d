// Package starter drafts a first policy: one under which a release passes
// today, and fails once it loses anything. [Draft.Read] settles what is read,
// and [Draft.Survey] what is required of it.
package starter

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Draft is a policy that is yet to be written.
type Draft struct {
	file      string
	platforms []report.Platform
	// given says that the user chose the platforms.
	given bool
	// remarks say how the platforms were chosen.
	remarks    []string
	visibility report.Visibility
	registries []string
	exclusions []exclusion
	profiles   []profile
	rules      []rule
	// private holds the repositories that only credentials can pull.
	private []string
	// failing holds the errors that remain under this policy.
	failing []report.Finding
}

// Each entry of the policy has a reason, which becomes its comment.
type (
	exclusion struct {
		glob, why string
		// fixture says that it is left out by choice, not because it cannot be read.
		fixture bool
	}
	profile struct {
		policy.Profile
		why string
	}
	rule struct {
		policy.Rule
		why string
	}
)

// New returns the default policy, to be saved as file. platforms may be empty.
func New(file string, platforms []report.Platform) *Draft {
	d := &Draft{
		file: file, platforms: platforms, given: len(platforms) > 0,
		visibility: report.Public, registries: []string{"ghcr.io/acme", "registry.k8s.io"},
	}
	if !d.given {
		d.platforms = platform.Default()
	}
	return d
}

// folder is what the policy's paths are relative to.
func (d *Draft) folder() string { return filepath.Dir(d.file) }

// Policy returns what loading the draft's file will give.
func (d *Draft) Policy() *policy.Policy {
	p := &policy.Policy{File: d.file, Platforms: d.platforms, Visibility: d.visibility}
	for _, e := range d.exclusions {
		p.Exclude = append(p.Exclude, policy.Exclusion{Glob: e.glob})
	}
	for _, profile := range d.profiles {
		p.Profiles = append(p.Profiles, profile.Profile)
	}
	for _, r := range d.rules {
		p.Rules = append(p.Rules, r.Rule)
	}
	return p
}

func set[T ~string](items []T) []T { return slices.Compact(slices.Sorted(slices.Values(items))) }

func sortedKeys[K ~string, V any](m map[K]V) []K { return slices.Sorted(maps.Keys(m)) }
