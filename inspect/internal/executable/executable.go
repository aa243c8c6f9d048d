// Package executable tells what a program was built for and what it needs to
// be loaded. It reads each file once, from start to end, in bounded memory, so
// that it works on the stream of a layer.
//
// The standard debug/elf and debug/buildinfo need random access to the whole
// file, and section headers that the kernel and the loader do without.
package executable

import (
	"bytes"
	"debug/macho"
	"debug/pe"
	"encoding/binary"
	"fmt"
	"io"
)

// The formats that are recognised.
const (
	ELF   = "ELF"
	PE    = "PE"
	MachO = "Mach-O"
)

// The evidence for a [Info.Variant], besides the name of a Go setting.
const (
	ByAttributes = "ARM attributes"
	ByNote       = "x86-64 ISA note"
)

// Info describes a program or a shared library. What could not be read is left
// empty, so an empty field proves nothing.
type Info struct {
	Format string `json:"format"`
	// OS and Arch are spelled as in an image's platform, where that has a name
	// for them. OS is empty for an ELF file that is not marked for another
	// system than Linux.
	OS   string `json:"os,omitempty"`
	Arch string `json:"arch,omitempty"`
	// Variant is the lowest variant of Arch that runs it, and VariantBy the
	// evidence for that.
	Variant   string `json:"variant,omitempty"`
	VariantBy string `json:"by,omitempty"`

	Loader  string   `json:"loader,omitempty"`
	SOName  string   `json:"soname,omitempty"`
	Needed  []string `json:"needed,omitempty"`
	RPath   string   `json:"rpath,omitempty"`
	RunPath string   `json:"runpath,omitempty"`
	// Requires lists the symbol versions that it cannot do without, by library.
	Requires map[string][]string `json:"requires,omitempty"`
	// Defines lists all the symbol versions that it provides, or none.
	Defines []string `json:"defines,omitempty"`
	// Partial says that the search path or some needed libraries are not known.
	Partial bool `json:"partial,omitempty"`
}

// HeadSize is how much of the start of a file [Recognise] needs.
const HeadSize = 8

// Recognise reports whether a file that starts with head may be a program.
func Recognise(head []byte) bool {
	return bytes.HasPrefix(head, []byte(elfMagic)) || bytes.HasPrefix(head, []byte("MZ")) || readMachO(head) != nil
}

// Reader reads programs. It reuses its buffers, which take at most 9 MiB, from
// one file to the next. The zero value is ready, for one goroutine.
type Reader struct {
	window window
}

// Read describes the file in src. It returns nil for what is not a program or
// a shared library, and an error only when src fails. It may leave the end of
// src unread.
func (r *Reader) Read(src io.Reader) (*Info, error) {
	w := &r.window
	w.reset(src)
	head := w.next()
	var info *Info
	switch {
	case bytes.HasPrefix(head, []byte(elfMagic)):
		info = readELF(w, head)
	case bytes.HasPrefix(head, []byte("MZ")):
		info = readPE(head)
	default:
		info = readMachO(head)
	}
	if w.err != nil {
		return nil, w.err
	}
	return info, nil
}

func readPE(head []byte) *Info {
	const pointer = 0x3c // where the DOS stub keeps the offset of the PE header
	// Cosmopolitan's portable programs are shell scripts too, for any system and CPU.
	if len(head) < pointer+4 || bytes.HasPrefix(head, []byte("MZqFpD")) {
		return nil
	}
	at := uint64(binary.LittleEndian.Uint32(head[pointer:]))
	if at+6 > uint64(len(head)) || string(head[at:at+4]) != "PE\x00\x00" {
		return nil
	}
	info := &Info{Format: PE, OS: "windows"}
	switch machine := binary.LittleEndian.Uint16(head[at+4:]); machine {
	case pe.IMAGE_FILE_MACHINE_AMD64:
		info.Arch = "amd64"
	case pe.IMAGE_FILE_MACHINE_ARM64:
		info.Arch = "arm64"
	case pe.IMAGE_FILE_MACHINE_I386:
		info.Arch = "386"
	case pe.IMAGE_FILE_MACHINE_ARM, pe.IMAGE_FILE_MACHINE_ARMNT, pe.IMAGE_FILE_MACHINE_THUMB:
		info.Arch = "arm"
	case pe.IMAGE_FILE_MACHINE_UNKNOWN:
	default:
		info.Arch = fmt.Sprintf("machine-%#x", machine)
	}
	return info
}

func readMachO(head []byte) *Info {
	if len(head) < HeadSize {
		return nil
	}
	// A Java class has the magic number of a universal binary, and a version
	// of 45 or more where that has its count of architectures.
	if binary.BigEndian.Uint32(head) == macho.MagicFat && binary.BigEndian.Uint32(head[4:]) < 20 {
		return &Info{Format: MachO, OS: "darwin"}
	}
	if binary.LittleEndian.Uint32(head) != macho.Magic64 {
		return nil
	}
	info := &Info{Format: MachO, OS: "darwin"}
	switch cpu := macho.Cpu(binary.LittleEndian.Uint32(head[4:])); cpu {
	case macho.CpuAmd64:
		info.Arch = "amd64"
	case macho.CpuArm64:
		info.Arch = "arm64"
	}
	return info
}
