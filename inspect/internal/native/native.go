// Package native finds the shared objects that an installation would load and
// that are built for another CPU: language extensions, JNI libraries and plugins.
//
// A program loads these by name at run time, so no header leads to them. They
// are judged by where they lie. What one package holds is taken together, and
// it is sound if one build in it is right, or if it is a prebuilt set.
package native

import (
	"cmp"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/layer"
)

// Module is a shared object for another CPU or system, with no right one beside it.
type Module struct {
	Path string
	Info *executable.Info
	// Kind says what it is to the runtime that loads it, and Rebuild how to get the right one.
	Kind, Rebuild string
	// Loaded says that its place is one where its runtime looks. Other libraries
	// are loaded only if a search path or the program names their folder.
	Loaded bool
	// Spare says that only its folder's name sets it apart as another machine's.
	// It is no fault unless a search path names that folder.
	Spare bool
}

// object is a shared object in an image.
type object struct {
	path string
	info *executable.Info
	// inner is its path within its package, where a prebuilt set names machines.
	inner string
	// copy is the folder of its package, where several copies may be installed that
	// do not stand in for one another.
	copy string
}

// unit is a package, or for a plain library its name.
type unit struct {
	runtime *runtime
	name    string
}

var (
	sharedObject = regexp.MustCompile(`\.(node|so(\.\d+)*|dylib|jnilib|bundle|dll|pyd)$`)
	// unused matches folders that nothing is loaded from.
	unused = regexp.MustCompile(`^/(tmp|usr/src/debug|usr/lib/debug)/|/(tests?|testdata|fixtures|examples|\.?cache|\.npm|\.pnpm-store|qemu[^/]*|sysroot|wine[^/]*)/`)
	// poetry keeps its environments in a cache folder.
	poetry = regexp.MustCompile(`/\.cache/pypoetry/virtualenvs/`)
	// nodeProgram matches a program in a package for one machine, as esbuild has.
	nodeProgram = regexp.MustCompile(`/node_modules/(@[^/]+/)?[^/]*linux-[^/]+/(bin/)?[^/.]+$`)
	// prebuilt matches the folders that packages keep ready-made builds in.
	prebuilt = regexp.MustCompile(`(^|/)(prebuil(d|ds|t)|precompiled)/`)
	// jniFolder and javaDefault match the files that System.loadLibrary finds unaided.
	jniFolder   = regexp.MustCompile(`/jni/[^/]+$|^/usr/java/packages/lib/`)
	javaDefault = regexp.MustCompile(`^(/usr)?/lib(64)?/lib[^/]+\.so$`)
)

// Foreign returns the modules of a Linux image that a process on a CPU of the
// given architecture could not load, sorted by path.
func Foreign(fs *layer.FS, arch string) []Module {
	units, installed := survey(fs)
	var modules []Module
	for u, objects := range units {
		cpus := installed[u.runtime]
		if u.runtime == library {
			cpus = []string{arch, compatible[arch]}
		}
		loadable := func(o object) bool {
			return o.info.Format == executable.ELF && o.info.OS == "" && slices.Contains(cpus, o.info.Arch)
		}
		right := slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !loadable(o) })
		for _, o := range objects {
			replaces := func(other object) bool { return o.copy == "" || other.copy == "" || o.copy == other.copy }
			if len(cpus) == 0 || slices.ContainsFunc(right, replaces) || hasSourceTwin(fs, o.path) {
				continue
			}
			m := Module{Path: o.path, Info: o.info, Kind: u.runtime.kind, Rebuild: u.runtime.rebuild, Loaded: true}
			switch {
			case u.runtime == library:
				m.Spare = namesOtherMachine(o.path, arch)
				loadedByJava := len(installed[java]) > 0 && javaDefault.MatchString(o.path)
				onLoadPath := jniFolder.MatchString(o.path) || loadedByJava
				m.Loaded = !m.Spare && onLoadPath
			case !sharedObject.MatchString(o.path): // most are tools of the build
				m.Kind, m.Loaded = "program", false
			}
			if m.Spare {
				o.inner = path.Base(o.path)
			}
			if u.runtime.installs(o, objects, arch) {
				modules = append(modules, m)
			}
		}
	}
	slices.SortFunc(modules, func(a, b Module) int { return cmp.Compare(a.Path, b.Path) })
	return modules
}

