// Package document reads YAML and JSON as people save them, within stated
// limits, into nodes that know their lines.
package document

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// MaxSize is the size of the largest file or stream that is read, in bytes.
const MaxSize = 128 << 20

// ErrBinary is the error for content that is not text.
var ErrBinary = errors.New("not a text file")

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", MaxSize>>20)

const bom = "\uFEFF"

// ReadFile returns a file's [Text]. Its errors name the file.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err == nil && info.Size() > MaxSize {
		return nil, &Error{File: path, Err: errTooLarge}
	}
	return Read(path, file)
}

// Read returns a stream's [Text]. Its errors carry name.
func Read(name string, r io.Reader) ([]byte, error) {
	data, err := ReadBytes(name, r)
	if err != nil {
		return nil, err
	}
	if data, err = Text(data); err != nil {
		return nil, &Error{File: name, Err: err}
	}
	return data, nil
}

// ReadBytes returns a stream as it is, if that is within [MaxSize]. Its errors carry name.
func ReadBytes(name string, r io.Reader) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(r, MaxSize+1))
	if err == nil && len(data) > MaxSize {
		err = errTooLarge
	}
	if err != nil {
		return nil, &Error{File: name, Err: err}
	}
	return data, nil
}

// Text converts data to UTF-8 with LF line ends and no byte order marks,
// keeping its line numbers. It reads UTF-8, UTF-16, UTF-32 and Windows-1252.
// It never changes data, but may return it.
func Text(data []byte) ([]byte, error) {
	if len(data) > MaxSize {
		return nil, errTooLarge
	}
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return nil, ErrBinary
		}
	}
	if bytes.IndexByte(data, 0) >= 0 {
		return nil, ErrBinary
	}
	if !utf8.Valid(data) {
		data = mendLegacyBytes(data)
	}
	data = bytes.TrimPrefix(data, []byte(bom))
	// Files that were concatenated have a mark at the start of each part.
	for _, swap := range []string{"\r\n", "\r", "\n" + bom} {
		if bytes.Contains(data, []byte(swap)) {
			data = bytes.ReplaceAll(data, []byte(swap), []byte("\n"))
		}
	}
	return bytes.TrimSuffix(data, []byte("\x1a")), nil // the end mark that DOS's copy appends
}

// wideEncoding tells UTF-16 and UTF-32 by their mark, or else by the zero
// bytes around the first characters, as the YAML specification does.
func wideEncoding(data []byte) encoding.Encoding {
	starts := func(mark string) bool { return bytes.HasPrefix(data, []byte(mark)) }
	long := len(data) >= 4
	switch {
	case starts("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case starts("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case starts("\xff\xfe"), long && data[0] != 0 && data[1] == 0 && data[2] != 0 && data[3] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case starts("\xfe\xff"), long && data[0] == 0 && data[1] != 0 && data[2] == 0 && data[3] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return nil
}

// mendLegacyBytes reads the bytes that are not UTF-8 as Windows-1252.
func mendLegacyBytes(data []byte) []byte {
	text := make([]byte, 0, len(data)+16)
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if r == utf8.RuneError && size == 1 {
			r = charmap.Windows1252.DecodeByte(data[0])
		}
		text, data = utf8.AppendRune(text, r), data[size:]
	}
	return text
}
