package startup

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/layer"
)

// object is a program or library that the loader has mapped.
type object struct {
	*executable.Info
	// name is the path that it was opened by.
	name string
	// parent is the object that first needed it.
	parent *object
	// others are the copies that the loader may have taken in its place.
	others []*executable.Info
}

// link does the work of the loader, and reports whether the program may start.
func (t *tracer) link(name string, file layer.Node, info *executable.Info) bool {
	key := [2]string{file.Path, t.Env["LD_LIBRARY_PATH"]}
	if info.Loader == "" || t.linked[key] {
		return true
	}
	loader, ok := t.openLoader(name, info)
	if !ok {
		return !t.Failed()
	}
	s := t.newSearch(info.Loader, loader)
	loaded := map[string]*object{path.Base(info.Loader): {Info: loader.Content().Program, name: info.Loader}}
	// $ORIGIN of the program is its folder after all links.
	objects := []*object{{Info: info, name: file.Path}}
	for i := 0; i < len(objects) && i < maxLibraries; i++ {
		for _, library := range objects[i].Needed {
			if _, seen := loaded[library]; seen || s.builtIn(library) {
				continue
			}
			found := t.openLibrary(s, objects[i], library)
			if t.Failed() {
				return false
			}
			loaded[library] = found
			if found != nil {
				objects = append(objects, found)
				loaded[found.SOName] = cmp.Or(loaded[found.SOName], found)
			}
		}
	}
	if s.libc == glibc {
		t.checkVersions(objects, loaded)
	}
	t.linked[key] = !t.Failed() && t.Unknown == ""
	return !t.Failed()
}

const maxLibraries = 2048

// openLoader finds the program's ELF interpreter.
func (t *tracer) openLoader(name string, info *executable.Info) (layer.Node, bool) {
	subject := (&start{role: Loader, by: name}).subject(info.Loader)
	file := t.lookup(info.Loader)
	switch file.Outcome {
	case layer.Hidden:
		t.giveUp("the loader %s is on a volume", quote(info.Loader))
		return file, false
	case layer.Absent, layer.Loop:
		t.cannotStart(Fault{Message: subject + " is not in the image", Remedy: t.loaderRemedy(info.Loader)})
		return file, false
	}
	content := file.Content()
	t.use(Step{Role: Loader, Name: info.Loader, Path: file.Path, Program: content.Program})
	if !t.runnable(subject, file, content) {
		return file, false
	}
	if content.Program == nil {
		t.giveUp("the loader %s is in a format that is not known", quote(info.Loader))
	}
	return file, content.Program != nil
}

func (t *tracer) loaderRemedy(loader string) string {
	const static = "link it statically (for Go, CGO_ENABLED=0)"
	hasMusl := slices.ContainsFunc(t.fs.List("/lib"), isMusl)
	switch {
	case isMusl(loader):
		return "The program is linked against musl. Use a base image that has musl, such as Alpine, or " + static + "."
	case hasMusl:
		return "The program is linked against glibc, and the image has musl. Build it on this base image, use one that has glibc, or " + static + "."
	}
	return "The program is linked dynamically. Use a base image that has its C library, or " + static + "."
}

// use records a file, once.
func (t *tracer) use(step Step) {
	if !slices.ContainsFunc(t.Steps, func(s Step) bool { return s.Path == step.Path }) {
		t.Steps = append(t.Steps, step)
	}
}

