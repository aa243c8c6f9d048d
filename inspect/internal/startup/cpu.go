package startup

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/cmdline"
	"github.com/archcheck/archcheck/inspect/internal/executable"
	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

// BuiltFor returns the lowest platform that runs a program. Its architecture
// may be one that no image has, or absent.
func BuiltFor(info *executable.Info) report.Platform {
	os := cmp.Or(info.OS, "linux")
	variantUnknown := info.Arch == "arm" && info.Variant == ""
	if info.Arch == "" || variantUnknown {
		return report.Platform(strings.TrimSuffix(os+"/"+info.Arch, "/"))
	}
	return platform.New(os, info.Arch, info.Variant)
}

// foreign reports whether a program is for another system or CPU than p's.
func foreign(info *executable.Info, p report.Platform) bool {
	os, arch, _ := platform.Split(p)
	if cmp.Or(info.OS, "linux") != os {
		return true
	}
	// Windows runs 32-bit x86 programs everywhere, and .NET marks portable ones so.
	portable := os == "windows" && info.Arch == "386"
	return info.Arch != "" && info.Arch != arch && !portable
}

// tooNew reports whether a program for p's CPU needs a higher variant than p's.
func tooNew(info *executable.Info, p report.Platform) bool {
	return info.Variant != "" && !platform.Serves(BuiltFor(info), p)
}

// fits reports whether a program can run on the platform, and faults it if not.
func (t *tracer) fits(subject string, info *executable.Info) bool {
	fault := Fault{Check: report.BinaryMismatch, BuiltFor: BuiltFor(info)}
	switch {
	case foreign(info, t.platform):
		fault.Message = fmt.Sprintf("%s is built for %s, not %s", subject, BuiltFor(info), t.platform)
		fault.Remedy = fmt.Sprintf("Build or download it for %s. In a Dockerfile, declare ARG TARGETARCH without a default, "+
			"pass it to the compiler or the download, and pin no --platform on the last stage.", t.platform)
	case !tooNew(info, t.platform):
		return true
	case info.Arch == "amd64" && info.Variant == "v2" && t.baseNeedsV2():
		// Whole distributions, such as RHEL 9, are built so and published as
		// plain amd64. Nearly every x86-64 machine in service has that level.
		fault.Doubtful = true
		fault.Message = "the base image's C library needs x86-64-v2, which the oldest amd64 CPUs and some virtual ones lack"
		fault.Remedy = "If your nodes all have that level, require linux/amd64/v2 in place of linux/amd64. Otherwise use an older base image."
	default:
		fault.Message = fmt.Sprintf("%s needs %s (%s), which is more than %s promises", subject, BuiltFor(info), info.VariantBy, t.platform)
		fault.Remedy = fmt.Sprintf("%s If your nodes all have the higher variant, require %s instead.", lowerVariant(info, t.platform), BuiltFor(info))
	}
	if fault.Doubtful {
		t.warn(fault)
	} else {
		t.Faults = append(t.Faults, fault)
	}
	return fault.Doubtful
}

func lowerVariant(info *executable.Info, p report.Platform) string {
	_, arch, variant := platform.Split(p)
	if setting, _, ok := strings.Cut(info.VariantBy, "="); ok {
		value := map[string]string{"arm": strings.TrimPrefix(variant, "v"), "amd64": cmp.Or(variant, "v1"), "arm64": cmp.Or(variant, "v8.0")}[arch]
		return fmt.Sprintf("Build it with %s=%s; a Dockerfile has the variant in TARGETVARIANT.", setting, value)
	}
	return fmt.Sprintf("Use a base image and a -march that suit %s.", p)
}

func (t *tracer) baseNeedsV2() bool {
	return slices.ContainsFunc([]string{"/lib64", "/usr/lib64", "/usr/lib", "/lib/x86_64-linux-gnu"}, func(dir string) bool {
		libc := t.fs.Lookup(dir + "/libc.so.6").Content().Program
		return libc != nil && libc.Arch == "amd64" && libc.Variant == "v2"
	})
}

// Stray is a program on PATH that cannot run on the platform.
type Stray struct {
	// Name is where it is found on PATH, and Path where it is after all links.
	Name, Path string
	BuiltFor   report.Platform
}

// Strays returns the programs on a process's PATH that are built for another
// platform than p, each once, in the order of PATH.
func Strays(fs *layer.FS, p report.Platform, process Process) []Stray {
	if platform.OS(p) == "windows" {
		return windowsStrays(fs, p, process)
	}
	fs = fs.Mount(process.Mounts...)
	var strays []Stray
	names, files := map[string]bool{}, map[string]bool{}
	for dir := range strings.SplitSeq(process.Env["PATH"], ":") {
		if !path.IsAbs(dir) || !cmdline.Known(dir) || platform.OS(p) != "linux" {
			continue
		}
		for _, name := range fs.List(dir) {
			file := fs.Lookup(dir + "/" + name)
			if file.Outcome != layer.Found || file.Kind != layer.Regular || file.Exec == 0 || names[name] {
				continue
			}
			names[name] = true // it shadows any later one
			if info := file.Content().Program; !files[file.Path] && isStray(name, info, p) {
				files[file.Path] = true
				strays = append(strays, Stray{path.Join(dir, name), file.Path, BuiltFor(info)})
			}
		}
	}
	return strays
}

func isStray(name string, info *executable.Info, p report.Platform) bool {
	switch {
	case info == nil, info.Format == executable.PE && platform.OS(p) != "windows": // run by Mono or Wine
		return false
	case strings.HasPrefix(name, "qemu-"): // left by a cross build, for the builder's CPU
		return false
	}
	// ARM attributes also count code that runs only after a test of the CPU, and
	// x86-64-v2 is a whole distribution's choice.
	variantCounts := info.VariantBy != executable.ByAttributes && BuiltFor(info) != "linux/amd64/v2"
	return foreign(info, p) || (variantCounts && tooNew(info, p))
}
