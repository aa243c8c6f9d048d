package edit

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"unicode/utf16"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/report"
)

// file is a source file as it was when the plan was made.
type file struct {
	// name is as in reports, and path has no symbolic link, so that a write keeps those.
	name, path string
	mode       os.FileMode
	saved      []byte
	// text is saved as [document.Text] gives it, and starts has the offset of each of its lines.
	text   []byte
	starts []int
}

// files opens each file once, under whatever name.
type files struct {
	protected map[string]string
	byPath    map[string]*file
}

// open returns the file that reports call name, or why it is not to be edited.
func (all *files) open(name string) (*file, error) {
	path := paths.Real(filepath.FromSlash(name))
	if f := all.byPath[path]; f != nil {
		return f, nil
	}
	for protected, why := range all.protected {
		if paths.Within(paths.Real(protected), path) {
			return nil, fmt.Errorf("%s %s", name, why)
		}
	}
	info, err := os.Stat(path)
	switch {
	case err != nil || !info.Mode().IsRegular():
		return nil, fmt.Errorf("%s is no file on disk, but was unpacked, fetched or piped in: change it at its source, or override the value", name)
	case info.Mode().Perm()&0o200 == 0:
		return nil, fmt.Errorf("%s is read-only", name)
	}
	f := &file{name: name, path: path, mode: info.Mode(), starts: []int{0}}
	if f.saved, err = os.ReadFile(path); err != nil {
		return nil, err
	}
	if f.text, err = document.Text(f.saved); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	for i, c := range f.text {
		if c == '\n' {
			f.starts = append(f.starts, i+1)
		}
	}
	if all.byPath == nil {
		all.byPath = map[string]*file{}
	}
	all.byPath[path] = f
	return f, nil
}

// line returns line n with its line feed, and its offset. It is empty if there is no such line.
func (f *file) line(n int) (text string, offset int) {
	switch {
	case n < 1 || n > len(f.starts):
		return "", len(f.text)
	case n == len(f.starts):
		return string(f.text[f.starts[n-1]:]), f.starts[n-1]
	}
	return string(f.text[f.starts[n-1]:f.starts[n]]), f.starts[n-1]
}

// position returns where an offset is, as a [report.Edit] gives it.
func (f *file) position(offset int) (line, column int, text string) {
	line, _ = slices.BinarySearch(f.starts, offset+1)
	text, start := f.line(line)
	return line, len(utf16.Encode([]rune(text[:offset-start]))) + 1, text
}

// with returns the file's text after one splice.
func (f *file) with(s document.Splice) []byte {
	return slices.Concat(f.text[:s.Offset], []byte(s.New), f.text[s.Offset+len(s.Old):])
}

var errOverlap = errors.New("another edit changes the same value")

// contents returns what each file holds once the changes are made.
func contents(changes []*change) (map[*file][]byte, error) {
	splices := map[*file][]document.Splice{}
	for _, c := range changes {
		for _, s := range c.sites {
			splices[s.file] = append(splices[s.file], s.Splice)
		}
	}
	edited := map[*file][]byte{}
	for f, list := range splices {
		slices.SortFunc(list, func(a, b document.Splice) int { return cmp.Compare(a.Offset, b.Offset) })
		list = slices.Compact(list)
		for i, s := range list[1:] {
			if s.Offset < list[i].Offset+max(1, len(list[i].Old)) {
				return nil, errOverlap
			}
		}
		edited[f] = document.Apply(f.saved, f.text, list)
	}
	return edited, nil
}

// Write makes the planned edits, and returns how many files it changed. No file
// is replaced until all are ready, since the edits were tried together.
func (p *Plan) Write() (written int, err error) {
	planned := slices.Concat(bySites(p.changes)...)
	edited, err := contents(planned)
	staged, done := map[*file]string{}, map[*file]bool{}
	for f, data := range edited {
		if err == nil {
			staged[f], err = f.stage(data)
		}
	}
	for f, temporary := range staged {
		if err == nil {
			err = os.Rename(temporary, f.path)
		}
		if err == nil {
			done[f] = true
		} else if temporary != "" {
			_ = os.Remove(temporary)
		}
	}
	for _, c := range planned {
		c.status = report.EditDone
		if slices.ContainsFunc(c.sites, func(s site) bool { return !done[s.file] }) {
			c.status, c.reason = report.EditFailed, err.Error()
		}
	}
	return len(done), err
}

// stage writes data beside the file, from where a rename replaces that at once.
func (f *file) stage(data []byte) (temporary string, err error) {
	if now, err := os.ReadFile(f.path); err != nil || !bytes.Equal(now, f.saved) {
		return "", fmt.Errorf("%s has changed since it was read: run again", f.name)
	}
	out, err := os.CreateTemp(filepath.Dir(f.path), ".archcheck-*")
	if err != nil {
		return "", fmt.Errorf("writing %s: %w", f.name, err)
	}
	keepOwner(out, f.path)
	_, err = out.Write(data)
	if err = errors.Join(err, out.Chmod(f.mode), out.Sync(), out.Close()); err != nil {
		err = fmt.Errorf("writing %s: %w", f.name, err)
	}
	return out.Name(), err
}