// openLibrary finds a library that an object needs. It returns nil if the
// library is absent, or if it is not known which file the loader takes.
func (t *tracer) openLibrary(s *search, by *object, library string) *object {
	subject := func(name string) string { return fmt.Sprintf("%s, which %s needs,", quote(name), quote(by.name)) }
	dirs, sure := s.folders(by)
	if strings.Contains(library, "/") {
		dirs, sure = []string{""}, true
	}
	var wrong *object
	supplied := false
	for i, dir := range dirs {
		name := s.expand(dir+library, by)
		file := t.lookup(name)
		if file.Outcome == layer.Hidden {
			t.giveUp("%s may come from a volume, or from a folder that is settled at run time", quote(library))
			return nil
		}
		supplied = supplied || t.maySupply(name)
		if file.Outcome != layer.Found || file.Kind != layer.Regular {
			continue
		}
		found := &object{Info: file.Content().Program, name: t.absolute(name), parent: by}
		switch {
		case found.Info == nil:
			t.giveUp("the library %s is in a format that is not known", quote(name))
			return nil
		case foreign(found.Info, t.platform): // the loader passes over it
			wrong = cmp.Or(wrong, found)
			continue
		}
		t.use(Step{Role: Library, Name: library, Path: file.Path, Program: found.Info})
		if !t.readable(subject(name), name, file) {
			return nil
		}
		if !sure {
			t.giveUp("where the loader looks for the libraries of %s is not fully known", quote(by.name))
			return nil
		}
		if i >= len(dirs)-len(s.system) {
			found.others = t.copies(dirs[i+1:], library)
		}
		// A library's ARM attributes also count the code that it runs only after
		// a test of the CPU, as OpenSSL does.
		variantCounts := found.VariantBy != executable.ByAttributes || library == "libc.so.6"
		if variantCounts && !strings.Contains(dir, "/glibc-hwcaps/") {
			t.fits(subject(name), found.Info)
		}
		return found
	}
	elsewhere := t.fs.Locate(path.Base(library))
	maySearchMore := !sure || s.open
	switch {
	case supplied, injected(library), elsewhere != "" && maySearchMore, s.preloads:
		t.giveUp("%s is not where the loader looks, but may be supplied at run time", quote(library))
	case wrong != nil && !t.installed && !t.Incomplete:
		t.fits(subject(wrong.name), wrong.Info)
	case elsewhere != "":
		t.cannotStart(Fault{
			Message: fmt.Sprintf("%s is not in any folder that the loader searches", subject(library)),
			Remedy:  fmt.Sprintf("The image has %s. Move it to /usr/lib, or add its folder to LD_LIBRARY_PATH.", quote(elsewhere)),
		})
	default:
		t.cannotStart(Fault{
			Message: subject(library) + " is not in the image",
			Remedy:  "Install the package that provides it in the last stage of the build, or link the program statically.",
		})
	}
	return nil
}

func (t *tracer) copies(dirs []string, library string) []*executable.Info {
	var list []*executable.Info
	for _, dir := range dirs {
		if info := t.lookup(dir + library).Content().Program; info != nil && !foreign(info, t.platform) {
			list = append(list, info)
		}
	}
	return list
}

// checkVersions faults the highest symbol version that the first object to lack
// one needs. glibc accepts any from a library that defines none.
func (t *tracer) checkVersions(objects []*object, loaded map[string]*object) {
	for _, o := range objects {
		for _, library := range slices.Sorted(maps.Keys(o.Requires)) {
			provider := loaded[library]
			if provider == nil {
				continue
			}
			missing := slices.DeleteFunc(slices.Clone(o.Requires[library]), provider.provides)
			if len(missing) == 0 {
				continue
			}
			version := slices.MaxFunc(missing, compareVersions)
			message := fmt.Sprintf("%s needs version %s of %s, which %s lacks", quote(o.name), quote(version), quote(library), quote(provider.name))
			if newest := newestLike(version, provider.Defines); newest != "" {
				message += ": its newest is " + quote(newest)
			}
			t.cannotStart(Fault{
				Message: message,
				Remedy:  "It was built against a newer library than the image has. Build it on the same release as the last stage's base image, or use a newer base.",
			})
			return
		}
	}
}

func (o *object) provides(version string) bool {
	has := func(info *executable.Info) bool {
		return len(info.Defines) == 0 || slices.Contains(info.Defines, version)
	}
	return has(o.Info) || slices.ContainsFunc(o.others, has)
}

// splitVersion splits GLIBC_2.34 into its family and its numbers.
func splitVersion(version string) (family string, numbers []int) {
	family = strings.TrimRight(version, "0123456789.")
	for part := range strings.SplitSeq(version[len(family):], ".") {
		if n, err := strconv.Atoi(part); err == nil {
			numbers = append(numbers, n)
		}
	}
	return family, numbers
}

func compareVersions(a, b string) int {
	_, x := splitVersion(a)
	_, y := splitVersion(b)
	return slices.Compare(x, y)
}

func newestLike(version string, defined []string) string {
	family, _ := splitVersion(version)
	newest := ""
	for _, v := range defined {
		if f, _ := splitVersion(v); f == family && compareVersions(v, newest) > 0 {
			newest = v
		}
	}
	return newest
}
