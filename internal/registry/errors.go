package registry

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"

	ggcr "github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/archcheck/archcheck/internal/oci/imageref"
)

// statusError is a server's answer. It goes by status alone, since bodies can
// be absent, be anything but JSON, or echo a credential.
type statusError struct {
	host   string
	status int
}

// StatusError returns the error for a server's unwelcome answer.
func StatusError(host string, status int) error { return &statusError{host, status} }

func (e *statusError) Error() string {
	return fmt.Sprintf("%s answered %d %s", e.host, e.status, http.StatusText(e.status))
}

func (e *statusError) Unwrap() error {
	switch e.status {
	case http.StatusNotFound, http.StatusGone:
		return fs.ErrNotExist
	case http.StatusUnauthorized, http.StatusForbidden:
		return fs.ErrPermission
	}
	return nil
}

// classify turns the library's errors into ours, without their URLs.
func classify(ref imageref.Ref, err error) error {
	var answered *ggcr.Error
	if errors.As(err, &answered) {
		return &statusError{ref.Registry, answered.StatusCode}
	}
	var failed *url.Error
	if errors.As(err, &failed) {
		return failed.Err
	}
	return err
}

// Settled reports whether err is the registry's word on the content.
func Settled(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}
