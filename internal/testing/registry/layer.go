package registry

import (
	"archive/tar"
	"bytes"
	"cmp"
	"compress/gzip"
	"debug/elf"
	"encoding/binary"
	"errors"
	"io/fs"
	"strings"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
)

// Layer describes a layer by one of Files, Tar and Blob.
type Layer struct {
	Files []File
	// Tar is an archive that is not yet compressed.
	Tar []byte
	// Blob is listed as it is, with DiffID or else its own digest as the diff ID.
	Blob   *Descriptor
	DiffID digest.Digest
	// MediaType defaults to the manifest's own kind of gzip. Its ending, gzip or
	// zstd or neither, picks the compression.
	MediaType string
}

// File is an entry of a layer. A Path that ends in a slash is a folder, and one
// whose name starts with .wh. is a whiteout.
type File struct {
	Path string
	Data []byte
	// Mode defaults to 0o755.
	Mode int64
	// Symlink or Hardlink makes it a link to that path.
	Symlink, Hardlink string
}

// FilesIn returns the files below the root of a file system, such as os.DirFS(dir).
func FilesIn(root fs.FS) []File {
	var files []File
	check(fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := File{Path: name}
		if entry.Type() == fs.ModeSymlink {
			file.Symlink, err = fs.ReadLink(root, name)
		} else {
			info, err := entry.Info()
			check(err)
			file.Mode = int64(info.Mode().Perm())
			file.Data, err = fs.ReadFile(root, name)
			check(err)
		}
		files = append(files, file)
		return err
	}))
	return files
}

// Tar returns an archive of the files, in order.
func Tar(files []File) []byte {
	var out bytes.Buffer
	archive := tar.NewWriter(&out)
	for _, file := range files {
		header := &tar.Header{Name: file.Path, Mode: cmp.Or(file.Mode, 0o755), Size: int64(len(file.Data))}
		switch {
		case file.Symlink != "":
			header.Typeflag, header.Linkname = tar.TypeSymlink, file.Symlink
		case file.Hardlink != "":
			header.Typeflag, header.Linkname = tar.TypeLink, file.Hardlink
		}
		check(archive.WriteHeader(header))
		_, err := archive.Write(file.Data)
		check(err)
	}
	check(archive.Close())
	return out.Bytes()
}

// Setting a compressor up costs far more than a small layer does.
var (
	gzipWriters = sync.Pool{New: func() any {
		w, err := gzip.NewWriterLevel(nil, gzip.BestSpeed)
		check(err)
		return w
	}}
	zstdEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, err := zstd.NewWriter(nil)
		check(err)
		return encoder
	})
)

func (r *Repo) layer(layer Layer, mediaType string) (blob Descriptor, diffID digest.Digest) {
	if layer.Blob != nil {
		return *layer.Blob, cmp.Or(layer.DiffID, layer.Blob.Digest)
	}
	data := layer.Tar
	if data == nil {
		data = Tar(layer.Files)
	}
	diffID = digest.FromBytes(data)
	switch {
	case strings.HasSuffix(mediaType, "zstd"):
		data = zstdEncoder().EncodeAll(data, nil)
	case strings.HasSuffix(mediaType, "gzip"):
		var out bytes.Buffer
		w := gzipWriters.Get().(*gzip.Writer)
		defer gzipWriters.Put(w)
		w.Reset(&out)
		_, err := w.Write(data)
		check(errors.Join(err, w.Close()))
		data = out.Bytes()
	}
	return r.Blob(mediaType, data), diffID
}

var machines = map[string]elf.Machine{
	"amd64": elf.EM_X86_64, "x86_64": elf.EM_X86_64, "386": elf.EM_386,
	"arm64": elf.EM_AARCH64, "aarch64": elf.EM_AARCH64, "arm": elf.EM_ARM,
	"ppc64": elf.EM_PPC64, "ppc64le": elf.EM_PPC64, "s390x": elf.EM_S390,
	"riscv64": elf.EM_RISCV, "loong64": elf.EM_LOONGARCH, "mips64": elf.EM_MIPS, "mips64le": elf.EM_MIPS,
}

// ELF returns a minimal static executable for a GOARCH: a header and one
// loadable segment. For an architecture that it does not know, the machine is none.
func ELF(arch string) []byte {
	const address, code = 0x10000, 64
	ident := [elf.EI_NIDENT]byte{0x7f, 'E', 'L', 'F', byte(elf.ELFCLASS64), byte(elf.ELFDATA2LSB), byte(elf.EV_CURRENT)}
	var order binary.ByteOrder = binary.LittleEndian
	if arch == "ppc64" || arch == "s390x" || arch == "mips64" {
		order, ident[elf.EI_DATA] = binary.BigEndian, byte(elf.ELFDATA2MSB)
	}
	machine, exec, load, flags := uint16(machines[arch]), uint16(elf.ET_EXEC), uint32(elf.PT_LOAD), uint32(elf.PF_R|elf.PF_X)
	var out bytes.Buffer
	if arch == "arm" || arch == "386" {
		const head, segment, total = 52, 32, 52 + 32 + code
		ident[elf.EI_CLASS] = byte(elf.ELFCLASS32)
		header := elf.Header32{
			Ident: ident, Type: exec, Machine: machine, Version: 1, Entry: address + total - code,
			Phoff: head, Ehsize: head, Phentsize: segment, Phnum: 1,
		}
		if arch == "arm" {
			header.Flags = 0x05000002 // EABI version 5, as Go's linker writes it
		}
		check(binary.Write(&out, order, header))
		check(binary.Write(&out, order, elf.Prog32{Type: load, Flags: flags, Vaddr: address, Filesz: total, Memsz: total, Align: 1}))
	} else {
		const head, segment, total = 64, 56, 64 + 56 + code
		check(binary.Write(&out, order, elf.Header64{
			Ident: ident, Type: exec, Machine: machine, Version: 1, Entry: address + total - code,
			Phoff: head, Ehsize: head, Phentsize: segment, Phnum: 1,
		}))
		check(binary.Write(&out, order, elf.Prog64{Type: load, Flags: flags, Vaddr: address, Filesz: total, Memsz: total, Align: 1}))
	}
	return append(out.Bytes(), make([]byte, code)...)
}
