package startup

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/oci/platform"
)

// libc is the family of a loader, which sets where it looks for libraries.
type libc int

const (
	otherLibc libc = iota
	glibc
	musl
)

// search knows where one loader looks. Each folder in it ends in a slash.
type search struct {
	libc libc
	// env is LD_LIBRARY_PATH, and system the folders that are searched last.
	env, system []string
	// complete says that the loader searches no other folders than these.
	complete bool
	// open says that its settings may be other than the image shows.
	open bool
	// preloads says that libraries are loaded that may stand in for others.
	preloads bool
}

// triplets name the folders of Debian's multiarch layout.
var triplets = map[string][]string{
	"amd64": {"x86_64-linux-gnu"}, "386": {"i386-linux-gnu"}, "arm64": {"aarch64-linux-gnu"},
	"arm": {"arm-linux-gnueabihf", "arm-linux-gnueabi"}, "ppc64le": {"powerpc64le-linux-gnu"}, "ppc64": {"powerpc64-linux-gnu"},
	"s390x": {"s390x-linux-gnu"}, "riscv64": {"riscv64-linux-gnu"}, "loong64": {"loongarch64-linux-gnu"},
	"mips64le": {"mips64el-linux-gnuabi64"}, "mipsle": {"mipsel-linux-gnu"},
}

var (
	glibcLoader = regexp.MustCompile(`^(ld-linux.*\.so\.\d|ld(64)?\.so\.\d)$`)
	// inMusl matches the libraries that musl's loader answers for itself.
	inMusl          = regexp.MustCompile(`^lib(c|pthread|rt|m|dl|util|xnet)\.`)
	harmlessPreload = regexp.MustCompile("malloc|nss_wrapper|" + cmdline.Unknown)
	origin          = regexp.MustCompile(`\$ORIGIN\b|\$\{ORIGIN\}`)
)

func isMusl(loader string) bool { return strings.HasPrefix(path.Base(loader), "ld-musl-") }

// newSearch describes the loader that a program names, which is at file.
func (t *tracer) newSearch(name string, file layer.Node) *search {
	s := &search{
		env:      folderList(t.Env["LD_LIBRARY_PATH"]),
		preloads: t.Env["LD_PRELOAD"] != "" || t.fs.Lookup("/etc/ld.so.preload").Outcome != layer.Absent,
	}
	// Most images that preload anything preload an allocator or nss_wrapper, which stand in for nothing.
	s.preloads = s.preloads && !harmlessPreload.MatchString(t.Env["LD_PRELOAD"])
	cache := t.fs.Lookup("/etc/ld.so.cache")
	cacheUnread := cache.Outcome != layer.Absent && len(cache.Content().Paths) == 0
	s.open = t.OpenEnv || cacheUnread
	// gcompat and libc6-compat put musl, or a stub that runs it, in glibc's place.
	compat := len(file.Content().Program.Defines) == 0 && t.fs.Lookup("/lib/libgcompat.so.0").Outcome == layer.Found
	switch {
	case isMusl(name) || isMusl(file.Path) || compat:
		s.libc, s.complete = musl, path.Dir(name) == "/lib" || !isMusl(name)
		s.system = t.muslFolders()
	case glibcLoader.MatchString(path.Base(name)):
		s.libc, s.system = glibc, []string{path.Dir(file.Path)}
		// One that is installed elsewhere, as Nix does, has a configuration of its own.
		s.complete = strings.HasPrefix(file.Path, "/lib") || strings.HasPrefix(file.Path, "/usr/lib")
		if s.complete {
			s.system = t.glibcFolders(path.Dir(file.Path))
		}
	default:
		s.system = []string{path.Dir(file.Path), "/lib", "/usr/lib"}
	}
	s.system = folderList(strings.Join(s.system, ":"))
	return s
}

