package document

import (
	"bytes"
	"slices"
	"unicode/utf8"
)

// Splice is a replacement in a file's [Text], of ASCII by ASCII.
type Splice struct {
	Offset   int
	Old, New string
}

// Apply makes splices in a file as it was saved, in its own encoding, and keeps
// every other byte. They must be in order, not overlap, and replace no line end.
func Apply(saved, text []byte, splices []Splice) []byte {
	encode := func(ascii string) []byte { return []byte(ascii) }
	if wide := wideEncoding(saved); wide != nil {
		encode = func(ascii string) []byte {
			data, _ := wide.NewEncoder().Bytes([]byte(ascii)) // every encoding has ASCII
			return data
		}
	}
	// Text keeps the ASCII characters in order, so the nth of the text is the nth of the file.
	offsets := asciiOffsets(saved, encode("a"))
	var out []byte
	copied, counted, nth := 0, 0, 0
	for _, s := range splices {
		for ; counted < s.Offset; counted++ {
			if text[counted] < utf8.RuneSelf {
				nth++
			}
		}
		out = slices.Concat(out, saved[copied:offsets[nth]], encode(s.New))
		copied = offsets[nth] + len(encode(s.Old))
	}
	return append(out, saved[copied:]...)
}

// asciiOffsets returns where each ASCII character of data starts, with CRLF as
// one, and then where data ends. letter is "a" in data's encoding.
func asciiOffsets(data, letter []byte) []int {
	var offsets []int
	width, low := len(letter), bytes.IndexByte(letter, 'a')
	afterCR := false
	for i := 0; i+width <= len(data); i += width {
		c := data[i+low]
		isASCII := c != 0 && c < utf8.RuneSelf && bytes.Count(data[i:i+width], []byte{0}) == width-1
		endsCRLF := afterCR && c == '\n'
		if isASCII && !endsCRLF {
			offsets = append(offsets, i)
		}
		afterCR = isASCII && c == '\r'
	}
	return append(offsets, len(data))
}

// LineEnd returns the first line end of a file as it was saved, or LF if it has none.
func LineEnd(saved []byte) string {
	if wide := wideEncoding(saved); wide != nil {
		saved, _ = wide.NewDecoder().Bytes(saved)
	}
	switch i := bytes.IndexAny(saved, "\r\n"); {
	case i < 0 || saved[i] == '\n':
		return "\n"
	case bytes.HasPrefix(saved[i:], []byte("\r\n")):
		return "\r\n"
	}
	return "\r"
}
