// Package elf builds small executables for tests: well-formed as far as a
// kernel and a loader read them, with no code in them.
package elf

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"maps"
	"slices"
	"strings"
)

// File describes an ELF program or library.
type File struct {
	// Arch is a GOARCH, or x32.
	Arch   string
	Loader string
	SOName string
	Needed []string
	RPath  string
	// RunPath is DT_RUNPATH, and RPath the older DT_RPATH.
	RunPath string
	// Requires lists symbol versions by library. One that ends in ? is weak.
	Requires map[string][]string
	Defines  []string
	// ISANeeded and ISAUsed are x86-64 levels, from 1 to 4.
	ISANeeded, ISAUsed int
	// CPUArch is ARM's Tag_CPU_arch: 6 for v6, 10 for v7.
	CPUArch byte
	// GoSettings are KEY=VALUE pairs of Go's build info, besides GOARCH.
	GoSettings []string
	// Before, Within, Between and After are bytes of filler: before the loader's
	// tables, among them, between them and the dynamic section, and after that.
	Before, Within, Between, After int
}

var machines = map[string]struct {
	machine   elf.Machine
	wide, big bool
}{
	"amd64": {elf.EM_X86_64, true, false}, "x32": {elf.EM_X86_64, false, false}, "386": {elf.EM_386, false, false},
	"arm64": {elf.EM_AARCH64, true, false}, "arm": {elf.EM_ARM, false, false}, "s390x": {elf.EM_S390, true, true},
	"ppc64le": {elf.EM_PPC64, true, false}, "ppc64": {elf.EM_PPC64, true, true}, "mips": {elf.EM_MIPS, false, true},
}

// base is where the file is loaded, so that addresses differ from offsets.
const base = 0x10000

// part is a segment or a section.
type part struct{ kind, offset, size int }

type writer struct {
	bytes.Buffer
	order              binary.AppendByteOrder
	word               int
	segments, sections []part
}

// put writes numbers of one size.
func (w *writer) put(size int, values ...int) {
	for _, v := range values {
		all := w.order.AppendUint64(nil, uint64(v))
		if w.order == binary.BigEndian {
			w.Write(all[8-size:])
		} else {
			w.Write(all[:size])
		}
	}
}

// pad writes n zeros, and more up to a multiple of 16, and returns the offset.
func (w *writer) pad(n int) int {
	w.Write(make([]byte, n+(-(w.Len()+n)&15)))
	return w.Len()
}

// since returns the part that starts at offset and has just been written.
func (w *writer) since(kind, offset int) part { return part{kind, offset, w.Len() - offset} }

// Bytes returns the file.
func (f File) Bytes() []byte {
	m := machines[f.Arch]
	w := &writer{order: binary.LittleEndian, word: 4, sections: []part{{}}}
	if m.big {
		w.order = binary.BigEndian
	}
	if m.wide {
		w.word = 8
	}
	w.pad(512) // room for the headers
	if f.Loader != "" {
		at := w.Len()
		w.WriteString(f.Loader + "\x00")
		w.segments = append(w.segments, w.since(int(elf.PT_INTERP), at))
	}
	f.writeNote(w)
	w.pad(f.Before)
	dynamic := f.writeTables(w)
	data := w.pad(f.Between)
	f.writeGoInfo(w)
	if at := w.pad(0); len(dynamic) > 4 {
		w.put(w.word, append(dynamic, 0, 0)...)
		w.segments = append(w.segments, w.since(int(elf.PT_DYNAMIC), at))
	}
	w.segments = append(w.segments, part{int(elf.PT_LOAD), 0, data}, w.since(int(elf.PT_LOAD), data))
	if at := w.Len(); f.CPUArch != 0 {
		attributes := []byte{5, 'c', 'p', 'u', 0, 6, f.CPUArch, 8, 1}
		w.WriteByte('A')
		w.put(4, 15+len(attributes))
		w.WriteString("aeabi\x00\x01")
		w.put(4, 5+len(attributes))
		w.Write(attributes)
		w.sections = append(w.sections, w.since(0x70000003, at))
	}
	table := w.pad(f.After)
	for _, s := range w.sections {
		w.put(4, 0, s.kind)
		w.put(w.word, 0, 0, s.offset, s.size)
		w.put(4, 0, 0)
		w.put(w.word, 1, 0)
	}
	copy(w.Bytes(), w.headers(m.machine, table))
	return w.Bytes()
}

