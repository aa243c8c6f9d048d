package document

import (
	"os"

	"github.com/archcheck/archcheck/internal/paths"
)

// Overlay holds content that is read in place of some files', by their
// [paths.Real] names. A nil Overlay reads the disk.
type Overlay map[string][]byte

func (o Overlay) lookup(path string) (data []byte, ok bool) {
	if len(o) > 0 {
		data, ok = o[paths.Real(path)]
	}
	return data, ok
}

// Bytes is [ReadBytes] of a file, through the overlay.
func (o Overlay) Bytes(path string) ([]byte, error) {
	if data, ok := o.lookup(path); ok {
		return data, nil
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
	if data, ok := o.lookup(path); ok {
		return Text(data)
	}
	return ReadFile(path)
}
