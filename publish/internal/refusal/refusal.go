// Package refusal tells what trying again will not change from a fault that may
// pass, and says what to do about a registry's refusals.
package refusal

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"

	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/registry"
)

// Err matches errors that trying again will not change.
var Err = errors.New("refused")

type refusal struct {
	message string
	cause   error
}

func (r *refusal) Error() string        { return r.message }
func (r *refusal) Unwrap() error        { return r.cause }
func (r *refusal) Is(target error) bool { return target == Err }

// New returns an error that matches [Err].
func New(format string, args ...any) error { return because(nil, format, args...) }

func because(cause error, format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), cause}
}

// Incomplete reports whether a registry refused a manifest because something
// that it names is gone.
func Incomplete(err error) bool {
	answer := registry.Refusal(err)
	if answer == nil {
		return false
	}
	return answer.Status == http.StatusBadRequest || answer.Status == http.StatusNotFound
}

// Read explains why ref could not be read.
func Read(ref imageref.Ref, err error) error {
	answer := registry.Refusal(err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, oci.ErrUnusable), ref.OnDisk() && registry.Settled(err):
		return because(err, "%s: %v", ref, err)
	case answer == nil:
		return fmt.Errorf("cannot read %s: %w", ref, err)
	case errors.Is(err, fs.ErrNotExist):
		return because(err, "%s does not exist", ref)
	case errors.Is(err, fs.ErrPermission):
		return because(err, "%s will not let you read %s (%s): it is private or missing. Check the name, and log in with `docker login %[1]s`", ref.Registry, ref, answer.Words())
	}
	return because(err, "the registry will not serve %s (%s)", ref, answer.Words())
}

// Destination is [Read] for a tag that is to be written.
func Destination(ref imageref.Ref, err error) error {
	answer := registry.Refusal(err)
	if answer == nil || !errors.Is(err, fs.ErrPermission) {
		return Read(ref, err)
	}
	return because(err, "%s will not let you read %s (%s): check the name, and log in with `docker login %[1]s` as an account that has pull and push permission", ref.Registry, ref, answer.Words())
}

// Write explains why a write to ref failed.
func Write(ref imageref.Ref, err error) error {
	answer := registry.Refusal(err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, oci.ErrUnusable):
		return because(err, "cannot write %s: %v", ref, err)
	case answer == nil:
		return fmt.Errorf("cannot write %s: %w", ref, err)
	case ref.Tag != "" && immutable(answer):
		return because(err, "%s is an immutable tag (%s): lift the rule in the registry's settings for this repair, or publish under a new tag", ref, answer.Words())
	case immutable(answer):
		return because(err, "the registry refused %s (%s), as it does when a rule makes tags immutable: lift the rule for this repair", ref, answer.Words())
	case errors.Is(err, fs.ErrPermission):
		return because(err, "no right to push to %s (%s): log in with `docker login %s` as an account that has push permission", ref.Repository(), answer.Words(), ref.Registry)
	case answer.Status == http.StatusMethodNotAllowed:
		return because(err, "%s accepts no push (%s): it is read-only or a pull-through cache", ref.Registry, answer.Words())
	}
	return because(err, "the registry refused %s (%s)", ref, answer.Words())
}

// immutable knows Quay's 409 and Harbor's 412. ECR answers 400 and Docker Hub
// 403, and both say why: https://github.com/moby/buildkit/issues/3776,
// https://github.com/docker/hub-feedback/issues/2466
func immutable(answer *registry.Error) bool {
	return answer.Status == http.StatusConflict || answer.Status == http.StatusPreconditionFailed ||
		answer.Code == "TAG_INVALID" || strings.Contains(strings.ToLower(answer.Words()), "immutab")
}
