package executable

import (
	"bytes"
	"io"
)

const (
	chunkSize = 64 << 10
	// maxPinned chunks can be kept for certain, and maxLikely more on a guess.
	maxPinned = 108
	maxLikely = 32
)

// window reads a stream in chunks and keeps a chosen few for random access.
// The two latest chunks are always at hand.
type window struct {
	src     io.Reader
	err     error
	done    bool
	count   uint64 // chunks read
	chunks  map[uint64]*chunk
	pinned  int
	likely  []uint64 // chunks kept on a guess, oldest first
	spare   []*chunk
	scratch []byte
}

type chunk struct {
	data           []byte
	pinned, likely bool
}

func (w *window) reset(src io.Reader) {
	for _, c := range w.chunks {
		w.spare = append(w.spare, c)
	}
	*w = window{src: src, chunks: map[uint64]*chunk{}, spare: w.spare, scratch: w.scratch}
}

// offset is where the latest chunk starts.
func (w *window) offset() uint64 { return (w.count - 1) * chunkSize }

// next reads another chunk, and returns nil at the end.
func (w *window) next() []byte {
	if w.done {
		return nil
	}
	if w.count >= 2 {
		w.release(w.count - 2)
	}
	if len(w.spare) == 0 {
		w.spare = append(w.spare, &chunk{data: make([]byte, chunkSize)})
	}
	c := w.spare[len(w.spare)-1]
	data := c.data[:0]
	for len(data) < chunkSize && !w.done {
		n, err := w.src.Read(data[len(data):chunkSize])
		data = data[:len(data)+n]
		w.done = err != nil
		if err != io.EOF {
			w.err = err
		}
	}
	if len(data) == 0 {
		return nil
	}
	*c = chunk{data: data}
	w.spare = w.spare[:len(w.spare)-1]
	w.chunks[w.count] = c
	w.count++
	return data
}

func (w *window) release(index uint64) {
	if c := w.chunks[index]; c != nil && !c.pinned && !c.likely {
		delete(w.chunks, index)
		w.spare = append(w.spare, c)
	}
}

// pin keeps the latest chunk, while there is room.
func (w *window) pin() {
	if c := w.chunks[w.count-1]; !c.pinned && w.pinned < maxPinned {
		c.pinned = true
		w.pinned++
	}
}

// guess keeps the two latest chunks, at the cost of the oldest guesses.
func (w *window) guess() {
	for _, index := range []uint64{w.count - 2, w.count - 1} {
		if c := w.chunks[index]; c != nil && !c.pinned && !c.likely {
			c.likely = true
			w.likely = append(w.likely, index)
		}
	}
	for len(w.likely) > maxLikely {
		w.chunks[w.likely[0]].likely = false
		w.release(w.likely[0])
		w.likely = w.likely[1:]
	}
}

// upTo returns the bytes at an offset, stopping short of n where they were not
// kept. They are valid until the next chunk is read.
func (w *window) upTo(offset, n uint64) []byte {
	var out []byte
	for n > 0 {
		c := w.chunks[offset/chunkSize]
		if c == nil || offset%chunkSize >= uint64(len(c.data)) {
			break
		}
		part := c.data[offset%chunkSize:]
		part = part[:min(n, uint64(len(part)))]
		if out == nil {
			out = part[:len(part):len(part)]
		} else {
			out = append(out, part...)
		}
		offset, n = offset+uint64(len(part)), n-uint64(len(part))
	}
	return out
}

// at returns the n bytes at an offset, or nil unless all were kept.
func (w *window) at(offset, n uint64) []byte {
	if data := w.upTo(offset, n); uint64(len(data)) == n {
		return data
	}
	return nil
}

// text returns the NUL-terminated string at an offset.
func (w *window) text(offset uint64) (string, bool) {
	const longest = 16 << 10
	text, _, ok := bytes.Cut(w.upTo(offset, longest), []byte{0})
	if !ok {
		return "", false
	}
	return string(text), true
}
