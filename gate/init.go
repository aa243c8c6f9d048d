package gate

import (
	"context"
	"slices"

	"github.com/archcheck/archcheck/gate/internal/starter"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Draft is a policy that is yet to be written.
type Draft struct {
	// YAML is the text of the file.
	YAML string
	// Summary tells a person what was chosen for them, and what is left to do.
	Summary string
}

// UnsettledError says that the registries' answers were not enough to draft a policy.
type UnsettledError struct {
	Report *report.Report
	// Unreachable says that asking again may settle it.
	Unreachable bool
}

func (e *UnsettledError) Error() string {
	if e.Unreachable {
		return "no policy was written, because some images could not be checked"
	}
	return "no policy was written, because no image could be read: log in first if they are private"
}

// Init drafts a policy, to be saved as file, from what the targets support
// today. Without targets it holds the defaults. Existing policies play no part.
func Init(ctx context.Context, targets []string, file string, opts Options) (*Draft, error) {
	draft := starter.Default(opts.Verify.Platforms)
	if len(targets) > 0 {
		opts.Policy = &policy.Policy{File: file}
		g, err := Open(ctx, targets, opts)
		if err != nil {
			return nil, err
		}
		draft, err = starter.Survey(opts.Verify.Platforms, func(platforms []report.Platform) (*report.Report, error) {
			g.opts.Verify.Platforms = platforms
			return settled(g.Verify(ctx))
		})
		if err != nil {
			return nil, err
		}
	}
	return &Draft{YAML: draft.YAML(), Summary: draft.Summary()}, nil
}

func settled(r *report.Report, err error) (*report.Report, error) {
	if err != nil {
		return nil, err
	}
	unreachable := slices.ContainsFunc(r.Findings, func(f report.Finding) bool {
		return f.Check == report.Unreachable && f.Severity == report.Error
	})
	if unreachable || !slices.ContainsFunc(r.Images, func(image report.Image) bool { return image.Digest != "" }) {
		return nil, &UnsettledError{r, unreachable}
	}
	return r, nil
}
