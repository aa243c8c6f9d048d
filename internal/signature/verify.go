package signature

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/sigstore/cosign/v2/pkg/cosign"
	"github.com/sigstore/sigstore-go/pkg/root"
	sigstore "github.com/sigstore/sigstore/pkg/signature"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/policy"
)

// Status says how near an image's signatures come to a requirement.
type Status int

// The statuses, from the furthest to the nearest. The best signature decides.
const (
	Absent       Status = iota
	OnlyAttested        // there are attestations, and no signature
	Damaged             // it cannot be read; Detail says why
	OtherDigest         // it signs another image; Detail is that one's digest
	OtherSigner         // Detail says who
	Invalid             // it names the right signer and does not verify; Detail says why
	Unlogged            // it is the right signer's, and is in no transparency log
	Verified
)

// Result is the outcome of [Verifier.Verify].
type Result struct {
	Status Status
	Detail string
}

// Verifier holds images to one requirement of a policy.
type Verifier struct {
	want policy.Signature
	// keys is empty for a keyless requirement, and identity then matches its holder.
	keys     []sigstore.Verifier
	identity *regexp.Regexp
	// root is the policy's own trusted root, if it has one.
	root root.TrustedMaterial
}

// identityPattern matches the identities that written stands for. A * at the end is
// any rest. One before a written @ does not pass over another, since the branch that
// follows that in a workflow's identity can have any name.
func identityPattern(written string) (*regexp.Regexp, error) {
	stem, end := strings.TrimRight(written, "*"), "$"
	if stem != written {
		end = ""
	}
	fixed, _, inner := strings.Cut(stem, "*")
	hasHost := strings.Count(fixed, "/") >= strings.Count("https://host/", "/")
	if inner && strings.Contains(stem, "/") && !hasHost {
		return nil, fmt.Errorf("the identity %s must spell out its scheme and host before a *, as in https://github.com/acme/*", written)
	}
	pattern := regexp.QuoteMeta(stem)
	pattern = strings.Replace(pattern, `\*`, "[^@]*", strings.Count(stem[:max(strings.Index(stem, "@"), 0)], "*"))
	return regexp.Compile("^" + strings.ReplaceAll(pattern, `\*`, ".*") + end)
}

// NewVerifier reads the key and the trusted root that a requirement names. It
// contacts nobody.
func NewVerifier(want policy.Signature) (*Verifier, error) {
	v := &Verifier{want: want}
	var err error
	switch {
	case want.Key != "":
		v.keys, err = loadPublicKey(want.Key)
	case strings.Trim(want.Identity, "*@") == "" || want.Issuer == "":
		err = errors.New("a signature needs a key, or an issuer and an identity that is more than *")
	default:
		v.identity, err = identityPattern(want.Identity)
	}
	if err != nil {
		return nil, err
	}
	if want.TrustedRoot == "" {
		return v, nil
	}
	text, err := document.ReadFile(want.TrustedRoot)
	if err != nil {
		return nil, err
	}
	if v.root, err = parseRoot(text); err != nil {
		return nil, fmt.Errorf("%s is not a Sigstore trusted root, as cosign trusted-root create writes: %w", want.TrustedRoot, err)
	}
	switch {
	case want.Key == "" && len(v.root.FulcioCertificateAuthorities()) == 0:
		return nil, fmt.Errorf("%s has no certificate authority, so no keyless signature could verify", want.TrustedRoot)
	case !want.SkipTlog && len(v.root.RekorLogs()) == 0:
		return nil, fmt.Errorf("%s has no transparency log; add one, or set tlog: false", want.TrustedRoot)
	}
	return v, nil
}

// Verify checks the signatures of an image, named by its digest. An error means
// that the registry or Sigstore kept it from finding out; it says nothing about
// the image.
func (v *Verifier) Verify(ctx context.Context, open Opener, public *Sigstore, image imageref.Ref) (Result, error) {
	found, readErr := find(ctx, open, image)
	var best Result
	switch {
	case len(found.damaged) > 0:
		best = Result{Damaged, found.damaged[0]}
	case found.attestations > 0:
		best.Status = OnlyAttested
	}
	var outage error
	for _, sig := range found.signatures {
		result, err := v.judge(ctx, public, sig, digest.Digest(image.Digest))
		if result.Status == Verified {
			return result, nil
		}
		outage = cmp.Or(outage, err)
		if result.Status > best.Status {
			best = result
		}
	}
	return best, cmp.Or(readErr, outage)
}

