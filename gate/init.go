package gate

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/archcheck/archcheck/discover"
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

// Init drafts a policy, to be saved as file, under which the targets pass today
// and fail once they lose anything. Without targets it holds the defaults.
// Existing policies play no part.
func Init(ctx context.Context, targets []string, file string, opts Options) (*Draft, error) {
	if opts.Client == nil {
		return nil, errNoClient
	}
	draft := starter.New(file, opts.Verify.Platforms)
	if len(targets) > 0 {
		if err := survey(ctx, draft, targets, opts); err != nil {
			return nil, err
		}
	}
	command := slices.Concat([]string{"archcheck", "verify"}, targets, opts.Verify.Flags)
	if filepath.Clean(file) != policy.FileName {
		command = append(command, "--policy", file)
	}
	return &Draft{YAML: draft.YAML(), Summary: draft.Summary(command)}, nil
}

// survey fits the draft to the targets.
func survey(ctx context.Context, draft *starter.Draft, targets []string, opts Options) error {
	// The draft's policy says these from now on.
	excluded := opts.Discover.Exclude
	opts.Discover.Exclude, opts.Verify.Platforms = nil, nil
	found, err := draft.Read(targets, excluded, func(targets []string, p *policy.Policy) (*discover.Result, error) {
		return opts.find(ctx, targets, p)
	})
	if err != nil {
		return err
	}
	g := &Gate{opts: opts, releases: []*release{{targets: targets, found: found}}}
	if err := g.checkTargets(targets); err != nil {
		return err
	}
	return draft.Survey(func(p *policy.Policy) (*report.Report, error) {
		g.releases[0].policy = p
		return settled(g.Verify(ctx))
	})
}

func settled(r *report.Report, err error) (*report.Report, error) {
	if err != nil {
		return nil, err
	}
	noneRead := !slices.ContainsFunc(r.Images, func(image report.Image) bool { return image.Digest != "" })
	unreachable := slices.ContainsFunc(r.Findings, func(f report.Finding) bool {
		if noneRead {
			return f.Check == report.Unreachable || f.Check == report.Unresolved
		}
		return f.Check == report.Unreachable && f.Severity == report.Error
	})
	if unreachable || noneRead {
		return nil, &UnsettledError{r, unreachable}
	}
	return r, nil
}
