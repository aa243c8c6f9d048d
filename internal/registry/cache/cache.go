// Package cache keeps small things on disk between runs. It is only ever a
// shortcut: whatever is absent, corrupt or unwritable is a miss, not an error.
package cache

import (
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/opencontainers/go-digest"
)

// Limit is the size that [Dir.Trim] holds the cache to.
const Limit = 512 << 20

// blockSize is what the smallest file costs on disk.
const blockSize = 4 << 10

// Dir is a cache folder, safe for concurrent goroutines and processes. A nil
// Dir keeps nothing.
type Dir struct {
	root  string
	limit int64
	// grown is the size of what has been written since the last Trim.
	grown atomic.Int64
}

// Open returns the cache in folder root, or nil if root is empty.
func Open(root string) *Dir {
	if root == "" {
		return nil
	}
	return &Dir{root: root, limit: Limit}
}

// Blob returns the content with the given digest, verified.
func (d *Dir) Blob(name string) ([]byte, bool) {
	want, err := digest.Parse(name)
	if err != nil {
		return nil, false
	}
	data, ok := d.read("blobs", want.Encoded())
	if !ok || want.Algorithm().FromBytes(data) != want {
		return nil, false
	}
	return data, true
}

// PutBlob stores content under its digest.
func (d *Dir) PutBlob(name string, data []byte) {
	if want, err := digest.Parse(name); err == nil {
		d.write("blobs", want.Encoded(), data)
	}
}

// Get returns what [Dir.Put] stored under key, if it is still whole.
func (d *Dir) Get(key string) ([]byte, bool) {
	data, ok := d.read("records", fileName(key))
	if !ok || len(data) < sha256.Size || !bytes.Equal(data[:sha256.Size], checksum(key, data[sha256.Size:])) {
		return nil, false
	}
	return data[sha256.Size:], true
}

// Put stores derived data, such as a layer's summary. The key must name all
// that the data depends on, its format included.
func (d *Dir) Put(key string, data []byte) {
	if d != nil {
		d.write("records", fileName(key), append(checksum(key, data), data...))
	}
}

func fileName(key string) string { return hex.EncodeToString(checksum(key, nil)) }

func checksum(key string, data []byte) []byte {
	h := sha256.New()
	h.Write([]byte(key + "\x00"))
	h.Write(data)
	return h.Sum(nil)
}

func (d *Dir) read(kind, name string) ([]byte, bool) {
	if d == nil {
		return nil, false
	}
	path := filepath.Join(d.root, kind, name)
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > d.limit {
		return nil, false
	}
	// Trim goes by modification time, so an entry in use is kept young.
	if now := time.Now(); now.Sub(info.ModTime()) > time.Hour {
		_ = os.Chtimes(path, now, now)
	}
	data, err := os.ReadFile(path)
	return data, err == nil
}

// write needs no lock and no rename: writers of one name write the same bytes,
// and a reader that sees half of them rejects the entry by its checksum.
func (d *Dir) write(kind, name string, data []byte) {
	if d == nil {
		return
	}
	d.grown.Add(max(int64(len(data)), blockSize))
	path := filepath.Join(d.root, kind, name)
	if os.WriteFile(path, data, 0o600) != nil && os.MkdirAll(filepath.Dir(path), 0o700) == nil {
		_ = os.WriteFile(path, data, 0o600)
	}
}

// Trim removes the least recently used entries once the cache is over its
// limit. Measuring a full cache takes longer than most runs, so it is left to a
// chance that grows with what this Dir wrote, and is certain at an eighth of the limit.
func (d *Dir) Trim() {
	if d == nil || d.grown.Swap(0) <= rand.Int64N(d.limit/8) {
		return
	}
	type entry struct {
		path string
		size int64
		used time.Time
	}
	var entries []entry
	var total int64
	for _, kind := range []string{"blobs", "records"} {
		_ = filepath.WalkDir(filepath.Join(d.root, kind), func(path string, file fs.DirEntry, err error) error {
			if err != nil || file.IsDir() {
				return err
			}
			if info, err := file.Info(); err == nil {
				size := max(info.Size(), blockSize)
				entries = append(entries, entry{path, size, info.ModTime()})
				total += size
			}
			return nil
		})
	}
	if total <= d.limit {
		return
	}
	slices.SortFunc(entries, func(a, b entry) int { return cmp.Or(a.used.Compare(b.used), cmp.Compare(a.path, b.path)) })
	for _, e := range entries {
		if total <= d.limit*3/4 {
			break
		}
		if os.Remove(e.path) == nil {
			total -= e.size
		}
	}
}