// survey returns the image's shared objects by package, and the CPUs that each
// runtime in it is built for. A 32-bit runtime on a 64-bit node needs 32-bit modules.
func survey(fs *layer.FS) (units map[unit][]object, installed map[*runtime][]string) {
	units, installed = map[unit][]object{}, map[*runtime][]string{}
	seen := map[string]bool{}
	for name, file := range fs.Files("/") {
		shared := sharedObject.MatchString(file.Path) || nodeProgram.MatchString(file.Path)
		host := runtimeNamed(path.Base(name))
		switch {
		case !shared && host == nil, shared && seen[file.Path]:
			continue
		case unused.MatchString(file.Path) && !poetry.MatchString(file.Path):
			continue
		}
		info := file.Content().Program
		if info == nil {
			continue
		}
		if host != nil && info.Format == executable.ELF {
			installed[host] = append(installed[host], info.Arch)
		}
		// Programs for GPUs and the kernel's BPF are ELF too.
		notForCPU := info.Format == executable.ELF && machineNames[info.Arch] == nil
		if shared && !notForCPU {
			seen[file.Path] = true
			u, o := place(file.Path)
			o.info = info
			units[u] = append(units[u], o)
		}
	}
	return units, installed
}

// installs reports whether o was put there for this installation, and is not
// one of the builds that a package carries for whatever machine it may meet.
func (r *runtime) installs(o object, beside []object, arch string) bool {
	if r.built != nil && r.built.MatchString(o.inner) {
		return true
	}
	targets := map[[2]string]bool{}
	for _, other := range beside {
		targets[[2]string{other.info.OS, other.info.Arch}] = true
	}
	if len(targets) > 1 || prebuilt.MatchString(o.inner) {
		return false
	}
	if r.chosen != nil && r.chosen.MatchString(o.path) {
		return true
	}
	return o.info.Format == executable.ELF && !namesOtherMachine(o.inner, arch)
}

// hasSourceTwin reports whether Python would import a source file in place of
// an extension, as it does for packages that were compiled only for speed.
func hasSourceTwin(fs *layer.FS, extension string) bool {
	dir, base := path.Split(extension)
	stem, _, _ := strings.Cut(base, ".")
	return fs.Lookup(dir+stem+".py").Outcome == layer.Found
}

// compatible gives the 32-bit CPU whose libraries a 64-bit image may carry.
var compatible = map[string]string{"amd64": "386", "arm64": "arm"}

// machineNames matches the ways in which paths spell each architecture.
var machineNames = map[string]*regexp.Regexp{
	"amd64":    word(`amd64|x86[-_]64|x64|linux64|intel64`),
	"386":      word(`i[3-6]86|386|ia32|x86|lib32|linux32`),
	"arm64":    word(`arm64|aarch[-_]?64|armv8\w*`),
	"arm":      word(`arm(v[5-7]\w*|hf|el|eabi|32)?`),
	"ppc64le":  word(`(ppc|powerpc)_?64_?(le|el)?`),
	"ppc64":    word(`(ppc|powerpc)64`),
	"s390x":    word(`s390x`),
	"riscv64":  word(`riscv64`),
	"loong64":  word(`loong(arch)?64`),
	"mips64le": word(`mips64(el|le)?`),
}

func word(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?i)(^|[^a-z0-9])(` + pattern + `)($|[^a-z0-9])`)
}

// namesOtherMachine reports whether a path says that it is for another CPU than arch.
func namesOtherMachine(name, arch string) bool {
	if own := machineNames[arch]; own != nil && own.MatchString(name) {
		return false
	}
	return NamesCPU(name)
}

// NamesCPU reports whether a path says which CPU it is for.
func NamesCPU(name string) bool {
	for _, names := range machineNames {
		if names.MatchString(name) {
			return true
		}
	}
	return false
}
