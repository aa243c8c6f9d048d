// Package layer reduces the stream of a layer to a [Summary] of what bears on
// starting a program, and stacks summaries into a file system, [FS]. Nothing is
// unpacked.
package layer

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"iter"
	"maps"
	"slices"
	"sort"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/script"
)

// format versions the stored form. Raise it with any change to what a summary
// of the same layer holds, in this package or in the parsers that it calls.
const format = 8

// Kind is the type of a file.
type Kind uint8

// The kinds of file.
const (
	Regular Kind = iota + 1
	Folder
	Symlink
	Special
	// implied is a folder that has no entry of its own, only contents.
	implied
	// hardLink is a link to a file of a lower layer.
	hardLink
)

// File is what a summary knows of one path.
type File struct {
	Kind Kind
	// Exec holds the execute bits of its mode.
	Exec uint8
	// detail is a link's target, or the Content of a regular file or folder as JSON.
	detail []byte
}

// Content is what is kept of a regular file or a folder. For most that is nothing.
type Content struct {
	Program *executable.Info `json:"program,omitempty"`
	Script  *script.Script   `json:"script,omitempty"`
	// Embedded holds the texts in a program that may begin an image's name.
	Embedded []string `json:"embedded,omitempty"`
	// Flaw says why the kernel would not take it for a script.
	Flaw Flaw `json:"flaw,omitempty"`
	// Paths are the folders and includes in a file that configures the loader.
	Paths []string `json:"paths,omitempty"`
	// Access is set for a folder, program or script that not everyone may both
	// read and execute, and for a program that sets its user or group.
	Access *Access `json:"access,omitempty"`
	// Capabilities are those of a program's security.capability attribute.
	Capabilities *Capabilities `json:"capabilities,omitempty"`
	// Accounts are the lines of a passwd or group file.
	Accounts []Account `json:"accounts,omitempty"`
}

// Flaw is what keeps a text file from being started.
type Flaw string

// The flaws.
const (
	Empty       Flaw = "empty"
	NoShebang   Flaw = "no-shebang"
	LateShebang Flaw = "late-shebang" // after a byte order mark or blank space
)

// Content returns what is kept of a regular file or a folder.
func (f File) Content() Content {
	var c Content
	if f.Kind == Symlink || len(f.detail) == 0 || json.Unmarshal(f.detail, &c) != nil {
		return Content{}
	}
	return c
}

// Summary describes one layer. It is immutable.
//
// A layer can hold millions of files, so each costs 16 bytes and is known only
// by a hash of its path. Names are kept just for what may have to be listed:
// programs, scripts, links and configuration.
type Summary struct {
	// blocks are in the order of the archive, so the last to have a path wins.
	blocks []block
	facts  facts
}

// facts are about a layer as a whole.
type facts struct {
	// Implied lists the shallow folders that have no entry of their own.
	Implied   []string `json:"implied,omitempty"`
	DiffID    string   `json:"diffID"`
	Size      int64    `json:"size"`
	HighestID Owned    `json:"highestID,omitzero"`
}

// Owned is a file, and the ID of its user or group.
type Owned struct {
	Path string `json:"path"`
	ID   int    `json:"id"`
}

// DiffID returns the SHA-256 digest of the layer once it is decompressed.
func (s *Summary) DiffID() string { return s.facts.DiffID }

// Size returns the length of the layer as it is stored.
func (s *Summary) Size() int64 { return s.facts.Size }

// HighestID returns the first file with the highest user or group ID in the layer.
func (s *Summary) HighestID() Owned { return s.facts.HighestID }

// block is a count, that many records sorted by hash, and the strings that they
// point at. A record is a hash, a kind, execute bits and two 3-byte offsets.
type block []byte

const recordSize = 16

type record struct {
	kind         Kind
	exec         uint8
	name, detail uint32
}

// windowsDrive is where Windows layers keep their files, and case plays no part.
const windowsDrive = "/Files/"

