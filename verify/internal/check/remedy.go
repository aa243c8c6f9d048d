package check

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/builds"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/registry"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// fixCommand returns the command that repairs the image for this run's requirements.
func (s *subject) fixCommand(flags ...string) []string {
	words := []string{"archcheck", "fix", "--apply"}
	usual := s.basis() == report.ByDefault && slices.Equal(s.required, platform.Default())
	if len(s.required) > 0 && !usual {
		words = append(words, "--platforms", strings.ReplaceAll(platform.Join(s.required), " ", ""))
	}
	if !s.mustBe(report.Public) {
		words = append(words, "--visibility", "any")
	}
	if s.run.Deep {
		words = append(words, "--deep")
	}
	return slices.Concat(words, []string{s.asked().String()}, flags)
}

// otherBuild is the further remedy for an image that cannot start on p, if the
// release has another build. That one is left for fix to open.
func (s *subject) otherBuild(p report.Platform) remedy.Steps {
	if s.hints.builds[p] == "" {
		return nil
	}
	return remedy.Say("Or put this release's other build, %s, in its place, if that one can start:", s.shortName(s.hints.builds[p])).
		Run(s.fixCommand("--force")...)
}

// correctable reports whether fix would list e under the platform of its config.
func (s *subject) correctable(e *inspect.Entry) bool {
	return s.ref.Digest == "" && builds.CanRelabel(s.image, e, s.required)
}

// replaceRemedy is the remedy for a platform whose entry is of no use. rebuild
// says how to get a sound image, as a sentence without its full stop.
func (s *subject) replaceRemedy(p report.Platform, rebuild string) remedy.Steps {
	switch {
	case s.hints.builds[p] != "":
		return remedy.Say("This release's %s build is published as %s. Put it in the entry's place:", p, s.shortName(s.hints.builds[p])).
			Run(s.fixCommand()...)
	case s.ref.Digest != "":
		return remedy.Say("%s, and pin the index that lists it.", rebuild)
	case !s.image.Index:
		return remedy.Say("%s.", rebuild)
	}
	return remedy.Say("%s, and put it in the entry's place:", rebuild).Run("archcheck", "assemble", "--force", "--tag", s.asked().String(), "BUILD")
}

// shortName leaves out the repository where it is the subject's own.
func (s *subject) shortName(name string) string {
	return strings.TrimPrefix(name, s.ref.Repository()+":")
}

func (s *subject) buildNames(platforms []report.Platform) string {
	var names []string
	for _, p := range platforms {
		if name := s.shortName(s.hints.builds[p]); name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return strings.Join(names, " and ")
}

// pinned returns the subject's name with another digest.
func (s *subject) pinned(digest string) string {
	ref := s.ref
	ref.Digest = digest
	return ref.String()
}

// setting names the value that holds the image's version, as a parenthesis, if
// there is just one.
func (s *subject) setting() string {
	var found []report.Setting
	for _, u := range s.uses {
		for _, by := range u.Origin.SetBy {
			key := strings.ToLower(by.Key)
			isVersion := strings.HasSuffix(key, "tag") || strings.HasSuffix(key, "version")
			if s.ref.Digest != "" {
				isVersion = strings.HasSuffix(key, "digest") || strings.HasSuffix(key, "sha")
			}
			isWhole := len(u.Origin.SetBy) == 1 && strings.HasSuffix(key, "image")
			setsVersion := isVersion || isWhole
			if setsVersion && !slices.Contains(found, by) {
				found = append(found, by)
			}
		}
	}
	if len(found) != 1 {
		return ""
	}
	return fmt.Sprintf(" (change %s at %s)", found[0].Key, phrase.Position(found[0].File, found[0].Line))
}

// adviceFor is the remedy for an error that left something unchecked.
func adviceFor(err error) remedy.Steps {
	var fault *transport.Fault
	refusal := registry.Refusal(err)
	switch {
	case errors.As(err, &fault) && fault.Advice != "":
		return remedy.Text(fault.Advice)
	case fault != nil:
		return remedy.Say("Run again. If it persists, check the registry's status and this machine's network; -v logs each request.")
	case errors.Is(err, context.DeadlineExceeded):
		return remedy.Say("Run again with a longer --timeout; -v shows which requests are slow.")
	case errors.Is(err, context.Canceled):
		return remedy.Say("Run again, and let it finish.")
	case errors.Is(err, fs.ErrPermission):
		return remedy.Say("Log in with an account that may pull it (docker login), and run again.")
	case refusal != nil && refusal.Status == http.StatusPreconditionFailed:
		return remedy.Say("The registry's own policy forbids the pull, and nodes may be refused too. Meet that policy, or ask the project's owner for an exception.")
	}
	return remedy.Say("Check what is published under this name, and run again; -v logs each request.")
}
