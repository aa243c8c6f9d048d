package check

import (
	"errors"
	"strings"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/internal/signature"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// signature fires when a rule requires a signature, and none verifies.
var signatureCheck = definition{
	check:   report.Signature,
	title:   "not signed as required",
	content: unsigned,
	Explanation: report.Explanation{
		Cause: "A policy rule requires a cosign signature, and the image has none that verifies with that key or " +
			"identity. A signature belongs to one digest in one repository, so a rebuilt index or a plain copy is " +
			"unsigned.",
		Example: `
images:
  - match: ghcr.io/acme/**
    signature: {key: cosign.pub}`,
		Remedy: "Sign the digest that the tag now points to with `cosign sign`. Copy images with `archcheck retag`, " +
			"which carries their signatures along.",
		Needs: needsSignature, Why: "fix signs only what it writes. Check the image, and sign it with cosign",
	},
}

func unsigned(s *subject) []finding {
	got, want := s.signature, s.rules.Signature
	if got == nil || got.Verified {
		return nil
	}
	if got.Err != nil {
		return s.signatureUnchecked(got.Err)
	}
	lead := "Sign this digest, since a signature does not follow a tag to a new one:"
	switch {
	case got.Unlogged:
		lead = "If that is intended, set `tlog: false` in the policy's signature. Otherwise sign it again, into the log:"
	case want.Key == "":
		lead = "Check `identity` and `issuer` in the policy, or sign this digest as that identity:"
	}
	steps := remedy.Text(lead).Run(signCommand(want, s.asked().WithDigest(s.image.Digest))...)
	if s.image.Rewritten != "" {
		steps = steps.Say("It was read through --rewrite. If the release is signed, copy its signatures too, as `archcheck retag` does.")
	}
	return s.one(report.Signature, got.Problem, steps)
}

// signCommand returns a command for cosign 3 that would meet want.
func signCommand(want *policy.Signature, image imageref.Ref) []string {
	words := []string{"cosign", "sign"}
	if stem, ok := strings.CutSuffix(want.Key, ".pub"); ok {
		words = append(words, "--key", stem+".key")
	} else if want.Key != "" {
		words = append(words, "--key", "cosign.key")
	}
	if want.Key != "" && want.SkipTlog {
		words = append(words, "--use-signing-config=false", "--tlog-upload=false")
	}
	return append(words, image.String())
}

func (s *subject) signatureUnchecked(err error) []finding {
	if _, waived := s.rules.Waived[report.Signature]; waived {
		return s.skipped("signature", "the policy waives it, and it could not be checked: "+err.Error())
	}
	if !errors.Is(err, signature.ErrSigstore) {
		if len(unreachable(s)) > 0 {
			return nil // the same outage
		}
		return s.unchecked("its signature", err)
	}
	advice := "Run again once Sigstore can be reached. To verify without it, give the policy's signature a `trustedRoot` file"
	if s.rules.Signature.Key != "" {
		advice += ", or `tlog: false` if the signature is meant to be in no transparency log"
	}
	return s.one(report.Unreachable, "its signature could not be checked: "+err.Error(), remedy.Text(advice+"."))
}
