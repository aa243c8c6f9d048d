package gate

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// release is the targets that one policy governs, and what they name.
type release struct {
	policy  *policy.Policy
	targets []string
	found   *discover.Result
	// earlier is what they named at [Options.Since].
	earlier *discover.Result
}

func (r *release) verify(ctx context.Context, opts verify.Options) (*report.Report, error) {
	if r.earlier != nil {
		var err error
		noRemedies := builds.WithTurn(ctx, func() *registry.Budget { return nil })
		if opts.Baseline, err = verify.Run(noRemedies, r.earlier, opts); err != nil {
			return nil, err
		}
		// A build on disk is today's, even under a name that the revision had.
		opts.Baseline.Findings = slices.DeleteFunc(opts.Baseline.Findings, func(f report.Finding) bool {
			source, _ := registry.Of(opts.Client).Locate(ctx, f.Image)
			return source.OnDisk()
		})
	}
	return verify.Run(ctx, r.found, opts)
}

func (r *release) hasChart() bool { return r.found.HasChart }
func (r *release) namesImages() bool {
	return len(r.found.References)+len(r.found.Unread) > 0 || r.found.HasRelease
}

// groupByPolicy sorts targets into releases, so that each is held to its own policy.
func groupByPolicy(targets []string, opts Options) ([]*release, error) {
	var releases []*release
	byFile := map[string]*release{}
	for _, target := range targets {
		file := opts.policyFile(target)
		key, _ := filepath.Abs(file)
		if byFile[key] == nil {
			p, err := opts.loadPolicy(file)
			if err != nil {
				return nil, err
			}
			byFile[key] = &release{policy: p}
			releases = append(releases, byFile[key])
		}
		byFile[key].targets = append(byFile[key].targets, target)
	}
	return releases, nil
}

// policyFile returns the file to load for a target, or "" if there is none.
func (o Options) policyFile(target string) string {
	if o.Policy != nil {
		return ""
	}
	return policy.Find(target)
}

// loadPolicy returns the policy in file, or else a copy of the options' own.
// Its Deep says whether layers are read.
func (o Options) loadPolicy(file string) (*policy.Policy, error) {
	p := &policy.Policy{}
	if o.Policy != nil {
		*p = *o.Policy
	}
	if file != "" {
		var err error
		if p, err = policy.Load(file); err != nil {
			return nil, err
		}
	}
	switch {
	case o.Verify.Deep:
		p.Deep = true
	case o.Shallow:
		p.Deep = false
	}
	return p, nil
}
