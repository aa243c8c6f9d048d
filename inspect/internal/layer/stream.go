package layer

import (
	"bufio"
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"runtime/debug"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/archcheck/archcheck/internal/oci"
)

const (
	pieceSize, pieces = 256 << 10, 4
	// maxWindow is the most that zstd itself accepts unless told otherwise.
	maxWindow = 128 << 20
	// usualWindow is the most that zstd uses below its "ultra" levels.
	usualWindow = 8 << 20
)

// windows is held for reading by each decoder, and for writing by one with an
// unusually large window, which leaves no memory for others.
var windows sync.RWMutex

// exclusive is the lock of a decoder with a large window. It frees memory
// before and after, since the collector would find the window only once the
// next one had been filled beside it.
type exclusive struct{}

func (exclusive) Lock()   { windows.Lock(); debug.FreeOSMemory() }
func (exclusive) Unlock() { debug.FreeOSMemory(); windows.Unlock() }

// decoded is a stream whose decoder holds a lock on windows.
type decoded struct {
	io.Reader
	lock sync.Locker
}

func (d *decoded) Close() error {
	if z, ok := d.Reader.(*zstd.Decoder); ok {
		z.Close()
	}
	d.Reader = nil // a closed decoder keeps its window
	d.lock.Unlock()
	return nil
}

// Decompress returns the archive in a layer, which the caller must close, once.
// It goes by the first bytes, as runtimes do: media types often lie.
func Decompress(src io.Reader) (io.ReadCloser, error) {
	r := bufio.NewReaderSize(src, 64<<10)
	head, _ := r.Peek(zstd.HeaderMaxSize) // a source that has failed fails again
	out := &decoded{r, windows.RLocker()}
	var frame zstd.Header
	var err error
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b\x08")):
		out.Reader, err = gzip.NewReader(r)
	case bytes.HasPrefix(head, []byte("BZh")) && bytes.Contains(head, []byte("1AY&SY")):
		out.Reader = bzip2.NewReader(r)
	case frame.Decode(head) == nil:
		out.Reader, err = zstd.NewReader(r, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow), zstd.WithDecoderLowmem(true))
		largeSegment := frame.SingleSegment && frame.FrameContentSize > usualWindow
		if frame.WindowSize > usualWindow || largeSegment {
			out.lock = exclusive{}
		}
	}
	if err != nil {
		return nil, err
	}
	out.lock.Lock()
	return out, nil
}

// ahead reads a source in a goroutine, so that downloading and hashing overlap
// with decompression.
type ahead struct {
	full, free chan []byte
	quit       chan struct{}
	// err is why the source ended. It may be read once full is closed.
	err         error
	piece, rest []byte
	// count is how many bytes have been handed on.
	count int64
}

func readAhead(src io.Reader) *ahead {
	a := &ahead{full: make(chan []byte, pieces), free: make(chan []byte, pieces), quit: make(chan struct{})}
	for range pieces {
		a.free <- nil
	}
	go func() {
		defer close(a.full)
		for a.err == nil {
			select {
			case <-a.quit:
				return
			case piece := <-a.free:
				if piece == nil {
					piece = make([]byte, pieceSize)
				}
				var n int
				n, a.err = src.Read(piece[:pieceSize])
				a.full <- piece[:n]
			}
		}
	}()
	return a
}

func (a *ahead) Read(p []byte) (int, error) {
	for len(a.rest) == 0 {
		if a.piece != nil {
			a.free <- a.piece
		}
		a.piece = <-a.full
		if a.piece == nil {
			return 0, a.err
		}
		a.rest = a.piece
	}
	n := copy(p, a.rest)
	a.rest = a.rest[n:]
	a.count += int64(n)
	return n, nil
}

// stop waits until the source is no longer in use.
func (a *ahead) stop() {
	select {
	case <-a.quit:
	default:
		close(a.quit)
	}
	for range a.full { //nolint:revive // drained until the goroutine closes it
	}
}

// explain gives the cause of err. If the source has failed, that is the cause, whatever the
// decoders made of it.
func (a *ahead) explain(err error) error {
	a.stop()
	switch {
	case errors.Is(err, oci.ErrLimit):
		return err
	case a.err != nil && !errors.Is(a.err, io.EOF):
		return a.err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return fmt.Errorf("%w: its zstd window is more than %d MiB", oci.ErrLimit, maxWindow>>20)
	}
	return fmt.Errorf("the layer is corrupt, or is not a tar archive: %w", err)
}
