package document

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func TestEncodingsKeepValuesAndLines(t *testing.T) {
	const clean = "# café\n---\n---\na:\n  b: naïve\n"
	encodings := map[string]encoding.Encoding{
		"UTF-8":            unicode.UTF8,
		"UTF-8 with mark":  unicode.UTF8BOM,
		"UTF-16LE":         unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"UTF-16BE":         unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
		"UTF-16LE no mark": unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM),
		"UTF-32LE":         utf32.UTF32(utf32.LittleEndian, utf32.UseBOM),
		"Windows-1252":     charmap.Windows1252,
	}
	for name, enc := range encodings {
		for _, end := range []string{"\n", "\r\n", "\r"} {
			data, err := enc.NewEncoder().Bytes([]byte(strings.ReplaceAll(clean, "\n", end)))
			if err != nil {
				t.Fatal(err)
			}
			docs, err := Parse("f.yaml", data)
			if err != nil || len(docs) != 1 {
				t.Fatalf("%s %q: %d documents, %v", name, end, len(docs), err)
			}
			if b := Get(docs[0], "a", "b"); b.Value != "naïve" || b.Line != 5 {
				t.Errorf("%s %q: %q on line %d", name, end, b.Value, b.Line)
			}
		}
	}
}

func TestAliasesAndMerges(t *testing.T) {
	docs, err := Parse("f.yaml", []byte(`one: &one {a: 1, b: 1}
two: &two {b: 2, c: 2}
both:
  a: own
  <<: [*one, *two]
quoted: {"<<": text}
twice: {k: first, k: last}
`))
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(Value(Get(docs[0], "both")), Value(Get(docs[0], "quoted")), String(docs[0], "twice", "k"))
	if want := "map[a:own b:1 c:2] map[<<:text]last"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if line := Get(docs[0], "both", "c").Line; line != 2 {
		t.Errorf("a merged value is on line %d, want that of its anchor, 2", line)
	}
}

func TestJSONStreams(t *testing.T) {
	docs, err := Parse("f.json", []byte("\t{\n\t\"a\": \"x\\/y\\ud83d\\ude00\",\n\t\"n\": [1.10, null]\n}{\"b\":\n\ntrue}\n"))
	if err != nil || len(docs) != 2 {
		t.Fatalf("%d documents, %v", len(docs), err)
	}
	a, n, b := Get(docs[0], "a"), Items(docs[0], "n"), Get(docs[1], "b")
	if got := fmt.Sprint(a.Value, a.Line, n[0].Value, IsNull(n[1]), b.Line); got != "x/y😀21.10true 6" {
		t.Errorf("got %s", got)
	}
}

func TestRefusals(t *testing.T) {
	bomb, chain := "a0: &a0 [x]\n", "a0: &a0 [x]\n"
	for i := 1; i < 12; i++ {
		bomb += fmt.Sprintf("a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for i := 1; i <= MaxDepth; i++ {
		chain += fmt.Sprintf("a%d: &a%d [*a%d]\n", i, i, i-1)
	}
	for _, c := range []struct{ name, text, want string }{
		{"f.yaml", "a: 1\nb: [x\n", "f.yaml:2: invalid YAML"},
		{"f.yaml", "a: 1\n\tb: 2\n", "f.yaml:2: invalid YAML"},
		{"f.json", "{\n\"a\": 1,\n\"b\": [", "f.json:3: invalid JSON"},
		{"f.yaml", "a: &a [*a]", "inside its own anchor"},
		{"f.yaml", "a: {<<: 1}", "<< must name a map"},
		{"f.yaml", "\x7fELF\x00\x00\x01", "not a text file"},
		{"f.yaml", bomb, "aliases expand"},
		{"f.yaml", chain, "nested deeper"},
		{"f.yaml", "a: " + strings.Repeat("[", 200000), "nested deeper"},
		{"f.json", strings.Repeat("[", 200000), "nested deeper"},
	} {
		if _, err := Parse(c.name, []byte(c.text)); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%.30q: got %v, want %s", c.text, err, c.want)
		}
	}
}

func TestLargeFileIsRefusedUnread(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	if err := errors.Join(os.WriteFile(path, nil, 0o600), os.Truncate(path, MaxSize+1)); err != nil {
		t.Fatal(err)
	}
	if _, err := ReadFile(path); err == nil || !strings.Contains(err.Error(), "big.yaml: larger than the limit of 128 MiB") {
		t.Errorf("got %v", err)
	}
}