func (w *writer) headers(machine elf.Machine, sectionTable int) []byte {
	h := &writer{order: w.order}
	order, size := elf.ELFDATA2LSB, 40+3*w.word
	if w.order == binary.BigEndian {
		order = elf.ELFDATA2MSB
	}
	h.WriteString(elf.ELFMAG)
	h.put(1, w.word/4, int(order), 1)
	h.pad(0)
	h.put(2, int(elf.ET_DYN), int(machine))
	h.put(4, 1)
	h.put(w.word, base, size, sectionTable)
	h.put(4, 0)
	h.put(2, size, 8+6*w.word, len(w.segments), 16+6*w.word, len(w.sections), 0)
	for _, s := range w.segments {
		flags := int(elf.PF_R | elf.PF_W)
		if s.offset == 0 {
			flags = int(elf.PF_R | elf.PF_X)
		}
		if h.put(4, s.kind); w.word == 8 {
			h.put(4, flags)
		}
		if h.put(w.word, s.offset, base+s.offset, base+s.offset, s.size, s.size); w.word == 4 {
			h.put(4, flags)
		}
		h.put(w.word, 8)
	}
	return h.Bytes()
}

func (f File) writeNote(w *writer) {
	var properties []int
	for i, level := range []int{f.ISANeeded, f.ISAUsed} {
		if level > 0 {
			properties = append(properties, 0xc0008002+i*0x8000, 4, 1<<level-1, 0)
		}
	}
	if at := w.pad(0); properties != nil {
		w.put(4, 4, 4*len(properties), 5)
		w.WriteString("GNU\x00")
		w.put(4, properties...)
		w.segments = append(w.segments, w.since(int(elf.PT_GNU_PROPERTY), at))
	}
}

func (f File) writeGoInfo(w *writer) {
	if f.GoSettings == nil {
		return
	}
	at, text := w.Len(), "path\tapp\nbuild\tGOARCH="+f.Arch+"\n"
	for _, setting := range f.GoSettings {
		text += "build\t" + setting + "\n"
	}
	w.WriteString("\xff Go buildinf:")
	w.put(1, w.word, 2)
	w.pad(16)
	for _, s := range []string{"go1.26.0", text} {
		w.Write(append(binary.AppendUvarint(nil, uint64(len(s))), s...))
	}
	w.sections = append(w.sections, w.since(int(elf.SHT_PROGBITS), at))
}

// writeTables returns the tags and values of the dynamic section.
func (f File) writeTables(w *writer) (dynamic []int) {
	text := []byte{0}
	name := func(s string) int {
		text = append(append(text, s...), 0)
		return len(text) - len(s) - 1
	}
	for _, library := range f.Needed {
		dynamic = append(dynamic, int(elf.DT_NEEDED), name(library))
	}
	for i, value := range []string{f.SOName, f.RPath, f.RunPath} {
		if value != "" {
			dynamic = append(dynamic, int([]elf.DynTag{elf.DT_SONAME, elf.DT_RPATH, elf.DT_RUNPATH}[i]), name(value))
		}
	}
	// next leads from record i of n to the one after.
	next := func(i, n, size int) int { return size * min(n-1-i, 1) }
	if len(f.Requires) > 0 {
		dynamic = append(dynamic, int(elf.DT_VERNEED), base+w.Len())
	}
	for i, library := range slices.Sorted(maps.Keys(f.Requires)) {
		versions := f.Requires[library]
		w.put(2, 1, len(versions))
		w.put(4, name(library), 16, next(i, len(f.Requires), 16+16*len(versions)))
		for j, version := range versions {
			strong := strings.TrimSuffix(version, "?")
			w.put(4, hash(strong))
			w.put(2, 2*(len(version)-len(strong)), 0)
			w.put(4, name(strong), next(j, len(versions), 16))
		}
	}
	if len(f.Defines) > 0 {
		dynamic = append(dynamic, int(elf.DT_VERDEF), base+w.Len())
	}
	for i, version := range f.Defines {
		w.put(2, 1, 0, i+2, 1)
		w.put(4, 0, 20, next(i, len(f.Defines), 28), name(version), 0)
	}
	dynamic = append(dynamic, int(elf.DT_STRTAB), base+w.pad(f.Within), int(elf.DT_STRSZ), len(text))
	w.Write(text)
	return dynamic
}

// hash is ELF's hash of a name.
func hash(name string) int {
	var h uint32
	for _, c := range []byte(name) {
		h = h<<4 + uint32(c)
		h = (h ^ h>>24&0xf0) & 0x0fffffff
	}
	return int(h)
}

// PE returns the headers of a Windows program for a machine of debug/pe.
func PE(machine uint16) []byte {
	data := make([]byte, 0x80)
	copy(data, "MZ")
	data[0x3c] = 0x80
	return append(binary.LittleEndian.AppendUint16(append(data, "PE\x00\x00"...), machine), make([]byte, 64)...)
}
