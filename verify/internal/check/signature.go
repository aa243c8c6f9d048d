package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/signature"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// loadSigners reads every key and trusted root of the policy before a registry
// is asked, so that a wrong path shows even while its rule matches no image.
func (r *run) loadSigners() error {
	if r.Policy.Checks[report.Signature] == policy.Off {
		return nil
	}
	r.signers = map[policy.Signature]*inspect.Signer{}
	for _, rule := range r.Policy.Rules {
		if rule.Signature == nil {
			continue
		}
		signer, err := inspect.LoadSigner(*rule.Signature)
		if err != nil {
			return fmt.Errorf("%s:%d: signature: %w", r.Policy.File, rule.Line, err)
		}
		r.signers[*rule.Signature] = signer
	}
	return nil
}

func (r *run) gatherSignature(ctx context.Context, s *subject) {
	if want := s.rules.Signature; want != nil && r.signers != nil && s.readable() {
		s.signature = new(r.Client.Signature(ctx, s.image, r.signers[*want]))
	}
}

func unsigned(s *subject) []finding {
	got, want := s.signature, s.rules.Signature
	if got == nil || got.Verified {
		return nil
	}
	if got.Err != nil {
		return s.signatureUnchecked(got.Err)
	}
	remedy := "Sign this digest, since a signature does not follow a tag to a new one:"
	switch {
	case got.Unlogged:
		remedy = "If that is intended, set `tlog: false` in the policy's signature. Otherwise sign it again, into the log:"
	case want.Key == "":
		remedy = "Check `identity` and `issuer` in the policy, or sign this digest as that identity:"
	}
	remedy += "\n  " + signCommand(want) + " " + s.asked().WithDigest(s.image.Digest).String()
	if s.image.Rewritten != "" {
		remedy += "\nIt was read through --rewrite. If the release is signed, copy its signatures too, as `archcheck retag` does."
	}
	return s.one(report.Signature, got.Problem, remedy)
}

// signCommand returns the start of a command for cosign 3 that would meet want.
func signCommand(want *policy.Signature) string {
	if want.Key == "" {
		return "cosign sign"
	}
	private := "cosign.key"
	if stem, ok := strings.CutSuffix(want.Key, ".pub"); ok && !strings.ContainsAny(stem, " \\'\"$") {
		private = stem + ".key"
	}
	if want.SkipTlog {
		return "cosign sign --key " + private + " --use-signing-config=false --tlog-upload=false"
	}
	return "cosign sign --key " + private
}

func (s *subject) signatureUnchecked(err error) []finding {
	if _, waived := s.rules.Waived[report.Signature]; waived {
		s.skip("signature", "the policy waives it, and it could not be checked: "+err.Error())
		return nil
	}
	if !errors.Is(err, signature.ErrSigstore) {
		if len(unreachable(s)) > 0 {
			return nil // the same outage
		}
		return s.unchecked("its signature", err)
	}
	remedy := "Run again once Sigstore can be reached. To verify without it, give the policy's signature a `trustedRoot` file"
	if s.rules.Signature.Key != "" {
		remedy += ", or `tlog: false` if the signature is meant to be in no transparency log"
	}
	return s.one(report.Unreachable, "its signature could not be checked: "+err.Error(), remedy+".")
}
