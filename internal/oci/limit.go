package oci

import "errors"

// ErrLimit is matched by the error for a layer that is over a limit.
var ErrLimit = errors.New("the layer is over a limit")
