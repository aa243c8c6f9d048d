package layer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/opencontainers/go-digest"

	"github.com/archcheck/archcheck/inspect/internal/embedded"
	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/script"
	"github.com/archcheck/archcheck/internal/oci"
)

// The limits on one layer.
const (
	// MaxSize is how far a layer may expand.
	MaxSize = 64 << 30
	// MaxEntries is how many files, folders and links it may hold.
	MaxEntries = 5_000_000
	// maxSummary bounds a summary that is swollen by programs and links.
	maxSummary = 96 << 20
	// maxCode is how much of a layer's scripts is kept. Any more are not followed.
	maxCode = 16 << 20
	// maxPath is Linux's limit on a path. Nothing longer can be unpacked.
	maxPath = 4096
)

type limits struct {
	size             int64
	entries, summary int
}

// Read summarises a layer: a tar archive that is plain or compressed with gzip,
// zstd or bzip2. It reads src to its end, so that a source that verifies a
// digest has done so, and is finished with src when it returns.
func Read(ctx context.Context, src io.Reader) (*Summary, error) {
	return read(ctx, src, limits{MaxSize, MaxEntries, maxSummary})
}

func read(ctx context.Context, src io.Reader, limit limits) (*Summary, error) {
	ahead := readAhead(src)
	defer ahead.stop()
	plain, err := Decompress(ahead)
	if err != nil {
		return nil, ahead.explain(err)
	}
	defer plain.Close() //nolint:errcheck // it only frees memory
	s := scanners.Get().(*scanner)
	defer scanners.Put(s)
	diffID := digest.SHA256.Digester()
	stream := &meter{ctx: ctx, src: io.TeeReader(plain, diffID.Hash()), limit: limit.size}
	summary, err := s.scan(stream, limit)
	if err == nil {
		_, err = io.Copy(io.Discard, stream)
	}
	if err == nil {
		_, err = io.Copy(io.Discard, ahead)
	}
	if err != nil {
		return nil, cmp.Or(context.Cause(ctx), ahead.explain(err))
	}
	summary.facts.DiffID, summary.facts.Size = diffID.Digest().String(), ahead.count
	return summary, nil
}

// meter fails a stream that passes a limit, or outlasts a context: a few bytes
// of a source can expand for a long time.
type meter struct {
	ctx          context.Context
	src          io.Reader
	count, limit int64
}

func (m *meter) Read(p []byte) (int, error) {
	if m.ctx.Err() != nil {
		return 0, context.Cause(m.ctx)
	}
	n, err := m.src.Read(p)
	m.count += int64(n)
	if m.count > m.limit {
		return 0, m.tooLarge()
	}
	return n, err
}

func (m *meter) tooLarge() error {
	return fmt.Errorf("%w: it expands to more than %d GiB", oci.ErrLimit, m.limit>>30)
}

// scanner holds the buffers for reading one layer.
type scanner struct {
	programs executable.Reader
	names    embedded.Scanner
	copied   [32 << 10]byte
	text     [script.MaxSize + 1]byte
	// code is how much of the scripts of this layer has been kept.
	code int
}

var scanners = sync.Pool{New: func() any { return new(scanner) }}

func (s *scanner) scan(stream *meter, limit limits) (*Summary, error) {
	archive, b := tar.NewReader(stream), newBuilder()
	s.code = 0
	var total int64 // with the holes of sparse files, which the stream lacks
	for count := 1; ; count++ {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			b.flush()
			return &Summary{b.blocks, b.facts}, nil
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return nil, err
		case header.Size > limit.size-total:
			return nil, stream.tooLarge()
		case count > limit.entries:
			return nil, fmt.Errorf("%w: it holds more than %d files", oci.ErrLimit, limit.entries)
		case b.size > limit.summary:
			return nil, fmt.Errorf("%w: the list of its programs and links takes more than %d MiB", oci.ErrLimit, limit.summary>>20)
		case len(header.Name) > maxPath || len(header.Linkname) > maxPath:
			return nil, fmt.Errorf("%w: it holds a path of more than %d bytes", oci.ErrLimit, maxPath)
		}
		total += max(header.Size, 0)
		if err := s.entry(b, header, archive); err != nil {
			return nil, err
		}
	}
}

