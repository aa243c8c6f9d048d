package publish

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/signature"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/publish/internal/edit"
	"github.com/archcheck/archcheck/report"
)

// leftBehind notes what is attached to subject, in the repository of ref, and so
// says nothing of the digest that takes its place.
func (p *Publisher) leftBehind(ctx context.Context, ref imageref.Ref, subject digest.Digest, what string) []string {
	attached, err := signature.List(ctx, p.source(ref), subject)
	if err != nil {
		return []string{fmt.Sprintf("what is attached to %s stays with it, and could not be listed: %v", what, err)}
	}
	counts := map[string]int{}
	for _, a := range attached {
		counts[a.Kind]++
	}
	var parts []string
	for _, kind := range []string{signature.KindSBOM, signature.KindAttestation, signature.KindSignature, signature.KindArtifact} {
		if n := counts[kind]; n > 0 {
			parts = append(parts, phrase.Count(n, strings.Replace(kind, signature.KindSBOM, "SBOM", 1)))
		}
	}
	if len(parts) == 0 {
		return nil
	}
	return []string{fmt.Sprintf("left behind with %s: %s. Attach to the new digest what a cluster requires of it", what, phrase.List(parts))}
}

// keyRejected says why the policy would reject the image as the publisher's key
// signs it, or returns "".
func (r *repair) keyRejected() string {
	if r.signer == nil || r.Policy == nil {
		return ""
	}
	rules := r.Policy.For(r.image.Image, time.Now())
	_, waived := rules.Waived[report.Signature]
	if rules.Signature == nil || waived || r.Policy.Checks[report.Signature] == policy.Off {
		return ""
	}
	if err := r.signer.Meets(*rules.Signature); err != nil {
		return fmt.Sprintf("the policy would reject %s as --sign-key signs it: %v. Sign it as the policy asks, or pass --force", r.image.Image, err)
	}
	return ""
}

// guardSignature keeps a signed tag from moving to an unsigned image, which
// every cluster that enforces signatures would then refuse.
func (p *Publisher) guardSignature(ctx context.Context, c *Change) error {
	w := c.work
	if p.signer != nil {
		return nil
	}
	signed := func(ref imageref.Ref) (bool, error) {
		ok, err := signature.Signed(ctx, p.source, ref)
		if err != nil {
			return false, fmt.Errorf("cannot tell whether %s is signed: %w", ref, err)
		}
		return ok, nil
	}
	if was, err := signed(w.dest.WithDigest(w.was().String())); !was {
		return err
	}
	places := []imageref.Ref{w.next()}
	if w.held != (imageref.Ref{}) {
		places = append(places, w.parts()...)
	}
	for _, ref := range places {
		if is, err := signed(ref); is || err != nil {
			return err
		}
	}
	c.Notes = append(c.Notes, fmt.Sprintf("the tag is signed and %s is not", w.image.Root.Digest))
	w.forced = append(slices.Clip(w.forced), p.safeWays(w))
	return nil
}

func (p *Publisher) safeWays(w *work) string {
	lines := []string{
		fmt.Sprintf("%s is signed and would move to an unsigned image, which clusters that check signatures refuse.", w.dest),
		"Sign it on the way, with --sign-key FILE and the key's password in COSIGN_PASSWORD; or sign it first:",
	}
	staging := w.held
	if staging == (imageref.Ref{}) {
		staging = w.dest.WithTag(fmt.Sprintf("%.120s-next", w.dest.Tag))
		// Only the tag itself brings its annotations and attestations. It brings all its
		// images too, so if some are to leave, a copy of it is edited.
		words := []string{"assemble"}
		leaves := slices.ContainsFunc(w.old.Entries, func(e oci.Entry) bool { return !w.image.Lists(e.Digest) })
		switch {
		case !w.old.Whole(), leaves && w.old.Lone():
		case leaves:
			lines = append(lines, "  "+p.command("retag", "--force", w.dest.String(), "--tag", staging.String()))
			words = append(words, "--force")
			if gone := w.withdrawn(); len(gone) > 0 {
				words = append(words, "--remove", strings.Join(gone, ","))
			}
		default:
			words = append(words, w.dest.String())
		}
		for _, e := range w.image.Entries {
			source := e.From
			if source == w.dest {
				source = source.WithDigest(e.Digest.String())
			}
			if !edit.IsData(e) && !slices.Contains(words, e.From.String()) && !slices.Contains(words, source.String()) {
				words = append(words, source.String())
			}
		}
		lines = append(lines, "  "+p.command(append(words, "--tag", staging.String())...))
	}
	return strings.Join(append(lines,
		"  cosign sign "+staging.String(),
		"  "+p.command("retag", "--force", staging.String(), "--tag", w.dest.String()),
		"To move the tag unsigned, pass --force.",
	), "\n")
}

// withdrawn returns the platforms that the tag has, and will not have.
func (w *work) withdrawn() (platforms []string) {
	for _, e := range w.old.Entries {
		p := edit.Platform(e)
		stays := slices.ContainsFunc(w.image.Entries, func(other oci.Entry) bool { return edit.Platform(other) == p })
		if !stays && platform.Valid(p) {
			platforms = append(platforms, string(p))
		}
	}
	return platforms
}