// Explain says what is wrong with an image that is not Verified.
func (v *Verifier) Explain(r Result) string {
	signer := "the key " + v.want.Key
	if v.keys == nil {
		signer = fmt.Sprintf("%s (issuer %s)", v.want.Identity, v.want.Issuer)
	}
	switch r.Status {
	case Absent:
		return "it is not signed, and must be by " + signer
	case OnlyAttested:
		return "it has an attestation but no signature, and must be signed by " + signer
	case Damaged:
		return "its signature cannot be read: " + r.Detail
	case OtherDigest:
		return "the signature stored with it is for another image, " + r.Detail
	case OtherSigner:
		return fmt.Sprintf("it is signed by %s, and must be by %s", r.Detail, signer)
	case Invalid:
		return fmt.Sprintf("its signature by %s does not verify: %s", signer, r.Detail)
	case Unlogged:
		return fmt.Sprintf("its signature by %s has no entry in the transparency log", signer)
	}
	return ""
}

// judge checks one signature. Its errors are Sigstore's.
func (v *Verifier) judge(ctx context.Context, public *Sigstore, sig signature, image digest.Digest) (Result, error) {
	said := sig.claims()
	options := cosign.CheckOpts{IgnoreTlog: v.want.SkipTlog, Offline: true, TrustedMaterial: v.root}
	if v.keys != nil {
		// Sigstore has no say on whose signature it is, so that is settled first.
		options.SigVerifier = signingKey(ctx, sig, image, v.keys)
		if options.SigVerifier == nil {
			return misdirected(said, image), nil
		}
		if v.want.SkipTlog {
			return Result{Status: Verified}, nil
		}
	} else {
		options.Identities = []cosign.Identity{{SubjectRegExp: v.identity.String(), Issuer: v.want.Issuer}}
	}
	var err error
	if v.root == nil {
		if options.TrustedMaterial, err = public.trustedRoot(ctx); err != nil {
			return Result{}, err
		}
	}
	// A private Sigstore need not log its certificates.
	options.IgnoreSCT = len(options.TrustedMaterial.CTLogs()) == 0

	failure := sig.verify(ctx, image, options)
	if failure != nil && v.want.SkipTlog && said.logged {
		// No log is required, but an entry shows that the certificate had not yet expired.
		options.IgnoreTlog = false
		failure = sig.verify(ctx, image, options)
	}
	claimsMatch := func() bool {
		return said.subject == image.String() && said.issuer == v.want.Issuer && v.identity.MatchString(said.identity)
	}
	switch {
	case failure == nil:
		return Result{Status: Verified}, nil
	case v.keys == nil && !claimsMatch():
		return misdirected(said, image), nil
	case said.logged || v.want.SkipTlog:
		return Result{Invalid, failure.Error()}, nil
	}
	// A .sig that was attached by hand may be in the log without carrying the proof.
	if _, searchable := sig.(*legacy); searchable && v.root == nil {
		var found bool
		if found, err = public.search(ctx, sig, image, options); found {
			return Result{Status: Verified}, nil
		}
	}
	return Result{Status: Unlogged}, err
}

// signingKey returns the one of keys by which sig signs image, or nil.
func signingKey(ctx context.Context, sig signature, image digest.Digest, keys []sigstore.Verifier) sigstore.Verifier {
	for _, key := range keys {
		// For a bundle cosign wants trusted material even when it has no use for any.
		options := cosign.CheckOpts{SigVerifier: key, IgnoreTlog: true, TrustedMaterial: &root.BaseTrustedMaterial{}}
		if sig.verify(ctx, image, options) == nil {
			return key
		}
	}
	return nil
}

// misdirected explains a signature that is not the required signer's of this image.
func misdirected(said claims, image digest.Digest) Result {
	switch {
	case said.subject != image.String():
		return Result{OtherDigest, said.subject}
	case said.identity != "":
		return Result{OtherSigner, fmt.Sprintf("%s (issuer %s)", said.identity, said.issuer)}
	}
	return Result{OtherSigner, "another key"}
}
