package document

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// An edit of a saved file gives the bytes that saving the edited text would.
func TestApplyKeepsEveryOtherByte(t *testing.T) {
	encodings := []encoding.Encoding{
		unicode.UTF8, unicode.UTF8BOM, charmap.Windows1252,
		unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM),
		utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), utf32.UTF32(utf32.BigEndian, utf32.UseBOM),
	}
	pieces := []string{"a: ", "é ", "€ ", "𝄞", "😀", "一", "\u0a0d", "\n", "\r\n", "\r", "\t", "1.2"}
	random := rand.New(rand.NewPCG(1, 2))
	for range 2000 {
		enc, written := encodings[random.IntN(len(encodings))], "# "
		for range random.IntN(20) {
			written += pieces[random.IntN(len(pieces))]
		}
		saved, err := enc.NewEncoder().Bytes([]byte(written))
		if err != nil {
			continue // the encoding lacks a character
		}
		want, _ := enc.NewEncoder().Bytes([]byte(strings.ReplaceAll(written, "1.2", "v1.20")))
		text, err := Text(saved)
		if err != nil {
			t.Fatal(err)
		}
		var splices []Splice
		for i := range text {
			if bytes.HasPrefix(text[i:], []byte("1.2")) {
				splices = append(splices, Splice{i, "1.2", "v1.20"})
			}
		}
		if got := Apply(saved, text, splices); !bytes.Equal(got, want) {
			t.Fatalf("%q in %v: got %q, want %q", written, enc, got, want)
		}
	}
}
