package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/report"
)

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
		"Check the name, and log in with an account that may pull it:\n  docker login "+s.asked().Registry)
}

func adviceFor(err error) string {
	var fault *transport.Fault
	switch {
	case errors.As(err, &fault) && fault.Advice != "":
		return fault.Advice
	case fault != nil:
		return "Run again. If it persists, check the registry's status and this machine's network; -v logs each request."
	case errors.Is(err, context.DeadlineExceeded):
		return "Run again with a longer --timeout; -v shows which requests are slow."
	case errors.Is(err, context.Canceled):
		return "Run again, and let it finish."
	case errors.Is(err, fs.ErrPermission):
		return "Log in with an account that may pull it (docker login), and run again."
	}
	return "Check what is published under this name, and run again; -v logs each request."
}
