package check

import (
	"errors"
	"io/fs"

	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// refused reports whether the registry refused everyone who asked.
func (s *subject) refused() bool { return s.image != nil && errors.Is(s.image.Err, fs.ErrPermission) }

// mustBe reports whether the image is held to visibility v in this run. With
// v's check switched off it is not, so that a refusal leaves it unreachable.
func (s *subject) mustBe(v report.Visibility) bool {
	check := report.NotPublic
	if v == report.Private {
		check = report.NotPrivate
	}
	return s.visibility == v && s.image.Rewritten == "" && s.run.Policy.Checks[check] != policy.Off
}

func notPublic(s *subject) []finding {
	if !s.mustBe(report.Public) || s.image.Visibility != report.Private || s.absent() {
		return nil
	}
	const meant = "If it is meant to be private, set `visibility: any` for it in the policy, or pass --visibility any."
	if s.readable() {
		return s.one(report.NotPublic,
			"it is private: your credentials ("+s.image.Credentials+") can pull it, but a stranger is refused",
			"Make the repository public"+publicSetting(s.ref.Registry)+". "+meant)
	}
	message := "it is private or missing: a stranger is refused"
	if s.image.Credentials != "" && s.refused() {
		message += ", and so are your credentials (" + s.image.Credentials + ")"
	}
	return s.one(report.NotPublic, message,
		"Check the name and that the image was pushed, then make the repository public"+publicSetting(s.ref.Registry)+". "+meant)
}

func publicSetting(registry string) string {
	switch registry {
	case "ghcr.io":
		return " (on GitHub, in the package's settings: new packages start private)"
	case "docker.io", "quay.io":
		return " (in the repository's settings)"
	}
	return ""
}
