package check

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// bad-reference fires when a container's image, or an entry of relatedImages,
// does not parse, unless placeholder or numeric-tag says why.
var badReferenceCheck = definition{
	check:    report.BadReference,
	title:    "not an image reference",
	name:     badReference,
	explains: Pulling | Waiting,
	Explanation: report.Explanation{
		Cause: "The text in a container's `image` field does not parse, so the kubelet reports `InvalidImageName`. " +
			"The usual causes are a value that rendered empty or as `<no value>`, a `${VARIABLE}` that nothing " +
			"replaced, capitals in the repository, and a digest of the wrong length. An empty entry in an operator's " +
			"`relatedImages` counts too, since it stops the tools that mirror it.",
		Example: `
# The template, while values.yaml has no image.tag:
image: "ghcr.io/acme/app:{{ .Values.image.tag }}"
# renders as:
image: "ghcr.io/acme/app:"`,
		Remedy: "Give the value a default, or pass it with `--set` or `-f` as your installer does. If a later step " +
			"fills in variables, check that step's output instead.",
	},
}

func badReference(s *subject) []finding {
	if s.scaffold() != "" && s.enforces(report.Placeholder) {
		return nil
	}
	uses := s.usesWhere(func(u *use) bool {
		reportedAsNumeric := u.Retyped != nil && s.enforces(report.NumericTag)
		return u.Err != nil && !reportedAsNumeric
	})
	if len(uses) == 0 {
		return nil
	}
	cause, advice := whyBad(s.name, uses[0].Err)
	message := fmt.Sprintf("%q is not an image reference: %s", s.name, cause)
	if s.name != "" {
		return []finding{s.finding(report.BadReference, "", uses, message, remedy.Text(advice))}
	}
	var findings []finding
	for _, u := range uses {
		message, steps := "the container names no image", remedy.Text(advice)
		if u.Origin.Field == "relatedImages" {
			message, steps = "an entry of relatedImages names no image, which stops the tools that mirror an operator", remedy.Say("Fill in the entry, or remove it.")
		}
		findings = append(findings, s.finding(report.BadReference, "", []*use{u}, message, steps))
	}
	return merged(findings)
}

var unsetValue = regexp.MustCompile(`<no value>|<nil>|%!\w\(`)

// whyBad names the usual mistakes, which the parser calls an invalid format.
func whyBad(text string, err error) (cause, advice string) {
	_, sum, pinned := strings.Cut(text, "@")
	hex, isSHA256 := strings.CutPrefix(sum, "sha256:")
	switch {
	case text == "":
		return "it is empty", "Set the container's image, or the value that it is built from."
	case unsetValue.MatchString(text):
		return "a template put in a value that is unset or of the wrong type", "Give that value a default in values.yaml, as a quoted string, or pass it with --set."
	case strings.Contains(text, "$") || strings.Contains(text, "{{"):
		return "a variable in it was never substituted", "Substitute the variable before the release, and verify the result."
	case strings.Contains(text, "://"):
		return "it has a URL scheme", "Leave the scheme out: REGISTRY/REPOSITORY:TAG."
	case strings.ContainsAny(text, " \t\r\n"):
		return "it holds white space", "Remove the spaces and line breaks."
	case strings.HasSuffix(text, ":") && !pinned, strings.Contains(text, ":@"):
		return "its tag is empty", "Set the tag, or the value that it is built from (in a chart, often appVersion)."
	case pinned && isSHA256 && len(hex) != 64:
		return fmt.Sprintf("its digest has %d characters, not 64", len(hex)), "Copy the digest again: `archcheck inspect IMAGE:TAG` shows it."
	case pinned && !isSHA256:
		return "its digest does not start with sha256:", "Write the digest as @sha256: and 64 hexadecimal digits."
	case strings.HasPrefix(text, "/") || strings.HasPrefix(text, ":") || strings.Contains(text, "//") || strings.Contains(text, "/:"):
		return "a part of its name is empty", "Set the registry or repository value that it is built from."
	case strings.Contains(text, "+"):
		return "a tag cannot hold a +", "Use the tag as it was published; builders replace + with _ or -."
	}
	return err.Error(), "Write it as REGISTRY/REPOSITORY:TAG or REGISTRY/REPOSITORY@sha256:DIGEST, with the repository in lower case."
}
