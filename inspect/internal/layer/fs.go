package layer

import (
	"bytes"
	"iter"
	"path"
	"slices"
	"strings"
)

const (
	whiteout = ".wh."
	opaque   = ".wh..wh..opq"
	// maxLinks is how many links Linux follows in one path.
	maxLinks = 40
)

// FS is the file system that a stack of layers makes. It merges nothing in
// advance: each look-up goes through the layers from the top.
type FS struct {
	layers []stacked
	// hidden are the paths at and under which the image says nothing.
	hidden []string
}

type stacked struct {
	*Summary
	aliases []alias
}

// alias records that a layer writes under a path that a lower layer made a link
// to a folder, with no entry that would replace the link. Runtimes differ on
// which survives, so both the link and the files are taken to.
type alias struct{ written, target string }

// Outcome is how a look-up ends.
type Outcome int

// The outcomes.
const (
	Found Outcome = iota
	Absent
	// Loop means that there are too many links on the way.
	Loop
	// Hidden means that the way leads under a mount.
	Hidden
)

// Node is the end of a look-up, after all links.
type Node struct {
	Outcome Outcome
	// Path is where the file is, or where it would have been.
	Path string
	File
}

// Merge stacks layers, the lowest first.
func Merge(layers []*Summary) *FS {
	fs := &FS{}
	for _, s := range layers {
		top := stacked{Summary: s}
		for _, dir := range s.facts.Implied {
			if f, _ := s.find(hash(dir)); f.Kind != implied {
				continue
			}
			if f, _, _ := fs.child(fs.root(), dir); f.Kind == Symlink {
				if n := fs.Lookup(dir); n.Outcome == Found && n.Kind == Folder {
					top.aliases = append(top.aliases, alias{dir, n.Path})
				}
			}
		}
		fs.layers = append(fs.layers, top)
	}
	return fs
}

// Mount returns the file system with volumes at the given paths.
func (fs *FS) Mount(paths ...string) *FS {
	mounted := &FS{layers: fs.layers, hidden: slices.Clone(fs.hidden)}
	for _, p := range paths {
		mounted.hidden = append(mounted.hidden, fs.Lookup(p).Path)
	}
	return mounted
}

// under returns what follows dir in name, if name is dir or lies within it.
func under(name, dir string) (rest string, ok bool) {
	rest, ok = strings.CutPrefix(name, strings.TrimSuffix(dir, "/"))
	return rest, ok && (rest == "" || rest[0] == '/')
}

func (l stacked) get(name string) (File, bool) {
	for _, a := range l.aliases {
		if name == a.written {
			return File{}, false
		}
		if rest, ok := under(name, a.target); ok {
			if f, ok := l.find(hash(a.written + rest)); ok {
				return f, true
			}
		} else if _, ok := under(a.target, name); ok {
			return File{Kind: implied}, true
		}
	}
	return l.find(hash(name))
}

func (l stacked) has(name string) bool {
	_, ok := l.get(name)
	return ok
}

// root returns the lowest layer that shows in the root folder.
func (fs *FS) root() int {
	for i, l := range slices.Backward(fs.layers) {
		if l.has("/" + opaque) {
			return i
		}
	}
	return 0
}

// child finds name, whose folder holds no link and shows the layers from floor
// up. For a folder it also returns the lowest layer that shows in it.
func (fs *FS) child(floor int, name string) (f File, within int, ok bool) {
	dir, base := path.Split(name)
	if strings.HasPrefix(base, whiteout) {
		return File{}, 0, false
	}
	described := false
	for i := len(fs.layers) - 1; i >= floor; i-- {
		l := fs.layers[i]
		switch found, present := l.get(name); {
		case !present:
		case found.Kind == Folder || found.Kind == implied:
			// The topmost entry of a folder sets its owner and mode.
			if !described {
				f, described = File{Kind: Folder, detail: found.detail}, found.Kind == Folder
			}
			within, ok = i, true
			if l.has(name + "/" + opaque) {
				return f, within, ok
			}
		case ok:
			return f, within, ok
		case found.Kind == hardLink:
			target := (&FS{layers: fs.layers[:i]}).Lookup(string(found.detail))
			return target.File, i, target.Outcome == Found
		default:
			return found, i, true
		}
		if l.has(dir + whiteout + base) {
			break
		}
	}
	return f, within, ok
}

