//go:build e2e && linux

package e2e

import (
	"archive/tar"
	"cmp"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"

	elftest "github.com/archcheck/archcheck/internal/testing/elf"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// imageShape describes an image of 2 GB, before compression.
type imageShape struct {
	name, compression string
	layers            int
	// files of fileSize fill each layer, after a program of programSize.
	files, fileSize, programSize int64
}

// BenchmarkDeep sets `archcheck verify --deep`, with no cache, beside
// `crane export` to nowhere. MB/s counts uncompressed bytes.
func BenchmarkDeep(b *testing.B) {
	for _, shape := range []imageShape{
		{"gzip", "gzip", 1, 6000, 250_000, 500e6},
		{"zstd", "zstd", 1, 6000, 250_000, 500e6},
		{"million-files", "gzip", 1, 1e6, 1536, 4096},
		{"eight-layers", "zstd", 8, 600, 250_000, 100e6},
	} {
		b.Run(shape.name, func(b *testing.B) {
			s := newSandbox(b)
			repo := s.registry().Repo("acme/big")
			shape.publish(repo)
			for _, command := range [][]string{
				{"archcheck", "verify", "--deep", "--no-cache", "--platforms=linux/amd64", repo.Ref("1")},
				{"crane", "export", repo.Ref("1"), "-"},
			} {
				b.Run(command[0], func(b *testing.B) {
					b.SetBytes(2e9)
					measure(b, s, command)
				})
			}
		})
	}
}

// measure reports what a command takes, and returns its peak memory in MB.
func measure(b *testing.B, s *sandbox, command []string) (peak float64) {
	b.Helper()
	var cpu float64
	for b.Loop() {
		cmd := s.command(command[0], command[1:]...)
		if err := cmd.Run(); err != nil {
			b.Fatal(command, err)
		}
		cpu += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
		// An upper bound: a child's peak starts at that of its parent.
		peak = max(peak, float64(cmd.ProcessState.SysUsage().(*syscall.Rusage).Maxrss)*1024/1e6)
	}
	b.ReportMetric(cpu/float64(b.N), "cpu-s/op")
	b.ReportMetric(peak, "peak-MB")
	return peak
}

// publish stores the image under the tag 1.
func (shape imageShape) publish(repo *testregistry.Repo) {
	mediaType := strings.TrimSuffix("application/vnd.oci.image.layer.v1.tar+"+shape.compression, "+")
	image := testregistry.Image{Tag: "1", Platform: "linux/amd64"}
	for i := range shape.layers {
		r, w := io.Pipe()
		diffID := digest.SHA256.Digester()
		go func() { w.CloseWithError(shape.writeLayer(w, diffID.Hash(), i)) }()
		blob := repo.BlobFrom(mediaType, r)
		image.Layers = append(image.Layers, testregistry.Layer{Blob: &blob, DiffID: diffID.Digest()})
	}
	repo.Image(image)
}

// writeLayer writes a layer to w, and its uncompressed bytes to plain. It fills the
// files with archcheck's own binary, over and over, so that they compress as real ones do.
func (shape imageShape) writeLayer(w io.WriteCloser, plain io.Writer, index int) error {
	filler, err := os.Open(binary)
	if err != nil {
		return err
	}
	defer func() { _ = filler.Close() }()
	var packed io.WriteCloser
	switch shape.compression {
	case "zstd":
		packed, err = zstd.NewWriter(w, zstd.WithEncoderConcurrency(1))
	case "gzip":
		packed, err = gzip.NewWriterLevel(w, gzip.BestSpeed)
	default:
		packed = w
	}
	if err != nil {
		return err
	}
	archive, buffer := tar.NewWriter(io.MultiWriter(plain, packed)), make([]byte, 64<<10)
	add := func(name string, head []byte, size int64) error {
		if err := archive.WriteHeader(&tar.Header{Name: name, Mode: 0o755, Size: size}); err != nil {
			return err
		}
		_, err := archive.Write(head)
		for size -= int64(len(head)); size > 0 && err == nil; {
			var n int64
			if n, err = io.CopyBuffer(archive, io.LimitReader(filler, size), buffer); n == 0 && err == nil {
				_, err = filler.Seek(0, io.SeekStart)
			}
			size -= n
		}
		return err
	}
	// A dynamic section makes the reader keep all that it ever does.
	err = add("app", elftest.File{Arch: "amd64", SOName: "app"}.Bytes(), shape.programSize)
	for i := int64(0); i < shape.files && err == nil; i++ {
		err = add(fmt.Sprintf("srv/%d/node_modules/package-%d/lib/file-%d.js", index, i/20, i), nil, shape.fileSize)
	}
	return cmp.Or(err, archive.Close(), packed.Close())
}
