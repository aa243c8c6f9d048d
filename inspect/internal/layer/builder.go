package layer

import (
	"encoding/binary"
	"path"
	"slices"
	"strings"
)

const (
	blockRecords = 1 << 15
	blockText    = 1 << 20
	// Only shallow folders, such as /lib and /usr/sbin, are commonly links.
	maxImplied, impliedDepth = 1024, 3
)

// builder makes a summary as a runtime would unpack the layer, one entry after
// another.
type builder struct {
	Summary
	size int
	// records, text and shared are the block in the making.
	records map[uint64]record
	text    []byte
	shared  map[string]uint32
	// written is the folder of the latest entry, and folder where that leads.
	written, folder string
}

func newBuilder() *builder {
	return &builder{records: map[uint64]record{}, shared: map[string]uint32{}, written: "/", folder: "/"}
}

func (b *builder) get(name string) (File, bool) {
	key := hash(name)
	if r, ok := b.records[key]; ok {
		return File{r.kind, r.exec, stringAt(b.text, r.detail)}, true
	}
	return b.find(key)
}

// put records a file at a path that place returned.
func (b *builder) put(name string, f File, listed bool) {
	r := record{kind: f.Kind, exec: f.Exec}
	if listed {
		r.name = b.add([]byte(name))
	}
	if len(f.detail) > 0 {
		r.detail = b.shared[string(f.detail)]
		if r.detail == 0 {
			r.detail = b.add(f.detail)
			b.shared[string(f.detail)] = r.detail
		}
	}
	b.records[hash(name)] = r
	if len(b.records) >= blockRecords || len(b.text) >= blockText {
		b.flush()
	}
}

func (b *builder) add(s []byte) uint32 {
	offset := uint32(len(b.text) + 1)
	b.text = append(binary.AppendUvarint(b.text, uint64(len(s))), s...)
	return offset
}

func (b *builder) flush() {
	if len(b.records) == 0 {
		return
	}
	full := newBlock(b.records, b.text)
	b.blocks = append(b.blocks, full)
	b.size += len(full)
	b.text = b.text[:0]
	clear(b.records)
	clear(b.shared)
}

// place returns where an entry of the given name lands. It follows the links
// that this layer has made so far, and makes the folders that are lacking.
func (b *builder) place(name string) string {
	dir, base := path.Split(path.Clean("/" + name))
	if dir != b.written {
		b.written, b.folder = dir, b.makeFolders(dir)
	}
	return path.Join(b.folder, base)
}

func (b *builder) makeFolders(dir string) string {
	at, rest := "/", strings.Split(dir, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(at, rest[0])
		rest = rest[1:]
		if next == at || next == "/" {
			at = next
			continue
		}
		f, ok := b.get(next)
		if f.Kind == Symlink && links < maxLinks {
			links++
			rest = slices.Concat(strings.Split(string(f.detail), "/"), rest)
			if path.IsAbs(string(f.detail)) {
				at = "/"
			}
			continue
		}
		if !ok {
			b.put(next, File{Kind: implied}, false)
			if len(b.facts.Implied) < maxImplied && strings.Count(next, "/") <= impliedDepth {
				b.facts.Implied = append(b.facts.Implied, next)
			}
		}
		at = next
	}
	return at
}
