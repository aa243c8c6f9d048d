package disk

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
)

const (
	maxMembers = 100_000
	maxLinks   = 8
	// A gzip stream cannot be read from the middle, so its small members, which
	// are the manifests and configs, are kept in memory up to a total.
	smallMember, maxKept = 1 << 20, 32 << 20
)

// archive is a tar file as a file system. oras has one too, but it reads only
// blobs, and neither gzip nor the links that docker save writes.
type archive struct {
	path    string
	members map[string]*member
}

type member struct {
	header *tar.Header
	offset int64
	// sum and data are set only in a gzip stream.
	sum  digest.Digest
	data []byte
}

// stream is the tar in a file, with its position.
type stream struct {
	file     *os.File
	unzipped io.Reader // nil if the file is a plain tar
	offset   int64
}

func openStream(name string) (*stream, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	s := &stream{file: file}
	if unzipped, err := gzip.NewReader(io.NewSectionReader(file, 0, 1<<62)); err == nil {
		s.unzipped = unzipped
	}
	return s, nil
}

func (s *stream) Read(p []byte) (n int, err error) {
	if s.unzipped != nil {
		n, err = s.unzipped.Read(p)
	} else {
		n, err = s.file.ReadAt(p, s.offset)
	}
	s.offset += int64(n)
	return n, err
}

// Seek moves forward from the current position, which is all that package tar asks for.
func (s *stream) Seek(n int64, _ int) (int64, error) {
	if s.unzipped == nil {
		s.offset += n
		return s.offset, nil
	}
	_, err := io.CopyN(io.Discard, s, n)
	return s.offset, err
}

func (s *stream) Close() error { return s.file.Close() }

// openArchive lists the members of a tar file, and fails if it is cut short.
func openArchive(ctx context.Context, name string) (*archive, error) {
	s, err := openStream(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = s.Close() }()
	a := &archive{path: name, members: map[string]*member{}}
	if err := a.list(ctx, s); err != nil {
		return nil, fmt.Errorf("it cannot be read as a tar archive, plain or gzipped: %w", err)
	}
	return a, nil
}

func (a *archive) list(ctx context.Context, s *stream) error {
	reader, room := tar.NewReader(s), int64(maxKept)
	for range maxMembers {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			_, err = io.Copy(io.Discard, s) // gzip's checksum comes last
			return err
		} else if err != nil {
			return err
		}
		m := &member{header: header, offset: s.offset}
		a.members[path.Clean(header.Name)] = m
		if s.unzipped == nil {
			continue
		}
		content := interruptible(ctx, reader)
		if header.Size <= min(smallMember, room) {
			if m.data, err = io.ReadAll(content); err != nil {
				return err
			}
			content, room = bytes.NewReader(m.data), room-header.Size
		}
		if m.sum, err = digest.FromReader(content); err != nil {
			return err
		}
	}
	return fmt.Errorf("it is over the limit of %d files", maxMembers)
}

// find follows links, which never lead out of the archive.
func (a *archive) find(name string) *member {
	name = path.Clean(name)
	for range maxLinks {
		m := a.members[name]
		switch {
		case m == nil || m.header.Typeflag == tar.TypeReg:
			return m
		case m.header.Typeflag == tar.TypeSymlink:
			name = path.Join(path.Dir(name), m.header.Linkname)
		default:
			name = path.Clean(m.header.Linkname)
		}
	}
	return nil
}

// Open implements [fs.FS].
func (a *archive) Open(name string) (fs.File, error) {
	m := a.find(name)
	if m == nil {
		return nil, &fs.PathError{Op: "open", Path: name, Err: fs.ErrNotExist}
	}
	return &memberFile{member: m, archive: a.path}, nil
}

// memberFile is an open member. The archive is opened by the first read.
type memberFile struct {
	*member
	archive string
	stream  *stream
	content io.Reader
}

func (f *memberFile) Read(p []byte) (int, error) {
	if f.content == nil {
		if err := f.start(); err != nil {
			return 0, err
		}
	}
	return f.content.Read(p)
}

func (f *memberFile) start() (err error) {
	if f.data != nil {
		f.content = bytes.NewReader(f.data)
		return nil
	}
	if f.stream, err = openStream(f.archive); err != nil {
		return err
	}
	f.content = io.LimitReader(f.stream, f.header.Size)
	_, err = f.stream.Seek(f.offset, io.SeekCurrent)
	return err
}

func (f *memberFile) Stat() (fs.FileInfo, error) { return f.header.FileInfo(), nil }

func (f *memberFile) Close() error {
	if f.stream == nil {
		return nil
	}
	return f.stream.Close()
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

// interruptible returns a reader that fails once ctx is done.
func interruptible(ctx context.Context, r io.Reader) io.Reader {
	return readerFunc(func(p []byte) (int, error) {
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		return r.Read(p)
	})
}