// hash identifies a clean absolute path.
func hash(path string) uint64 {
	if rest, ok := strings.CutPrefix(path, windowsDrive); ok {
		path = windowsDrive + strings.ToLower(rest)
	}
	sum := sha256.Sum256([]byte(path))
	return binary.LittleEndian.Uint64(sum[:])
}

func newBlock(records map[uint64]record, text []byte) block {
	le := binary.LittleEndian
	b := le.AppendUint64(make([]byte, 0, 8+recordSize*len(records)+len(text)), uint64(len(records)))
	for _, key := range slices.Sorted(maps.Keys(records)) {
		r := records[key]
		b = le.AppendUint64(le.AppendUint64(b, key), uint64(r.kind)|uint64(r.exec)<<8|uint64(r.name)<<16|uint64(r.detail)<<40)
	}
	return append(b, text...)
}

func (b block) valid() bool {
	return len(b) >= 8 && binary.LittleEndian.Uint64(b) <= uint64(len(b)-8)/recordSize
}

func (b block) count() int       { return int(binary.LittleEndian.Uint32(b)) }
func (b block) key(i int) uint64 { return binary.LittleEndian.Uint64(b[8+i*recordSize:]) }
func (b block) text() []byte     { return b[8+b.count()*recordSize:] }

func (b block) record(i int) record {
	r := b[8+i*recordSize+8:]
	return record{Kind(r[0]), r[1], binary.LittleEndian.Uint32(r[1:]) >> 8, binary.LittleEndian.Uint32(r[4:]) >> 8}
}

// stringAt returns the length-prefixed string at a 1-based offset. 0 is none.
func stringAt(text []byte, offset uint32) []byte {
	if offset == 0 || int(offset) > len(text) {
		return nil
	}
	text = text[offset-1:]
	size, n := binary.Uvarint(text)
	if n <= 0 || size > uint64(len(text[n:])) {
		return nil
	}
	return text[n:][:size]
}

func (s *Summary) find(key uint64) (File, bool) {
	for _, b := range slices.Backward(s.blocks) {
		if i := sort.Search(b.count(), func(i int) bool { return b.key(i) >= key }); i < b.count() && b.key(i) == key {
			r := b.record(i)
			return File{r.kind, r.exec, stringAt(b.text(), r.detail)}, true
		}
	}
	return File{}, false
}

// names yields the paths that are kept, some of which may have been replaced.
func (s *Summary) names() iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, b := range s.blocks {
			for i := range b.count() {
				if name := stringAt(b.text(), b.record(i).name); name != nil && !yield(name) {
					return
				}
			}
		}
	}
}

// Store keeps summaries between runs. It must return only what was put, whole.
type Store interface {
	Get(key string) ([]byte, bool)
	Put(key string, data []byte)
}

// index is the stored record that says how many others make up a summary.
type index struct {
	Blocks int   `json:"blocks"`
	Facts  facts `json:"facts"`
}

func storeKey(digest string, part int) string {
	return fmt.Sprintf("layer/%d/%s/%d", format, digest, part)
}

// Save stores the summary of the layer with the given digest. Each block is
// stored by itself, so that a large summary is never copied whole.
func (s *Summary) Save(store Store, digest string) {
	for i, b := range s.blocks {
		store.Put(storeKey(digest, i+1), b)
	}
	if data, err := json.Marshal(index{len(s.blocks), s.facts}); err == nil {
		store.Put(storeKey(digest, 0), data)
	}
}

// Load returns the summary that [Summary.Save] stored, or nil.
func Load(store Store, digest string) *Summary {
	var x index
	if data, ok := store.Get(storeKey(digest, 0)); !ok || json.Unmarshal(data, &x) != nil {
		return nil
	}
	s := &Summary{facts: x.Facts}
	for i := range x.Blocks {
		data, ok := store.Get(storeKey(digest, i+1))
		if !ok || !block(data).valid() {
			return nil
		}
		s.blocks = append(s.blocks, data)
	}
	return s
}