func folderList(text string) []string {
	if text == "" {
		return nil
	}
	var dirs []string
	for dir := range strings.SplitSeq(strings.ReplaceAll(text, ";", ":"), ":") {
		dir = strings.TrimSuffix(cmp.Or(dir, "."), "/") + "/"
		if !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func (t *tracer) muslFolders() []string {
	var dirs []string
	for _, name := range t.fs.List("/etc") {
		if isMusl(name) {
			dirs = append(dirs, t.fs.Lookup("/etc/"+name).Content().Paths...)
		}
	}
	if len(dirs) == 0 {
		return []string{"/lib", "/usr/local/lib", "/usr/lib"}
	}
	return dirs
}

// glibcFolders returns every folder that a glibc of some distribution searches.
// The loader reads only the cache, but an entrypoint or a runtime's hook may
// rebuild that from the configuration.
func (t *tracer) glibcFolders(own string) []string {
	dirs := slices.Concat(t.configured("/etc/ld.so.conf", map[string]bool{}), t.fs.Lookup("/etc/ld.so.cache").Content().Paths, []string{own})
	for _, triplet := range triplets[platform.Arch(t.platform)] {
		dirs = append(dirs, "/lib/"+triplet, "/usr/lib/"+triplet)
	}
	dirs = append(dirs, "/lib64", "/usr/lib64", "/lib64/lp64d", "/usr/lib64/lp64d", "/lib", "/usr/lib")
	// Builds for newer CPUs are optional, so the plain one is judged if there is one.
	optional := func(dir string) bool { return strings.Contains(dir, "/glibc-hwcaps/") }
	return append(slices.DeleteFunc(slices.Clone(dirs), optional), slices.DeleteFunc(dirs, func(dir string) bool { return !optional(dir) })...)
}

// configured returns the folders in an ld.so.conf and the files that it includes.
func (t *tracer) configured(name string, seen map[string]bool) []string {
	file := t.fs.Lookup(name)
	if seen[file.Path] {
		return nil
	}
	seen[file.Path] = true
	var dirs []string
	for _, line := range file.Content().Paths {
		pattern, include := strings.CutPrefix(line, layer.Include)
		if !include {
			dirs = append(dirs, line)
			continue
		}
		if !path.IsAbs(pattern) {
			pattern = path.Join(path.Dir(name), pattern)
		}
		for _, base := range t.fs.List(path.Dir(pattern)) {
			if ok, _ := path.Match(path.Base(pattern), base); ok {
				dirs = append(dirs, t.configured(path.Join(path.Dir(pattern), base), seen)...)
			}
		}
	}
	return dirs
}

func (s *search) builtIn(library string) bool {
	isVDSO := strings.HasPrefix(library, "linux-vdso") || strings.HasPrefix(library, "linux-gate")
	partOfMusl := s.libc == musl && inMusl.MatchString(library)
	return isVDSO || partOfMusl
}

// folders returns where the loader looks for what an object needs, in order,
// and whether it looks nowhere else.
func (s *search) folders(o *object) (dirs []string, sure bool) {
	own := func(o *object, list string) []string { return folderList(s.expand(list, o)) }
	var inherited []string
	sure = s.complete
	for up := o; up != nil; up = up.parent {
		sure = sure && !up.Partial
		if s.libc == musl {
			inherited = append(inherited, own(up, cmp.Or(up.RunPath, up.RPath))...)
		} else if o.RunPath == "" && up.RunPath == "" {
			inherited = append(inherited, own(up, up.RPath)...)
		}
	}
	if s.libc == musl {
		return slices.Concat(s.env, inherited, s.system), sure
	}
	return slices.Concat(inherited, s.env, own(o, o.RunPath), s.system), sure
}

// expand fills in $ORIGIN. The loader's other variables depend on its build and
// on the node, and are marked as unknown.
func (s *search) expand(text string, o *object) string {
	dir := o.name[:max(strings.LastIndex(o.name, "/"), 0)]
	text = origin.ReplaceAllLiteralString(text, cmp.Or(dir, "/"))
	for _, variable := range []string{"$LIB", "${LIB}", "$PLATFORM", "${PLATFORM}"} {
		text = strings.ReplaceAll(text, variable, cmdline.Unknown)
	}
	return text
}
