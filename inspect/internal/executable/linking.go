package executable

import (
	"debug/elf"
	"slices"
)

const (
	// maxNames bounds each list of libraries or versions.
	maxNames = 1024
	// The flags of a version that mark the file's own name, and a need that
	// may go unmet.
	versionBase, versionWeak = 1, 2
)

type dynamicEntry struct {
	tag   elf.DynTag
	value uint64
}

// parseDynamic reads the dynamic section once all of it has come, and asks for
// the tables that it points at, in case they lie ahead.
func (f *elfFile) parseDynamic(s span) {
	word := f.wordSize()
	for e := range slices.Chunk(f.part(s), 2*word) {
		if len(e) < 2*word || f.word(e) == uint64(elf.DT_NULL) || len(f.dynamic) == maxNames {
			break
		}
		f.dynamic = append(f.dynamic, dynamicEntry{elf.DynTag(f.word(e)), f.word(e[word:])})
	}
	strings, _ := f.table(elf.DT_STRTAB)
	for _, e := range f.dynamic {
		switch e.tag {
		case elf.DT_NEEDED, elf.DT_SONAME, elf.DT_RPATH, elf.DT_RUNPATH:
			f.want(span{strings + e.value, 16 << 10})
		case elf.DT_VERNEED, elf.DT_VERDEF, elf.DT_STRTAB:
			if offset, ok := f.table(e.tag); ok {
				f.want(span{offset, chunkSize})
			}
		}
	}
}

// table returns the offset in the file of the table that a tag gives the address of.
func (f *elfFile) table(tag elf.DynTag) (uint64, bool) {
	i := slices.IndexFunc(f.dynamic, func(e dynamicEntry) bool { return e.tag == tag })
	if i < 0 {
		return 0, false
	}
	address := f.dynamic[i].value
	for _, s := range f.segments {
		if s.kind == elf.PT_LOAD && address >= s.address && address-s.address < s.size {
			return s.offset + address - s.address, true
		}
	}
	return 0, false
}

func (f *elfFile) readLinking(info *Info) {
	strings, ok := f.table(elf.DT_STRTAB)
	if !ok {
		info.Partial = f.segment(elf.PT_DYNAMIC) != nil
		return
	}
	room := maxPart
	name := func(index uint64) string {
		if room < 0 {
			return ""
		}
		text, ok := f.text(strings + index)
		room -= len(text)
		if !ok || room < 0 {
			info.Partial = true
			return ""
		}
		return text
	}
	for _, e := range f.dynamic {
		switch e.tag {
		case elf.DT_NEEDED:
			if library := name(e.value); library != "" {
				info.Needed = append(info.Needed, library)
			}
		case elf.DT_SONAME:
			info.SOName = name(e.value)
		case elf.DT_RPATH:
			info.RPath = name(e.value)
		case elf.DT_RUNPATH:
			info.RunPath = name(e.value)
		}
	}
	// A version that is lost does not make the search for libraries unsure.
	partial := info.Partial
	info.Requires, info.Defines = f.requiredVersions(name), f.definedVersions(name)
	info.Partial = partial
}

// chain returns the records of a linked list in the file, by offset, and
// whether it reached the end. The last four bytes of a record lead to the next.
func (f *elfFile) chain(offset, size uint64) (records []uint64, whole bool) {
	for len(records) < maxNames {
		record := f.at(offset, size)
		if record == nil {
			break
		}
		records = append(records, offset)
		step := f.order.Uint32(record[size-4:])
		if step == 0 {
			return records, true
		}
		offset += uint64(step)
	}
	return records, false
}

// field reads four bytes of a record that chain found.
func (f *elfFile) field(offset uint64) uint64 { return uint64(f.order.Uint32(f.at(offset, 4))) }

func (f *elfFile) requiredVersions(name func(uint64) string) map[string][]string {
	start, ok := f.table(elf.DT_VERNEED)
	if !ok {
		return nil
	}
	requires := map[string][]string{}
	needs, _ := f.chain(start, 16)
	for _, need := range needs {
		library := name(f.field(need + 4))
		versions, _ := f.chain(need+f.field(need+8), 16)
		for _, v := range versions {
			version := name(f.field(v + 8))
			if library != "" && version != "" && f.order.Uint16(f.at(v+4, 2))&versionWeak == 0 {
				requires[library] = append(requires[library], version)
			}
		}
	}
	return requires
}

// definedVersions returns all or nothing, since a gap would look like a fault.
func (f *elfFile) definedVersions(name func(uint64) string) []string {
	start, ok := f.table(elf.DT_VERDEF)
	if !ok {
		return nil
	}
	definitions, whole := f.chain(start, 20)
	if !whole {
		return nil
	}
	var versions []string
	for _, d := range definitions {
		first := f.at(d+f.field(d+12), 4)
		if first == nil {
			return nil
		}
		version := name(uint64(f.order.Uint32(first)))
		if version == "" {
			return nil
		}
		if f.order.Uint16(f.at(d+2, 2))&versionBase == 0 {
			versions = append(versions, version)
		}
	}
	return versions
}