// Lookup finds the file at a path, taken from the root. Like the kernel, and
// unlike [path.Clean], it follows a link before it goes up from it.
func (fs *FS) Lookup(name string) Node {
	at, floors := folderAt("/"), []int{fs.root()}
	rest := strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		part, next := rest[0], path.Join(at.Path, rest[0])
		rest = rest[1:]
		whole := func() string { return path.Join(next, path.Join(rest...)) }
		switch {
		case at.Kind != Folder:
			return Node{Outcome: Absent, Path: whole()}
		case next == at.Path:
			continue
		case part == "..":
			at, floors = folderAt(next), floors[:len(floors)-1]
			continue
		case fs.hides(next):
			return Node{Outcome: Hidden, Path: whole()}
		}
		f, floor, ok := fs.child(floors[len(floors)-1], next)
		switch {
		case !ok && fs.leadsToMount(next):
			// The runtime makes the folders above a mount.
			at, floors = folderAt(next), append(floors, len(fs.layers))
		case !ok:
			return Node{Outcome: Absent, Path: whole()}
		case f.Kind != Symlink:
			at, floors = Node{Path: next, File: f}, append(floors, floor)
		case links == maxLinks:
			return Node{Outcome: Loop, Path: next}
		default:
			links++
			rest = slices.Concat(strings.Split(string(f.detail), "/"), rest)
			if path.IsAbs(string(f.detail)) {
				at, floors = folderAt("/"), floors[:1]
			}
		}
	}
	return at
}

func folderAt(name string) Node { return Node{Path: name, File: File{Kind: Folder}} }

func (fs *FS) hides(name string) bool {
	return slices.ContainsFunc(fs.hidden, func(mount string) bool { _, ok := under(name, mount); return ok })
}

func (fs *FS) leadsToMount(name string) bool {
	return slices.ContainsFunc(fs.hidden, func(mount string) bool { _, ok := under(mount, name); return ok })
}

// List returns the names of the programs, scripts, links and configuration
// files that a folder holds, sorted. Other files are left out. It may name a
// file that a later layer removed.
func (fs *FS) List(dir string) []string {
	return fs.namesUnder(dir, func(rest []byte) bool { return bytes.IndexByte(rest, '/') < 0 })
}

// Files yields what [FS.List] would name at any depth under a folder, in sorted
// order, by its path from that folder. It yields only regular files that are
// there, and links to them, and does not enter linked folders.
func (fs *FS) Files(dir string) iter.Seq2[string, Node] {
	return func(yield func(string, Node) bool) {
		for _, name := range fs.namesUnder(dir, func([]byte) bool { return true }) {
			n := fs.Lookup(dir + "/" + name)
			if n.Outcome == Found && n.Kind == Regular && !yield(name, n) {
				return
			}
		}
	}
}

// namesUnder returns the kept paths under a folder that keep accepts, each from
// that folder, sorted.
func (fs *FS) namesUnder(dir string, keep func(rest []byte) bool) []string {
	n := fs.Lookup(dir)
	if n.Outcome != Found || n.Kind != Folder {
		return nil
	}
	same := bytes.Equal
	if strings.HasPrefix(n.Path, windowsDrive) {
		same = bytes.EqualFold
	}
	var names []string
	for _, l := range fs.layers {
		prefixes := [][]byte{[]byte(strings.TrimSuffix(n.Path, "/") + "/")}
		for _, a := range l.aliases {
			if rest, ok := under(n.Path, a.target); ok {
				prefixes = append(prefixes, []byte(a.written+rest+"/"))
			}
		}
		for name := range l.names() {
			for _, prefix := range prefixes {
				size := len(prefix)
				if len(name) > size && same(name[:size], prefix) && keep(name[size:]) {
					names = append(names, string(name[size:]))
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// Locate returns the first path, in sorted order, of a program, library or
// script of the given name anywhere in the image, or "".
func (fs *FS) Locate(base string) string {
	suffix := []byte("/" + base)
	for _, name := range fs.namesUnder("/", func(rest []byte) bool { return string(rest) == base || bytes.HasSuffix(rest, suffix) }) {
		if n := fs.Lookup(name); n.Outcome == Found && n.Kind == Regular {
			return "/" + name
		}
	}
	return ""
}
