package executable

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
)

const (
	elfMagic = "\x7fELF"
	// Linkers put the tables for the loader at the start of the file, and the
	// dynamic section that says where they are near its end.
	dynamicHead = 6 << 20
	// maxPart bounds the size of one note, table of headers or other part.
	maxPart = 256 << 10
)

// span is a range of a file.
type span struct{ offset, size uint64 }

func (s span) overlaps(offset, size uint64) bool {
	if s.offset <= offset {
		return offset-s.offset < s.size
	}
	return s.size > 0 && s.offset-offset < size
}

type segment struct {
	span
	kind     elf.ProgType
	address  uint64
	writable bool
}

type section struct {
	span
	kind elf.SectionType
}

// elfFile is an ELF file as it streams by.
type elfFile struct {
	*window
	order   binary.ByteOrder
	wide    bool
	machine elf.Machine

	segmentTable, sectionTable span
	segments                   []segment
	dynamic                    []dynamicEntry
	// wanted are the parts that are known to be needed.
	wanted []span
	// goInfo is the offset of Go's build info, or 0.
	goInfo uint64
	// lookAhead says that the chunk before was kept on a guess.
	lookAhead bool
}

func readELF(w *window, head []byte) *Info {
	f := parseHeader(w, head)
	if f == nil {
		return nil
	}
	info := &Info{Format: ELF, OS: systems[elf.OSABI(head[elf.EI_OSABI])], Arch: f.arch()}
	for data := head; data != nil; data = w.next() {
		f.watch(data)
	}
	if s := f.segment(elf.PT_INTERP); s != nil && s.size > 0 {
		info.Loader, _ = w.text(s.offset)
	}
	f.readLinking(info)
	f.readVariant(info)
	return info
}

var systems = map[elf.OSABI]string{
	elf.ELFOSABI_FREEBSD: "freebsd", elf.ELFOSABI_NETBSD: "netbsd", elf.ELFOSABI_OPENBSD: "openbsd",
}

func parseHeader(w *window, head []byte) *elfFile {
	if len(head) < 52 {
		return nil
	}
	f := &elfFile{window: w}
	switch elf.Data(head[elf.EI_DATA]) {
	case elf.ELFDATA2LSB:
		f.order = binary.LittleEndian
	case elf.ELFDATA2MSB:
		f.order = binary.BigEndian
	default:
		return nil
	}
	if kind := elf.Type(f.order.Uint16(head[16:])); kind != elf.ET_EXEC && kind != elf.ET_DYN {
		return nil
	}
	f.machine = elf.Machine(f.order.Uint16(head[18:]))
	switch class := elf.Class(head[elf.EI_CLASS]); {
	case class == elf.ELFCLASS64 && len(head) >= 64:
		f.wide = true
		f.segmentTable = span{f.word(head[32:]), 56 * uint64(f.order.Uint16(head[56:]))}
		f.sectionTable = span{f.word(head[40:]), 64 * uint64(f.order.Uint16(head[60:]))}
	case class == elf.ELFCLASS32:
		f.segmentTable = span{f.word(head[28:]), 32 * uint64(f.order.Uint16(head[44:]))}
		f.sectionTable = span{f.word(head[32:]), 40 * uint64(f.order.Uint16(head[48:]))}
	default:
		return nil
	}
	f.want(span{0, 1}, f.segmentTable, f.sectionTable)
	return f
}

// word reads an address, an offset or a size.
func (f *elfFile) word(b []byte) uint64 {
	if f.wide {
		return f.order.Uint64(b)
	}
	return uint64(f.order.Uint32(b))
}

func (f *elfFile) wordSize() int {
	if f.wide {
		return 8
	}
	return 4
}

func (f *elfFile) part(s span) []byte {
	if s.size > maxPart {
		return nil
	}
	return f.at(s.offset, s.size)
}

func (f *elfFile) want(parts ...span) {
	for _, s := range parts {
		f.wanted = append(f.wanted, span{s.offset, min(s.size, maxPart)})
	}
}

type machine struct {
	machine   elf.Machine
	wide, big bool
}

var architectures = map[machine]string{
	{elf.EM_X86_64, true, false}:    "amd64",
	{elf.EM_X86_64, false, false}:   "x32",
	{elf.EM_386, false, false}:      "386",
	{elf.EM_AARCH64, true, false}:   "arm64",
	{elf.EM_AARCH64, true, true}:    "arm64be",
	{elf.EM_ARM, false, false}:      "arm",
	{elf.EM_ARM, false, true}:       "armbe",
	{elf.EM_PPC64, true, false}:     "ppc64le",
	{elf.EM_PPC64, true, true}:      "ppc64",
	{elf.EM_PPC, false, true}:       "ppc",
	{elf.EM_S390, true, true}:       "s390x",
	{elf.EM_S390, false, true}:      "s390",
	{elf.EM_RISCV, true, false}:     "riscv64",
	{elf.EM_LOONGARCH, true, false}: "loong64",
	{elf.EM_MIPS, true, false}:      "mips64le",
	{elf.EM_MIPS, true, true}:       "mips64",
	{elf.EM_MIPS, false, false}:     "mipsle",
	{elf.EM_MIPS, false, true}:      "mips",
	{elf.EM_SPARCV9, true, true}:    "sparc64",
}