func (s *scanner) entry(b *builder, header *tar.Header, body io.Reader) error {
	if header.Typeflag == tar.TypeXGlobalHeader {
		return nil
	}
	name := b.place(header.Name)
	f, listed := File{Kind: Special, Exec: uint8(header.Mode & 0o111)}, false
	if id := max(header.Uid, header.Gid); id > b.facts.HighestID.ID {
		b.facts.HighestID = Owned{name, id}
	}
	var err error
	switch header.Typeflag {
	case tar.TypeDir:
		f.Kind = Folder
		if access := accessOf(header); access != nil {
			f.detail, err = json.Marshal(Content{Access: access})
		}
	case tar.TypeSymlink:
		f.Kind, f.detail, listed = Symlink, []byte(header.Linkname), true
	case tar.TypeLink:
		target := b.place(header.Linkname)
		if linked, ok := b.get(target); ok {
			f = File{linked.Kind, linked.Exec | f.Exec, bytes.Clone(linked.detail)}
		} else {
			f.Kind, f.detail = hardLink, []byte(target)
		}
		listed = len(f.detail) > 0
	case tar.TypeReg, tar.TypeGNUSparse, tar.TypeCont:
		var content Content
		content, err = s.content(name, header, body)
		if err != nil {
			return err
		}
		f.Kind, listed = Regular, content.Program != nil || content.Paths != nil || content.Script != nil
		if listed || f.Exec != 0 {
			content.Access, content.Capabilities = accessOf(header), capabilitiesOf(header)
		}
		if listed || content.Flaw != "" || content.Access != nil || content.Accounts != nil {
			f.detail, err = json.Marshal(content)
		}
	}
	if name != "/" {
		b.put(name, f, listed)
	}
	return err
}

// content reads as much of a regular file as it takes to describe it.
func (s *scanner) content(name string, header *tar.Header, body io.Reader) (c Content, err error) {
	if isLoaderConfig(name) {
		c.Paths, err = readLoaderConfig(name, body)
		return c, err
	}
	if strings.HasSuffix(name, "/etc/passwd") || strings.HasSuffix(name, "/etc/group") {
		c.Accounts, err = readAccounts(body)
		return c, err
	}
	const sniff = 64
	head := s.text[:min(header.Size, sniff)]
	if _, err := io.ReadFull(body, head); err != nil {
		return c, err
	}
	if executable.Recognise(head) {
		return s.program(name, head, body)
	}
	runnable, shebang := header.Mode&0o111 != 0, bytes.HasPrefix(head, []byte("#!"))
	if runnable && !shebang {
		c.Flaw = flaw(head)
	}
	// A shell reads a script that it is given whatever its mode and first line.
	if !shebang && !script.Named(name) {
		return c, nil
	}
	text := s.text[:min(header.Size, int64(len(s.text)))]
	if _, err := io.ReadFull(body, text[len(head):]); err != nil {
		return c, err
	}
	c.Script = script.Read(name, text, len(text) < len(s.text) && s.code < maxCode)
	if c.Script != nil {
		s.code += len(c.Script.Code)
	}
	return c, nil
}

// program describes a program or a library. Only a program is read to its end,
// for the names of images.
func (s *scanner) program(name string, head []byte, body io.Reader) (c Content, err error) {
	whole := io.MultiReader(bytes.NewReader(head), body)
	if path.Ext(name) == ".so" || strings.Contains(path.Base(name), ".so.") {
		c.Program, err = s.programs.Read(whole)
		return c, err
	}
	c.Program, err = s.programs.Read(io.TeeReader(whole, &s.names))
	if err == nil {
		_, err = io.CopyBuffer(&s.names, body, s.copied[:])
	}
	c.Embedded = s.names.Finish()
	return c, err
}

// flaw judges the start of a file that is neither a program nor a script. A
// binary format may have a handler in the node's kernel, and is not faulted.
func flaw(head []byte) Flaw {
	control := func(r rune) bool {
		if r < ' ' {
			return !strings.ContainsRune("\t\r\n", r)
		}
		return r == utf8.RuneError
	}
	switch {
	case len(head) == 0:
		return Empty
	case bytes.HasPrefix(bytes.TrimLeft(head, "\ufeff \t\r\n"), []byte("#!")):
		return LateShebang
	case !bytes.ContainsFunc(head, control):
		return NoShebang
	}
	return ""
}
