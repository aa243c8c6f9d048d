package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/archcheck/archcheck/discover"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/publish/internal/refusal"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// vet says why a build would not do for platforms in the image's place, or returns "".
// Only the findings that counts selects are held against it.
func (r *repair) vet(ctx context.Context, build imageref.Ref, platforms []report.Platform, counts func(report.Finding) bool) (string, error) {
	// What the policy excuses in the image, it excuses in the build.
	excused := map[report.Check]report.Severity{}
	if r.Policy != nil {
		maps.Copy(excused, r.Policy.Checks)
		for check := range r.Policy.For(r.image.Image, time.Now()).Waived {
			excused[check] = policy.Off
		}
	}
	findings, err := r.examine(ctx, build, verify.Options{Platforms: platforms, Deep: r.deep, Policy: &policy.Policy{Checks: excused}})
	for _, f := range findings {
		if counts(f) {
			return fmt.Sprintf("fails %s: %s", f.Check, f.Message), nil
		}
	}
	return "", err
}

// inImage reports whether f faults a platform's image, and not the index around
// it, which a repair leaves behind.
func inImage(f report.Finding) bool {
	if f.Check == report.UnportableFormat {
		return f.Platform != ""
	}
	return f.Check == report.BlobMissing || f.Check == report.LayerMismatch || unstartable(f)
}

// binaryContradictsConfig reports whether the program in e's image is built for another CPU than
// its config states.
func (r *repair) binaryContradictsConfig(ctx context.Context, e oci.Entry) (bool, error) {
	findings, err := r.examine(ctx, e.From.WithDigest(e.Digest.String()), verify.Options{Platforms: []report.Platform{e.Actual()}, Deep: true})
	return slices.ContainsFunc(findings, func(f report.Finding) bool { return f.Check == report.BinaryMismatch }), err
}

// examine verifies ref as if the image's containers ran it, and returns the errors found.
func (r *repair) examine(ctx context.Context, ref imageref.Ref, options verify.Options) ([]report.Finding, error) {
	origin := report.Origin{Written: ref.String(), Via: report.Declared}
	found := &discover.Result{}
	if r.Found != nil {
		for _, use := range r.Found.References {
			if use.Image == r.image.Image {
				found.References = append(found.References, discover.Reference{
					Image: ref.String(), Origin: origin, Kubernetes: use.Kubernetes, Data: use.Data, Direct: use.Direct,
					Platform: use.Platform, Workload: use.Workload, Container: use.Container, Operator: use.Operator,
				})
			}
		}
	}
	return r.errorsOf(ctx, ref, found, options)
}

// refuseUnsound refuses the source im, which is at ref, if verify --deep would fail
// it on a platform that it brings.
func (p *Publisher) refuseUnsound(ctx context.Context, ref imageref.Ref, im *oci.Image, removed []report.Platform) error {
	var platforms []report.Platform
	for _, e := range im.Entries {
		if platform.Valid(e.Target()) && !slices.Contains(removed, e.Target()) {
			platforms = append(platforms, e.Target())
		}
	}
	if len(platforms) == 0 {
		return nil
	}
	pinned := ref.WithDigest(im.Root.Digest.String())
	findings, err := p.errorsOf(ctx, pinned, &discover.Result{}, verify.Options{Platforms: platform.Set(platforms), Deep: true})
	if err != nil || len(findings) == 0 {
		return err
	}
	f := findings[0]
	return refusal.New("%s fails %s: %s. Rebuild it, or see what to do with:\n  %s", ref, f.Check, f.Message,
		p.command("verify", "--deep", "--visibility", "any", "--platforms", string(cmp.Or(f.Platform, platforms[0])), ref.String()))
}

// errorsOf verifies ref, as found uses it or else by itself, and returns the errors found.
func (p *Publisher) errorsOf(ctx context.Context, ref imageref.Ref, found *discover.Result, options verify.Options) ([]report.Finding, error) {
	if len(found.References) == 0 {
		found.References = []discover.Reference{{Image: ref.String(), Origin: report.Origin{Written: ref.String(), Via: report.Declared}, Direct: true}}
	}
	options.Client, options.Visibility = p.client, report.Any
	result, err := verify.Run(ctx, found, options)
	if err != nil {
		return nil, err
	}
	// A bundle brings findings about the images that it names.
	findings := slices.DeleteFunc(result.Findings, func(f report.Finding) bool { return f.Image != ref.String() || f.Severity != report.Error })
	for _, f := range findings {
		if f.Check == report.Unreachable {
			err = errors.New(ref.String() + " could not be checked: " + f.Message)
		}
	}
	return findings, err
}