func (f *elfFile) arch() string {
	big := f.order == binary.BigEndian
	if name, ok := architectures[machine{f.machine, f.wide, big}]; ok {
		return name
	}
	name := fmt.Sprintf("%s-%dbit", strings.ToLower(strings.TrimPrefix(f.machine.String(), "EM_")), 8*f.wordSize())
	if big {
		name += "-be"
	}
	return name
}

// watch decides whether to keep the chunk that has just been read.
func (f *elfFile) watch(data []byte) {
	offset, size := f.offset(), uint64(len(data))
	if f.segments == nil {
		f.parseSegments()
	}
	dynamic := f.segment(elf.PT_DYNAMIC)
	if dynamic != nil && f.dynamic == nil && dynamic.overlaps(offset, size) {
		f.parseDynamic(dynamic.span)
	}
	if f.goInfo == 0 {
		f.findGoInfo(offset, data)
	}
	switch {
	case slices.ContainsFunc(f.wanted, func(s span) bool { return s.overlaps(offset, size) }),
		dynamic != nil && offset < dynamicHead:
		f.pin()
	case dynamic != nil && f.dynamic == nil && f.mayHoldTables(f.withSeam(data)),
		f.machine == elf.EM_ARM && bytes.Contains(f.withSeam(data), []byte(armVendor)):
		// What points at these parts has yet to come: the loader's tables can
		// be longer than the head, or lie mid-file as Go's linker and patchelf put
		// them, and only the section headers, at the very end, locate ARM attributes.
		f.guess()
		f.lookAhead = true
	case f.lookAhead:
		f.guess()
		f.lookAhead = false
	}
}

// withSeam returns the latest chunk after the last bytes of the one before, so
// that a short string is found even when the two share it.
func (f *elfFile) withSeam(data []byte) []byte {
	const seam = 32
	f.scratch = append(append(f.scratch[:0], f.at(f.offset()-seam, seam)...), data...)
	return f.scratch
}

// mayHoldTables reports whether data holds what looks like the need for a version
// of glibc, or a C string that names such a version or a shared library.
func (f *elfFile) mayHoldTables(data []byte) bool {
	// The hashes of GLIBC_2.10 to GLIBC_2.79 differ only in their lowest byte.
	hash := "\x91\x96\x06\x00\x00" // and no flags
	if f.order == binary.BigEndian {
		hash = "\x06\x96\x91"
	}
	if bytes.Contains(data, []byte(hash)) {
		return true
	}
	for _, mark := range []string{".so", "GLIBC_"} {
		_, rest, found := bytes.Cut(data, []byte(mark))
		for found {
			if end := bytes.TrimLeft(rest, ".0123456789"); len(end) > 0 && end[0] == 0 {
				return true
			}
			_, rest, found = bytes.Cut(rest, []byte(mark))
		}
	}
	return false
}

func (f *elfFile) parseSegments() {
	size := 8 + 6*f.wordSize()
	for h := range slices.Chunk(f.part(f.segmentTable), size) {
		s := segment{kind: elf.ProgType(f.order.Uint32(h))}
		flags := h[24:]
		if f.wide {
			s.span, s.address, flags = span{f.word(h[8:]), f.word(h[32:])}, f.word(h[16:]), h[4:]
		} else {
			s.span, s.address = span{f.word(h[4:]), f.word(h[16:])}, f.word(h[8:])
		}
		s.writable = elf.ProgFlag(f.order.Uint32(flags))&elf.PF_W != 0
		f.segments = append(f.segments, s)
		if s.kind == elf.PT_INTERP || s.kind == elf.PT_DYNAMIC || s.kind == elf.PT_NOTE || s.kind == elf.PT_GNU_PROPERTY {
			f.want(s.span)
		}
	}
}

func (f *elfFile) segment(kind elf.ProgType) *segment {
	for i := range f.segments {
		if f.segments[i].kind == kind {
			return &f.segments[i]
		}
	}
	return nil
}

func (f *elfFile) sections() []section {
	var list []section
	word := f.wordSize()
	for h := range slices.Chunk(f.part(f.sectionTable), 16+6*word) {
		list = append(list, section{span{f.word(h[8+2*word:]), f.word(h[8+3*word:])}, elf.SectionType(f.order.Uint32(h[4:]))})
	}
	return list
}
