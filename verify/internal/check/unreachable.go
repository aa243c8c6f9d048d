package check

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// unreachable fires when a fault, or a refusal that not-public does not report,
// hides something that a check needs.
var unreachableCheck = definition{
	check:    report.Unreachable,
	title:    "could not be checked",
	access:   unreachable,
	content:  layersUnread,
	explains: Pulling | Starting,
	Explanation: report.Explanation{
		Cause: "The registry gave no answer that settles the matter: a network or TLS fault, a server error, a rate " +
			"limit, a time-out, or a refusal where the image need not be public. The image may be sound. If " +
			"nothing else fails, the exit code is 3. This check cannot be switched off or waived.",
		Example: `
Docker Hub answers 429, because the runner's address
has used up its quota of anonymous pulls.`,
		Remedy: "Run again. If it persists, log in to the registry, lower `--concurrency`, raise `--timeout`, or pass " +
			"`--ca-file` for a private certificate authority.",
		Needs: needsRetry, Why: "it could not be checked",
	},
}

func unreachable(s *subject) []finding {
	im := s.image
	switch {
	case s.absent(), s.refused() && s.mustBe(report.Public) && im.Visibility == report.Private:
		return nil
	case s.refused() && im.VisibilityErr == nil:
		return s.refusal()
	case s.refused():
		return s.unchecked("it", im.VisibilityErr)
	case im.Err != nil:
		return s.unchecked("it", im.Err)
	case im.VisibilityErr != nil && (s.mustBe(report.Public) || s.mustBe(report.Private)):
		return s.unchecked("its visibility", im.VisibilityErr)
	case im.TagErr != nil && !errors.Is(im.TagErr, fs.ErrNotExist) && s.enforces(report.StaleDigest):
		return s.unchecked("its tag", im.TagErr)
	}
	for _, e := range s.entries() {
		if e.Err != nil && !errors.Is(e.Err, fs.ErrNotExist) {
			what := "it"
			if e.Platform != "" {
				what = fmt.Sprintf("its %s image", e.Platform)
			}
			return []finding{s.finding(report.Unreachable, "", s.usesOn(e.Platform), what+" could not be checked: "+e.Err.Error(), adviceFor(e.Err))}
		}
	}
	return nil
}

// unchecked reports that err kept something about the image from being checked.
func (s *subject) unchecked(what string, err error) []finding {
	return s.one(report.Unreachable, what+" could not be checked: "+err.Error(), adviceFor(err))
}

func (s *subject) refusal() []finding {
	tried := "the credentials from " + s.image.Credentials + " were refused"
	if s.image.Credentials == "" {
		tried = "a stranger is refused, and no credentials for it were found in the Docker, Podman or Helm config"
		if s.image.CredentialsProblem != "" {
			tried += " (" + s.image.CredentialsProblem + ")"
		}
	}
	return s.one(report.Unreachable, "it is private or missing, and could not be checked: "+tried,
		remedy.Say("Check the name, and log in with an account that may pull it:").Run("docker", "login", s.asked().Registry))
}

// layersUnread reports the entries whose layers are there and could not be read.
func layersUnread(s *subject) []finding {
	var findings []finding
	for _, o := range s.opened {
		err, p := o.contents.Err, o.entry.Target()
		if err == nil {
			continue
		}
		steps := adviceFor(err)
		if errors.Is(err, oci.ErrLimit) {
			steps = remedy.Say("Split or shrink the layer, or verify this image without --deep.")
		}
		findings = append(findings, s.finding(report.Unreachable, p, s.usesOn(p), fmt.Sprintf("its %s image could not be opened: %v", p, err), steps))
	}
	return findings
}
