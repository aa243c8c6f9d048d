package document

import (
	"errors"
	"os"

	"github.com/archcheck/archcheck/internal/paths"
)

// Overlay holds content that is read in place of some files', by their
// [paths.Real] names. A nil Overlay reads the disk.
type Overlay map[string][]byte

// lookup returns the content that stands for a file, or nil. An overlay is for a
// second reading, in which a pipe would be empty or would never open.
func (o Overlay) lookup(path string) ([]byte, error) {
	if len(o) == 0 {
		return nil, nil
	}
	if info, err := os.Stat(path); err == nil && info.Mode()&os.ModeNamedPipe != 0 {
		return nil, &Error{File: path, Err: errors.New("a pipe can be read only once")}
	}
	return o[paths.Real(path)], nil
}

// Bytes is [ReadBytes] of a file, through the overlay.
func (o Overlay) Bytes(path string) ([]byte, error) {
	if data, err := o.lookup(path); data != nil || err != nil {
		return data, err
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return ReadBytes(path, file)
}

// ReadFile is [ReadFile] through the overlay.
func (o Overlay) ReadFile(path string) ([]byte, error) {
	data, err := o.lookup(path)
	switch {
	case err != nil:
		return nil, err
	case data != nil:
		return Text(data)
	}
	return ReadFile(path)
}
