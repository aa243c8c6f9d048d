package native

import (
	"path"
	"regexp"
	"strings"
)

// runtime is a language's way of installing and loading native code.
type runtime struct {
	kind, rebuild string
	// program matches the names of the files that load its modules. Where none
	// is in the image, the modules are leftovers.
	program *regexp.Regexp
	// layout splits a module's path into its installation, its package and the rest.
	layout *regexp.Regexp
	// built matches, within a package, what an installer compiles. It is loaded
	// before any prebuilt file.
	built *regexp.Regexp
	// chosen matches the paths of builds that an installer picks for its own
	// machine, and so names after it.
	chosen *regexp.Regexp
}

var node = &runtime{
	kind:    "Node addon",
	rebuild: "Install the packages (npm ci, or npm rebuild) in a stage that runs as the target platform, and copy no node_modules from the builder's.",
	program: regexp.MustCompile(`^(node|nodejs|bun|deno|electron|libnode\.so.*)$`),
	layout:  regexp.MustCompile(`^(.*?)/(?:(?:node_modules|nodejs)/(?:.*/node_modules/)?((?:@[^/]+/)?[^/]+)/)(.*\.node|(?:bin/)?[^/.]+)$|^(.*)/()((?:build/(?:Release|Debug)|prebuilds)/.*\.node)$`),
	built:   regexp.MustCompile(`(^|/)build/(Release|Debug)/`),
	// Optional packages such as sharp-linux-x64, and node-pre-gyp's downloads.
	chosen: regexp.MustCompile(`node_modules/(@[^/]+/)?[^/]*(linux|linuxmusl|darwin|win32)-(x64|arm64|arm|ia32)[^/]*/|/lib/binding/[^/]*linux`),
}

var runtimes = []*runtime{
	node,
	{
		kind:    "Python extension",
		rebuild: "Install the packages in a stage that runs as the target platform, or give pip --platform, and copy no environment from the builder's.",
		program: regexp.MustCompile(`^((python|pypy)[\d.]*t?|libpython.*\.so.*)$`),
		layout:  regexp.MustCompile(`^(.*/(?:site-packages|dist-packages|lib-dynload))/([^/.]+)[^/]*/?(.*)$|^(.*)/([^/.]+)()\.(?:cpython-|abi3)[^/]*$`),
		chosen:  regexp.MustCompile(`\.(cpython-|pypy|abi3)[^/]*\.so$`),
	},
	{
		kind:    "Ruby extension",
		rebuild: "Run bundle install in a stage that runs as the target platform, with that platform in Gemfile.lock.",
		program: regexp.MustCompile(`^(ruby[\d.]*|libruby.*\.so.*)$`),
		layout:  regexp.MustCompile(`^(.*)/(?:gems|extensions/[^/]+/[^/]+)/([^/]+?)-\d[^/]*/(.*)$|^(.*/ruby/(?:vendor_ruby/)?[\d.]+)/(?:[^/]*-linux[^/]*/)?([^/.]+)(.*)$`),
	},
	{
		kind:    "PHP extension",
		rebuild: "Build or download it in a stage that runs as the target platform.",
		program: regexp.MustCompile(`^(php(-fpm|-cgi)?[\d.]*|libphp.*\.so|frankenphp)$`),
		layout:  regexp.MustCompile(`^(.*/php[\d.]*/(?:extensions/[^/]+|modules|\d{8}))/([^/]+)()$`),
	},
}

// library stands for every other shared object, which any program may load.
var library = &runtime{kind: "shared library", rebuild: "Build or download it for the target platform: a Dockerfile has the architecture in TARGETARCH."}

// java has no layout of its own: its modules are libraries.
var java = &runtime{program: regexp.MustCompile(`^(java|libjvm\.so)$`)}

func runtimeNamed(program string) *runtime {
	if java.program.MatchString(program) {
		return java
	}
	for _, r := range runtimes {
		if r.program.MatchString(program) {
			return r
		}
	}
	return nil
}

var (
	// machineSuffix matches what sets one machine's package apart from the others of its family.
	machineSuffix = regexp.MustCompile(`[-/](linux|linuxmusl|darwin|win32|android|freebsd)-.*`)
	// prismaEngine matches what Prisma puts in several packages, and looks for in all.
	prismaEngine = regexp.MustCompile(`/libquery_engine-[^/]+$`)
)

// place returns the package that holds a shared object, and where it lies in that.
func place(file string) (unit, object) {
	for _, r := range runtimes {
		parts := r.layout.FindStringSubmatch(file)
		if parts == nil {
			continue
		}
		// A layout has up to two forms, and only one of them fills its three parts.
		if parts[1]+parts[2]+parts[3] == "" {
			parts = parts[3:]
		}
		root, family, o := parts[1], machineSuffix.ReplaceAllString(parts[2], ""), object{path: file, inner: parts[3]}
		if r == node {
			// Yarn gives each package a node_modules of its own, and @img/sharp-linux-x64 is of sharp's family.
			root, _, _ = strings.Cut(root, "/.yarn/")
			switch {
			case prismaEngine.MatchString(file):
				family = "prisma"
			case family == parts[2]:
				o.copy = strings.TrimSuffix(file, o.inner)
			}
			family = strings.TrimPrefix(path.Base(family), "@")
		}
		return unit{r, root + "/" + family}, o
	}
	stem, _, _ := strings.Cut(path.Base(file), ".")
	return unit{library, strings.TrimPrefix(stem, "lib")}, object{path: file, inner: file}
}
