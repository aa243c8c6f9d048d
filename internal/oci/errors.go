package oci

import (
	"errors"
	"fmt"
)

var (
	// ErrLimit is matched by the error for a layer that is over a limit.
	ErrLimit = errors.New("the layer is over a limit")
	// ErrUnusable is matched by the error for a manifest or a config that was
	// read, and is malformed or over a limit.
	ErrUnusable = errors.New("unusable content")
	// ErrReadAgain is matched by the error for a write to a tag that may succeed
	// later, but only after a new read: others may have moved the tag by then.
	ErrReadAgain = errors.New("the tag must be read again")
)

// Mark returns err, with its message unchanged, as an error that also matches kind.
func Mark(err, kind error) error { return marked{err, kind} }

type marked struct {
	error
	kind error
}

func (m marked) Unwrap() []error { return []error{m.error, m.kind} }

func unusable(format string, args ...any) error {
	return Mark(fmt.Errorf(format, args...), ErrUnusable)
}
