package executable

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"math/bits"
	"regexp"
	"slices"
	"strings"
)

const (
	goMagic       = "\xff Go buildinf:"
	goHeaderSize  = 32
	armVendor     = "aeabi\x00"
	armAttributes = elf.SectionType(0x70000003)
)

// goVariants names the build setting that holds each architecture's variant.
var goVariants = map[string]string{"amd64": "GOAMD64", "arm": "GOARM", "arm64": "GOARM64"}

var variantSyntax = regexp.MustCompile(`^v\d(\.\d)?$`)

// readVariant takes the highest variant that any evidence asks for.
func (f *elfFile) readVariant(info *Info) {
	raise := func(variant, by string) {
		if variantSyntax.MatchString(variant) && variant > info.Variant {
			info.Variant, info.VariantBy = variant, by
		}
	}
	sections := f.sections()
	if settings := f.goSettings(sections); settings["GOARCH"] == info.Arch {
		key := goVariants[info.Arch]
		value, _, _ := strings.Cut(settings[key], ",")
		raise("v"+strings.TrimPrefix(value, "v"), key+"="+value)
	}
	switch info.Arch {
	case "amd64":
		for _, s := range f.segments {
			if s.kind == elf.PT_NOTE || s.kind == elf.PT_GNU_PROPERTY {
				raise(x86Level(f.part(s.span)), ByNote)
			}
		}
		for _, s := range sections {
			if s.kind == elf.SHT_NOTE {
				raise(x86Level(f.part(s.span)), ByNote)
			}
		}
	case "arm":
		for _, s := range sections {
			if s.kind == armAttributes {
				raise(armVersion(f.part(s.span)), ByAttributes)
			}
		}
	}
}

// findGoInfo looks for the header of Go's build info. That lies in writable
// data, unlike the programs that a program embeds.
func (f *elfFile) findGoInfo(offset uint64, data []byte) {
	if !slices.ContainsFunc(f.segments, func(s segment) bool { return s.writable && s.overlaps(offset, uint64(len(data))) }) {
		return
	}
	// The header is aligned, so its first half lies within one chunk.
	for rest, found := data, true; found; {
		_, rest, found = bytes.Cut(rest, []byte(goMagic))
		if !found || len(rest) < 2 {
			return
		}
		at := offset + uint64(len(data)-len(rest)-len(goMagic))
		const inline = 2 // Go 1.18 and later; older versions record no settings
		if int(rest[0]) == f.wordSize() && rest[1]&inline != 0 &&
			slices.ContainsFunc(f.segments, func(s segment) bool { return s.writable && s.overlaps(at, 1) }) {
			f.goInfo = at
			f.want(span{at, maxPart})
			return
		}
	}
}

func (f *elfFile) goSettings(sections []section) map[string]string {
	// Build info has a section to itself. In the middle of one, it belongs to
	// an embedded program.
	embedded := len(sections) > 0 && !slices.ContainsFunc(sections, func(s section) bool { return s.offset == f.goInfo })
	if f.goInfo == 0 || embedded {
		return nil
	}
	rest := f.upTo(f.goInfo+goHeaderSize, maxPart-goHeaderSize)
	var text []byte
	for range 2 { // Go's version, then the modules and settings
		size, n := binary.Uvarint(rest)
		if n <= 0 || size > uint64(len(rest[n:])) {
			return nil
		}
		text, rest = rest[n:][:size], rest[n:][size:]
	}
	settings := map[string]string{}
	for line := range strings.SplitSeq(string(text), "\n") {
		if setting, ok := strings.CutPrefix(line, "build\t"); ok {
			key, value, _ := strings.Cut(setting, "=")
			settings[key] = value
		}
	}
	return settings
}

// take splits n bytes off data, and the padding up to a multiple of align.
func take(data []byte, n uint32, align uint64) (part, rest []byte) {
	if uint64(n) > uint64(len(data)) {
		return nil, nil
	}
	return data[:n], data[min((uint64(n)+align-1)/align*align, uint64(len(data))):]
}

// x86Level returns the level that a run of notes says is needed. The level that
// is merely used may lie behind a test of the CPU.
func x86Level(notes []byte) string {
	const propertyNote, isaNeeded = 5, 0xc0008002
	order := binary.LittleEndian
	for len(notes) >= 12 {
		header := notes
		var owner, properties []byte
		owner, notes = take(notes[12:], order.Uint32(header), 4)
		properties, notes = take(notes, order.Uint32(header[4:]), 4)
		for string(owner) == "GNU\x00" && order.Uint32(header[8:]) == propertyNote && len(properties) >= 8 {
			kind := order.Uint32(properties)
			var value []byte
			value, properties = take(properties[8:], order.Uint32(properties[4:]), 8)
			if kind == isaNeeded && len(value) == 4 && value[0]&0xf != 0 {
				return fmt.Sprintf("v%d", bits.Len8(value[0]&0xf))
			}
		}
	}
	return ""
}

// armVersion returns the architecture that a section of ARM attributes names.
func armVersion(data []byte) string {
	const wholeFile = 1
	data, ok := bytes.CutPrefix(data, []byte("A"))
	for ok && len(data) >= 4 {
		var block []byte
		block, data = take(data, binary.LittleEndian.Uint32(data), 1)
		if len(block) < 4 {
			break
		}
		if list, ours := bytes.CutPrefix(block[4:], []byte(armVendor)); ours && len(list) >= 5 && list[0] == wholeFile {
			list, _ = take(list, binary.LittleEndian.Uint32(list[1:]), 1)
			if len(list) >= 5 {
				return armArchitectures[cpuArch(list[5:])]
			}
		}
	}
	return ""
}

// armArchitectures gives the variant for each value of Tag_CPU_arch, but for
// microcontrollers and what is older than any variant.
var armArchitectures = map[uint64]string{
	3: "v5", 4: "v5", 5: "v5", 6: "v6", 7: "v6", 8: "v6", 9: "v6", 10: "v7", 14: "v8", 18: "v8", 19: "v8", 20: "v8", 22: "v8",
}

func cpuArch(attributes []byte) uint64 {
	const rawName, name, arch, compatibility = 4, 5, 6, 32
	for {
		tag, n := binary.Uvarint(attributes)
		if n <= 0 {
			return 0
		}
		attributes = attributes[n:]
		isOddExtension := tag > compatibility && tag%2 == 1
		isText := tag == rawName || tag == name || isOddExtension
		if !isText {
			value, n := binary.Uvarint(attributes)
			if n <= 0 || tag == arch {
				return value
			}
			attributes = attributes[n:]
		}
		if isText || tag == compatibility {
			_, attributes, _ = bytes.Cut(attributes, []byte{0})
		}
	}
}
