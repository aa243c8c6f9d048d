package store

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// ErrRefused matches errors that trying again will not change.
var ErrRefused = errors.New("refused")

type refusal struct {
	message string
	cause   error
}

func (r *refusal) Error() string        { return r.message }
func (r *refusal) Unwrap() error        { return r.cause }
func (r *refusal) Is(target error) bool { return target == ErrRefused }

// Refuse returns an error that matches [ErrRefused].
func Refuse(format string, args ...any) error { return because(nil, format, args...) }

func because(cause error, format string, args ...any) error {
	return &refusal{fmt.Sprintf(format, args...), cause}
}

// Incomplete reports whether a registry refused a manifest because something
// that it names is gone.
func Incomplete(err error) bool {
	status, _ := answer(err)
	return status == http.StatusBadRequest || status == http.StatusNotFound
}

// answer returns the status of a registry's final refusal and its words, or 0.
func answer(err error) (status int, words string) {
	response, ok := errors.AsType[*errcode.ErrorResponse](err)
	if !ok || response.StatusCode/100 != 4 || response.StatusCode == http.StatusRequestTimeout || response.StatusCode == http.StatusTooManyRequests {
		return 0, ""
	}
	words = fmt.Sprintf("%d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if len(response.Errors) > 0 {
		first := response.Errors[0]
		words = fmt.Sprintf("%d %s", response.StatusCode, first.Code)
		if first.Message != "" && !strings.EqualFold(first.Message, first.Code) {
			words += ": " + first.Message
		}
	}
	return response.StatusCode, words
}

func denied(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// bare drops the URL from a network error: that of an upload carries its state.
func bare(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}

func readError(ref imageref.Ref, err error) error {
	status, words := answer(err)
	switch {
	case err == nil:
		return nil
	case Absent(err):
		return because(err, "%s does not exist", ref)
	case denied(status):
		return because(err, "%s will not let you read %s (%s): it is private or missing. Check the name, and log in with `docker login %[1]s`", ref.Registry, ref, words)
	case status != 0:
		return because(err, "the registry will not serve %s (%s)", ref, words)
	}
	return fmt.Errorf("cannot read %s: %w", ref, bare(err))
}

// destinationError explains a failure to read a tag that is to be written.
func destinationError(ref imageref.Ref, err error) error {
	if status, words := answer(err); denied(status) {
		return because(err, "%s will not let you read %s (%s): check the name, and log in with `docker login %[1]s` as an account that has pull and push permission", ref.Registry, ref, words)
	}
	return err
}

// WriteError explains why a write to ref failed, and tells a refusal from a fault.
func WriteError(ref imageref.Ref, err error) error {
	status, words := answer(err)
	switch {
	case err == nil:
		return nil
	case status == 0:
		return fmt.Errorf("cannot write %s: %w", ref, bare(err))
	case ref.Tag != "" && immutable(status, words):
		return because(err, "%s is an immutable tag (%s): lift the rule in the registry's settings for this repair, or publish under a new tag", ref, words)
	case immutable(status, words):
		return because(err, "the registry refused %s (%s), as it does when a rule makes tags immutable: lift the rule for this repair", ref, words)
	case denied(status):
		return because(err, "no right to push to %s (%s): log in with `docker login %s` as an account that has push permission", ref.Repository(), words, ref.Registry)
	case status == http.StatusMethodNotAllowed:
		return because(err, "%s accepts no push (%s): it is read-only or a pull-through cache", ref.Registry, words)
	}
	return because(err, "the registry refused %s (%s)", ref, words)
}

// immutable knows Quay's 409 and Harbor's 412. ECR answers 400 and Docker Hub
// 403, and both say why.
func immutable(status int, words string) bool {
	return status == http.StatusConflict || status == http.StatusPreconditionFailed ||
		strings.Contains(strings.ToLower(words), "immutab") || strings.Contains(words, "TAG_INVALID")
}
