package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	ggcr "github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"oras.land/oras-go/v2/errdef"
	"oras.land/oras-go/v2/registry/remote/errcode"

	"github.com/archcheck/archcheck/internal/registry/transport"
)

// Error is a server's unwelcome answer. It matches [io/fs.ErrNotExist] or
// [io/fs.ErrPermission] by its status alone, since a body can be absent or be
// anything but JSON.
type Error struct {
	Host   string
	Status int
	// Code and Message are from the body of the answer, if it has them.
	Code, Message string
}

// StatusError returns the error for an answer whose body is of no use.
func StatusError(host string, status int) error { return &Error{Host: host, Status: status} }

// Error gives the registry's own reason, unless the status says it all.
func (e *Error) Error() string {
	if e.Unwrap() == nil {
		return e.Host + " answered " + e.Words()
	}
	return fmt.Sprintf("%s answered %d %s", e.Host, e.Status, http.StatusText(e.Status))
}

func (e *Error) Unwrap() error {
	switch e.Status {
	case http.StatusNotFound, http.StatusGone:
		return fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return fs.ErrPermission
	}
	return nil
}

// Words returns the status with the registry's own reason.
func (e *Error) Words() string {
	switch {
	case e.Code == "":
		return fmt.Sprintf("%d %s", e.Status, http.StatusText(e.Status))
	case e.Message == "" || strings.EqualFold(e.Message, e.Code):
		return fmt.Sprintf("%d %s", e.Status, e.Code)
	}
	return fmt.Sprintf("%d %s: %s", e.Status, e.Code, e.Message)
}

// Refusal returns the registry's final refusal that err holds, or nil.
func Refusal(err error) *Error {
	answer, ok := errors.AsType[*Error](err)
	if !ok || answer.Status/100 != 4 {
		return nil
	}
	return answer
}

// LoginRefused reports whether a token service turned the credentials themselves down.
func LoginRefused(err error) bool {
	answer := Refusal(err)
	return answer != nil && answer.Status == http.StatusUnauthorized && answer.Message == transport.TokenRefused
}

// Settled reports whether err is the registry's word on the content.
func Settled(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

func (r *repository) notFound() error { return StatusError(r.ref.Registry, http.StatusNotFound) }

// classify turns the libraries' errors into ours, without their URLs: that of an
// upload carries its state.
func (r *repository) classify(err error) error {
	if answer, ok := errors.AsType[*ggcr.Error](err); ok {
		if len(answer.Errors) == 0 {
			return StatusError(r.ref.Registry, answer.StatusCode)
		}
		return r.answered(answer.StatusCode, string(answer.Errors[0].Code), answer.Errors[0].Message)
	}
	if answer, ok := errors.AsType[*errcode.ErrorResponse](err); ok {
		if len(answer.Errors) == 0 {
			return StatusError(r.ref.Registry, answer.StatusCode)
		}
		return r.answered(answer.StatusCode, answer.Errors[0].Code, answer.Errors[0].Message)
	}
	if errors.Is(err, errdef.ErrNotFound) {
		return r.notFound()
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	return err
}

func (r *repository) answered(status int, code, message string) error {
	return &Error{Host: r.ref.Registry, Status: status, Code: code, Message: message}
}
