package startup

import (
	"bytes"
	"cmp"
	"debug/pe"
	"fmt"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	elftest "github.com/archcheck/archcheck/internal/testing/elf"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

type (
	file  = testregistry.File
	elf   = elftest.File
	files = []file
	words = []string
)

const (
	ldGlibc = "/lib/ld-linux-aarch64.so.1"
	ldMusl  = "/lib/ld-musl-aarch64.so.1"
	libs    = "usr/lib/aarch64-linux-gnu/"
)

// bin is a program, for arm64 unless e says otherwise.
func bin(name string, e elf) file {
	e.Arch = cmp.Or(e.Arch, "arm64")
	return file{Path: name, Data: e.Bytes()}
}

func arm64(name string) file         { return bin(name, elf{}) }
func amd64(name string) file         { return bin(name, elf{Arch: "amd64"}) }
func text(name, data string) file    { return file{Path: name, Data: []byte(data)} }
func link(name, target string) file  { return file{Path: name, Symlink: target} }
func needs(libraries ...string) file { return bin("app", elf{Loader: ldGlibc, Needed: libraries}) }

func mode(f file, mode int64) file {
	f.Mode = mode
	return f
}

var debian = files{
	link("bin", "usr/bin"), link("lib", "usr/lib"), arm64("usr/bin/dash"), link("usr/bin/sh", "dash"), arm64("usr/bin/env"), arm64("usr/bin/tini"),
	arm64(libs + "ld-linux-aarch64.so.1"), link("usr"+ldGlibc, "aarch64-linux-gnu/ld-linux-aarch64.so.1"),
	bin(libs+"libc.so.6", elf{Needed: words{"ld-linux-aarch64.so.1"}, Defines: words{"GLIBC_2.9", "GLIBC_2.17", "GLIBC_2.36", "GLIBC_PRIVATE"}}),
	text("etc/ld.so.conf", "include /etc/ld.so.conf.d/*.conf\n"),
}

var alpine = files{arm64("bin/busybox"), link("bin/sh", "/bin/busybox"), arm64(ldMusl[1:])}

var ubi = files{arm64("usr/bin/coreutils"), text("usr/bin/env", "#!/usr/bin/coreutils --coreutils-prog-shebang=env\n")}

type scene struct {
	name        string
	base, files files
	platform    report.Platform // linux/arm64 unless set
	image       Image           // starts /app unless it has an Entrypoint
	container   corev1.Container
	// want is "starts", or the start of "unknown: WHY" or "CHECK: MESSAGE", with ? before a doubtful one.
	want string
}

func merge(t testing.TB, layers ...files) *layer.FS {
	t.Helper()
	var summaries []*layer.Summary
	for _, l := range layers {
		s, err := layer.Read(t.Context(), bytes.NewReader(testregistry.Tar(l)))
		if err != nil {
			t.Fatal(err)
		}
		summaries = append(summaries, s)
	}
	return layer.Merge(summaries)
}

func play(t *testing.T, scenes []scene) {
	t.Helper()
	for _, s := range scenes {
		if s.image.Entrypoint == nil {
			s.image.Entrypoint = words{"/app"}
		}
		s.image.Windows = strings.HasPrefix(string(s.platform), "windows/")
		result := Trace(merge(t, s.base, s.files), cmp.Or(s.platform, "linux/arm64"), NewProcess(s.image, Container{Spec: &s.container}))
		got := "starts"
		switch {
		case len(result.Faults) > 1:
			got = fmt.Sprint(result.Faults)
		case len(result.Faults) == 1:
			f := result.Faults[0]
			if got = fmt.Sprintf("%s: %s. %s", f.Check, f.Message, f.Remedy); f.Doubtful {
				got = "?" + got
			}
		case result.Unknown != "":
			got = "unknown: " + result.Unknown
		}
		if !strings.HasPrefix(got, s.want) {
			t.Errorf("%s:\n got %s\nwant %s", s.name, got, s.want)
		}
	}
}

func runs(argv ...string) Image { return Image{Entrypoint: argv} }

func mounts(path string) corev1.Container {
	return corev1.Container{VolumeMounts: []corev1.VolumeMount{{MountPath: path}}}
}

func TestCommand(t *testing.T) {
	user := int64(1000)
	dropped := corev1.Container{SecurityContext: &corev1.SecurityContext{RunAsUser: &user, Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}}}}
	play(t, []scene{
		{name: "sound", files: files{arm64("app")}, want: "starts"},
		{name: "absent", files: files{arm64("srv/app")}, want: "cannot-start: the command /app is not in the image. The image has /srv/app"},
		{name: "no execute bit", files: files{mode(arm64("app"), 0o644)}, want: "cannot-start: the command /app is not executable"},
		{name: "folder", files: files{arm64("app/app")}, want: "cannot-start: the command /app is a folder"},
		{name: "dangling", files: files{link("app", "/gone")}, want: "cannot-start: the command /app leads to /gone"},
		{name: "loop", files: files{link("app", "app")}, want: "cannot-start: the command /app leads into a loop"},
		{name: "owner only", files: files{mode(arm64("app"), 0o700)}, container: dropped, want: "cannot-start: the command /app is closed to user 1000"},
		{name: "owner only, with capabilities", files: files{mode(arm64("app"), 0o700)}, image: Image{User: "1000"}, want: "starts"},
		{name: "owner only, in a pod that may set the user", files: files{mode(arm64("app"), 0o700)}, image: Image{User: "1000"}, want: "starts",
			container: corev1.Container{SecurityContext: &corev1.SecurityContext{Capabilities: dropped.SecurityContext.Capabilities}}},
		{name: "Path is not PATH", files: files{arm64("bin/app")}, image: Image{Entrypoint: words{"app"}, Env: words{"Path=/data"}}, want: "starts"},
		{name: "default PATH", files: files{arm64("usr/sbin/app")}, image: runs("app"), want: "starts"},
		{name: "PATH passes over", files: files{mode(amd64("usr/bin/app"), 0o644), arm64("bin/app")}, image: runs("app"), want: "starts"},
		{name: "PATH order", files: files{amd64("usr/bin/app"), arm64("bin/app")}, image: runs("app"), want: "binary-mismatch: the command /usr/bin/app"},
		{name: "off PATH", files: files{arm64("app")}, image: runs("app"), want: "cannot-start: the command app is not on PATH"},
		{name: "off PATH with envFrom", files: files{arm64("app")}, image: runs("app"), container: corev1.Container{EnvFrom: []corev1.EnvFromSource{{}}}, want: "unknown"},
		{name: "working folder", files: files{arm64("srv/app")}, image: Image{Entrypoint: words{"./app"}, WorkingDir: "/srv"}, want: "starts"},
		{name: "made working folder", files: files{arm64("app")}, image: Image{Entrypoint: words{"../app"}, WorkingDir: "/new"}, want: "starts"},
		{name: "mounted over", files: files{amd64("app")}, container: mounts("/app"), want: "unknown: /app is on a volume"},
		{name: "mount beside", container: mounts("/ap"), want: "cannot-start"},
		{name: "mount on PATH", image: runs("tool"), container: mounts("/usr/local/bin"), want: "unknown"},
		{name: "GPU tool", image: runs("nvidia-smi"), want: "unknown"},
		{name: "one word", files: files{arm64("app")}, image: runs("/app -v"), want: `cannot-start: the command "/app -v" is not in the image. The whole text`},
		{name: "empty", files: files{text("app", "")}, want: "cannot-start: the command /app is an empty file"},
		{name: "unknown format", files: files{text("app", "\x00asm")}, want: "unknown"},
		{name: "text", files: files{text("app", "echo hi")}, want: "?cannot-start: the command /app is text without"},
	})
}

func TestCPU(t *testing.T) {
	goarm := func(v string) files { return files{bin("app", elf{Arch: "arm", GoSettings: words{"GOARM=" + v}})} }
	rhel := func(level int) files {
		return files{
			bin("app", elf{Arch: "amd64", Loader: "/lib64/ld-linux-x86-64.so.2", Needed: words{"libc.so.6"}}),
			amd64("lib64/ld-linux-x86-64.so.2"), bin("lib64/libc.so.6", elf{Arch: "amd64", ISANeeded: level}),
		}
	}
	exe := func(machine uint16) files {
		return files{{Path: "Files/Windows/"}, {Path: "Files/App/Run.exe", Data: elftest.PE(machine)}}
	}
	play(t, []scene{
		{name: "machine", files: files{amd64("app")}, want: "binary-mismatch: the command /app is built for linux/amd64, not linux/arm64"},
		{name: "one cause", files: files{mode(bin("app", elf{Arch: "amd64", Loader: "/gone"}), 0o644)}, want: "binary-mismatch"},
		{name: "byte order", platform: "linux/ppc64le", files: files{bin("app", elf{Arch: "ppc64"})}, want: "binary-mismatch"},
		{name: "class", platform: "linux/amd64", files: files{bin("app", elf{Arch: "x32"})}, want: "binary-mismatch"},
		{name: "macOS", files: files{text("app", "\xcf\xfa\xed\xfe\x0c\x00\x00\x01")}, want: "binary-mismatch: the command /app is built for darwin/arm64"},
		{name: "GOARM above", platform: "linux/arm/v6", files: goarm("7"), want: "binary-mismatch: the command /app needs linux/arm/v7 (GOARM=7)"},
		{name: "GOARM below", platform: "linux/arm/v7", files: goarm("5"), want: "starts"},
		{name: "ARM unstated", platform: "linux/arm/v5", files: files{bin("app", elf{Arch: "arm"})}, want: "starts"},
		{name: "GOAMD64", platform: "linux/amd64", files: files{bin("app", elf{Arch: "amd64", GoSettings: words{"GOAMD64=v2"}})}, want: "binary-mismatch"},
		{name: "GOARM64 baseline", files: files{bin("app", elf{GoSettings: words{"GOARM64=v8.0"}})}, want: "starts"},
		{name: "GOARM64 above", files: files{bin("app", elf{GoSettings: words{"GOARM64=v9.0"}})}, want: "binary-mismatch"},
		{name: "libc baseline", platform: "linux/amd64", files: rhel(1), want: "starts"},
		{name: "libc v2", platform: "linux/amd64", files: rhel(2), want: "?binary-mismatch: the base image's C library needs x86-64-v2"},
		{name: "libc v3", platform: "linux/amd64/v2", files: rhel(3), want: "binary-mismatch: /lib64/libc.so.6, which /app needs, needs linux/amd64/v3"},
		{name: "libc v3 promised", platform: "linux/amd64/v3", files: rhel(3), want: "starts"},
		{name: "optional ARM code in a library", platform: "linux/arm/v6", want: "starts", files: files{
			bin("app", elf{Arch: "arm", CPUArch: 6, Loader: "/lib/ld-linux.so.3", Needed: words{"libcrypto.so.3"}}),
			bin("lib/ld-linux.so.3", elf{Arch: "arm"}), bin("lib/libcrypto.so.3", elf{Arch: "arm", CPUArch: 10}),
		}},
		{name: "Windows", platform: "windows/amd64", files: exe(pe.IMAGE_FILE_MACHINE_AMD64), image: runs(`C:\app\run.exe`), want: "starts"},
		{name: "Windows 32-bit", platform: "windows/amd64", files: exe(pe.IMAGE_FILE_MACHINE_I386), image: runs(`/app/run`), want: "starts"},
		{name: "Windows arm64", platform: "windows/amd64", files: exe(pe.IMAGE_FILE_MACHINE_ARM64), want: "binary-mismatch",
			image: Image{Entrypoint: words{"run"}, Env: words{`Path=C:\Windows;C:\App`}}},
		{name: "ELF on Windows", platform: "windows/amd64", files: files{amd64("Files/app.exe")}, want: "binary-mismatch"},
		{name: "Windows absent", platform: "windows/amd64", files: exe(0), image: runs(`c:\gone.exe`), want: "cannot-start"},
		{name: "Windows own", platform: "windows/amd64", files: exe(0), image: runs("powershell"), want: "unknown"},
	})
}

func TestScriptsAndWrappers(t *testing.T) {
	script := func(s string, more ...file) files { return append(more, text("app", s)) }
	play(t, []scene{
		{name: "exec", base: debian, files: script("#!/bin/sh\nexec /real", arm64("real")), want: "starts"},
		{name: "exec foreign", base: debian, files: script("#!/bin/sh -e\nexec /real", amd64("real")), want: "binary-mismatch: /real, which /app runs,"},
		{name: "exec absent", base: debian, files: script("#!/bin/sh\nexec /real"), want: "cannot-start: /real, which /app runs,"},
		{name: "exec on the wrong base after others", base: alpine, files: script("#!/bin/sh\nmigrate\nexec /real", arm64("bin/migrate"), bin("real", elf{Loader: ldGlibc})),
			want: "cannot-start: " + ldGlibc},
		{name: "exec chosen", base: debian, files: script("#!/bin/sh\nexec /real-$(uname -m)", amd64("real")), want: "unknown"},
		{name: "exec Cmd", base: debian, files: script("#!/usr/bin/env sh\nexec tini -- \"$@\"", amd64("real")),
			image: Image{Entrypoint: words{"/app"}, Cmd: words{"/real"}}, want: "binary-mismatch: /real, which /usr/bin/tini runs,"},
		{name: "no exec", base: debian, files: script("#!/bin/sh\ncd /srv || exit\n./real", amd64("srv/real")), want: "binary-mismatch: ./real, which /app runs,"},
		{name: "exec itself", base: debian, files: script("#!/bin/sh\nexec /app"), want: "unknown"},
		{name: "interpreter", base: alpine, files: script("#!/bin/bash\n"), want: "cannot-start: /bin/bash, the interpreter of /app, is not in the image"},
		{name: "foreign interpreter", base: debian, files: script("#!/bin/sh\n", amd64("usr/bin/dash")), want: "binary-mismatch: /bin/sh, the interpreter"},
		{name: "env interpreter", base: debian, files: script("#!/usr/bin/env node\n"), want: "cannot-start: node, the interpreter of /app, is not on PATH"},
		{name: "busybox env", base: alpine, files: script("#!/bin/env bash\n", link("bin/env", "busybox")), want: "cannot-start: bash, the interpreter"},
		{name: "coreutils env", base: ubi, files: script("#!/usr/bin/env node\n", arm64("usr/bin/node")), want: "starts"},
		{name: "coreutils env, absent", base: ubi, files: script("#!/usr/bin/env node\n"), want: "cannot-start: node, the interpreter of /app, is not on PATH"},
		{name: "coreutils env, foreign", base: ubi, files: files{amd64("app")}, image: runs("env", "A=b", "/app"), want: "binary-mismatch: /app, which /usr/bin/env runs,"},
		{name: "env -S", base: debian, files: script("#!/usr/bin/env -S node --x\n", arm64("usr/bin/node")), want: "starts"},
		{name: "env without -S", base: debian, files: script("#!/usr/bin/env node --x\n", arm64("usr/bin/node")), want: `cannot-start: "node --x"`},
		{name: "CRLF", base: debian, files: script("#!/bin/sh\r\n"), want: "cannot-start: /app has Windows (CRLF)"},
		{name: "CRLF env", base: debian, files: script("#!/usr/bin/env sh\r\n"), want: "cannot-start: /app has Windows (CRLF)"},
		{name: "CRLF option", base: debian, files: script("#!/bin/sh -e\r\n"), want: "cannot-start: /app has Windows (CRLF)"},
		{name: "byte order mark", base: debian, files: script("\ufeff#!/bin/sh\n"), want: "cannot-start: the command /app has a byte order mark"},
		{name: "no #! under a shell", base: debian, files: script("echo"), image: runs("sh", "-c", "/app"), want: "unknown"},
		{name: "script given to a shell", base: debian, files: files{mode(text("a.sh", "exec /real"), 0o644), arm64("real")}, image: runs("sh", "a.sh"), want: "starts"},
		{name: "absent script", base: debian, image: runs("sh", "/a.sh"), want: "cannot-start: /a.sh, which /usr/bin/sh runs,"},
		{name: "no shell", files: files{arm64("app")}, image: runs("/bin/sh", "-c", "/app"), want: "cannot-start: the command /bin/sh"},
		{name: "sh -c", base: debian, files: files{amd64("srv/app")}, image: runs("sh", "-ec", "cd /srv && ./app"), want: "binary-mismatch"},
		{name: "sh -c arguments", base: debian, files: files{amd64("app")}, image: runs("sh", "-c", `exec "$@"`, "--", "/app"), want: "binary-mismatch"},
		{name: "login shell", base: debian, image: runs("sh", "-lc", "app"), want: "unknown"},
		{name: "applet", base: alpine, image: runs("busybox", "sh", "-c", "httpd -f"), want: "unknown"},
		{name: "busybox sh", base: alpine, files: files{amd64("app")}, image: runs("busybox", "sh", "-c", "/app"), want: "binary-mismatch"},
		{name: "linked init", base: debian, files: files{link("init", "/bin/tini"), amd64("app")}, image: runs("/init", "--", "/app"), want: "binary-mismatch"},
		{name: "env sets PATH", base: debian, files: files{arm64("opt/app")}, image: runs("env", "PATH=/opt", "app"), want: "starts"},
	})
}

func TestLibraries(t *testing.T) {
	z, optZ := needs("libz.so.1", "libc.so.6"), arm64("opt/lib/libz.so.1")
	with := func(e elf) file {
		e.Loader, e.Needed = cmp.Or(e.Loader, ldGlibc), append(e.Needed, "libz.so.1")
		return bin("opt/bin/app", e)
	}
	app, zNeedsY := link("app", "opt/bin/app"), bin("opt/lib/libz.so.1", elf{Needed: words{"liby.so.1"}})
	version := func(v string) file {
		return bin("app", elf{Loader: ldGlibc, Needed: words{"libc.so.6"}, Requires: map[string][]string{"libc.so.6": {"GLIBC_2.17", v}}})
	}
	play(t, []scene{
		{name: "sound", base: debian, files: files{z, arm64(libs + "libz.so.1")}, want: "starts"},
		{name: "glibc on musl", base: alpine, files: files{z}, want: "cannot-start: " + ldGlibc + ", the loader of /app, is not in the image. The program is linked against glibc"},
		{name: "absent", base: debian, files: files{z}, want: "cannot-start: libz.so.1, which /app needs, is not in the image"},
		{name: "foreign", base: debian, files: files{z, amd64(libs + "libz.so.1")}, want: "binary-mismatch: /usr/lib/aarch64-linux-gnu/libz.so.1"},
		{name: "foreign passed over", base: debian, files: files{z, amd64(libs + "libz.so.1"), arm64("usr/lib/libz.so.1")}, want: "starts"},
		{name: "unsearched", base: debian, files: files{z, optZ}, want: "cannot-start: libz.so.1, which /app needs, is not in any folder"},
		{name: "LD_LIBRARY_PATH", base: debian, files: files{z, optZ}, image: Image{Env: words{"LD_LIBRARY_PATH=/x:/opt/lib/"}}, want: "starts"},
		{name: "ld.so.conf", base: debian, files: files{z, optZ, text("etc/ld.so.conf.d/z.conf", "/opt/lib")}, want: "starts"},
		{name: "ld.so.cache", base: debian, files: files{z, optZ, text("etc/ld.so.cache", "\x00/opt/lib/libz.so.1\x00")}, want: "starts"},
		{name: "mounted ld.so.cache", base: debian, files: files{z, optZ}, container: mounts("/etc/ld.so.cache"), want: "unknown"},
		{name: "$ORIGIN after links", base: debian, files: files{app, with(elf{RunPath: "$ORIGIN/../lib"}), optZ}, want: "starts"},
		{name: "$LIB", base: debian, files: files{app, with(elf{RunPath: "/opt/$LIB"}), optZ}, want: "unknown"},
		{name: "RPATH is inherited", base: debian, files: files{app, with(elf{RPath: "/opt/lib"}), zNeedsY, arm64("opt/lib/liby.so.1")}, want: "starts"},
		{name: "RUNPATH is not", base: debian, files: files{app, with(elf{RunPath: "/opt/lib"}), zNeedsY, arm64("opt/lib/liby.so.1")}, want: "cannot-start: liby.so.1, which /opt/lib/libz.so.1 needs"},
		{name: "already loaded", base: debian, files: files{app, with(elf{RunPath: "/opt/lib", Needed: words{"liby.so.1"}}), zNeedsY, arm64("opt/lib/liby.so.1")}, want: "starts"},
		{name: "mounted", base: debian, files: files{z}, image: Image{Env: words{"LD_LIBRARY_PATH=/host/lib"}}, container: mounts("/host"), want: "unknown"},
		{name: "GPU driver", base: debian, files: files{needs("libcuda.so.1")}, want: "unknown"},
		{name: "Nix", files: files{bin("app", elf{Loader: "/nix/g" + ldGlibc, Needed: words{"libz.so.1"}}), arm64("nix/g" + ldGlibc), optZ}, want: "unknown"},
		{name: "Nix, found", want: "unknown: where the loader looks",
			files: files{bin("app", elf{Loader: "/nix/g" + ldGlibc, Needed: words{"libz.so.1"}, RunPath: "/opt/lib"}), arm64("nix/g" + ldGlibc), optZ}},
		{name: "unreadable library", base: debian, files: files{z, text(libs+"libz.so.1", "")}, want: "unknown: the library"},
		{name: "unreadable loader", files: files{z, text(ldGlibc[1:], "")}, want: "unknown: the loader"},
		{name: "version", base: debian, files: files{version("GLIBC_2.36")}, want: "starts"},
		{name: "weak version", base: debian, files: files{version("GLIBC_2.38?")}, want: "starts"},
		{name: "newer version", base: debian, files: files{version("GLIBC_2.38")},
			want: "cannot-start: /app needs version GLIBC_2.38 of libc.so.6, which /usr/lib/aarch64-linux-gnu/libc.so.6 lacks: its newest is GLIBC_2.36"},
		{name: "musl", base: alpine, files: files{app, with(elf{Loader: ldMusl, Needed: words{"libc.musl-aarch64.so.1"}}), arm64("usr/local/lib/libz.so.1")}, want: "starts"},
		{name: "musl lacks", base: alpine, files: files{app, with(elf{Loader: ldMusl}), optZ}, want: "cannot-start: libz.so.1"},
		{name: "musl path", base: alpine, files: files{app, with(elf{Loader: ldMusl}), optZ, text("etc/ld-musl-aarch64.path", "/opt/lib")}, want: "starts"},
		{name: "musl inherits RUNPATH", base: alpine, files: files{app, with(elf{Loader: ldMusl, RunPath: "/opt/lib"}), zNeedsY, arm64("opt/lib/liby.so.1")}, want: "starts"},
		{name: "glibc's library under musl", base: alpine, want: "cannot-start: ld-linux-aarch64.so.1, which /lib/libz.so.1 needs",
			files: files{app, with(elf{Loader: ldMusl}), bin("lib/libz.so.1", elf{Needed: words{"libc.so.6", "ld-linux-aarch64.so.1"}})}},
		{name: "libc6-compat", base: alpine, files: files{version("GLIBC_2.38"), link(ldGlibc[1:], ldMusl)}, want: "starts"},
		{name: "gcompat", base: alpine, files: files{needs("libpthread.so.0", "libdl.so.2", "ld-linux-aarch64.so.1"), arm64(ldGlibc[1:]), arm64("lib/libgcompat.so.0")}, want: "starts"},
	})
}

func TestStrays(t *testing.T) {
	fs := merge(t, debian, files{
		amd64("usr/bin/kubectl"), amd64("opt/helm"), link("usr/local/bin/helm", "/opt/helm"), amd64("srv/download"), amd64("usr/bin/removed"),
		amd64("usr/bin/qemu-aarch64-static"), mode(amd64("usr/bin/data"), 0o644), arm64("usr/local/bin/shadowed"), amd64("usr/bin/shadowed"),
	}, files{text("usr/bin/.wh.removed", "")})
	want := []Stray{{"/usr/local/bin/helm", "/opt/helm", "linux/amd64"}, {"/usr/bin/kubectl", "/usr/bin/kubectl", "linux/amd64"}}
	if got := Strays(fs, "linux/arm64", NewProcess(Image{}, Container{})); !slices.Equal(got, want) {
		t.Errorf("got %v", got)
	}
}

func TestWindowsStrays(t *testing.T) {
	fs := merge(t, files{{Path: "Files/Tools/helm.exe", Data: elftest.PE(pe.IMAGE_FILE_MACHINE_ARM64)}})
	process := NewProcess(Image{Env: words{`path=C:\TOOLS`}, Windows: true}, Container{})
	if got := Strays(fs, "windows/amd64", process); len(got) != 1 || got[0].BuiltFor != "windows/arm64" {
		t.Errorf("got %v", got)
	}
}

func TestOverrides(t *testing.T) {
	image := Image{Entrypoint: words{"/entry"}, Cmd: words{"cmd"}, Env: words{"IMAGE=x"}}
	env := []corev1.EnvVar{{Name: "A", Value: "/a$(B)"}, {Name: "B", Value: "$(A)/b"}, {Name: "S", ValueFrom: &corev1.EnvVarSource{}}}
	for _, c := range []struct {
		spec    corev1.Container
		compose bool
		want    string
	}{
		{want: "/entry cmd"},
		{spec: corev1.Container{Args: words{"arg"}}, want: "/entry arg"},
		{spec: corev1.Container{Command: words{"/own"}}, want: "/own"},
		{spec: corev1.Container{Command: words{"/own"}, Args: words{"arg"}}, want: "/own arg"},
		{spec: corev1.Container{Command: words{}, Args: words{}}, want: "/entry cmd"},
		{spec: corev1.Container{Command: words{}, Args: words{"$(A)"}, Env: env}, compose: true, want: "$(A)"},
		{spec: corev1.Container{Command: words{"$(B)", "$$(A)", "$(IMAGE)", "$(S)", "$A$", "$(A"}, Env: env}, want: "/a$(B)/b $(A) $(IMAGE) \x00 $A$ $(A"},
		{spec: corev1.Container{Command: words{"$(X)"}, EnvFrom: []corev1.EnvFromSource{{}}}, want: "\x00"},
	} {
		if got := strings.Join(NewProcess(image, Container{Spec: &c.spec, Compose: c.compose}).Argv, " "); got != c.want {
			t.Errorf("%q %q gives %q, want %q", c.spec.Command, c.spec.Args, got, c.want)
		}
	}
}

func TestCheckUser(t *testing.T) {
	yes, id := true, int64(1000)
	pod := &corev1.PodSpec{SecurityContext: &corev1.PodSecurityContext{RunAsNonRoot: &yes}}
	numbered := &corev1.Container{SecurityContext: &corev1.SecurityContext{RunAsUser: &id}}
	for user, refused := range map[string]bool{"": true, "0:1": true, "app": true, "65532:staff": false} {
		if got := CheckUser(Image{User: user}, Container{Pod: pod}); (got != nil) != refused || refused && !got.Doubtful {
			t.Errorf("user %q: %v", user, got)
		}
		if CheckUser(Image{User: user}, Container{Pod: pod, Spec: numbered}) != nil || CheckUser(Image{User: user}, Container{}) != nil {
			t.Errorf("user %q is refused with runAsUser, or without runAsNonRoot", user)
		}
	}
}

func FuzzTrace(f *testing.F) {
	f.Add("/app|x", "#!/usr/bin/env -S sh -e\nexec tini -- \"$@\"", "/usr/bin:.")
	f.Add("sh|-c|cd /x && $(PATH)", "", "$(PATH)")
	f.Add("/app", string(needs("libc.so.6", "$ORIGIN/x").Data), "")
	f.Fuzz(func(t *testing.T, command, content, path string) {
		fs := merge(t, debian, files{text("app", content)})
		spec := &corev1.Container{Command: strings.Split(command, "|"), Env: []corev1.EnvVar{{Name: "PATH", Value: path}}}
		for _, p := range []report.Platform{"linux/arm64", "windows/amd64"} {
			for _, fault := range Trace(fs, p, NewProcess(Image{Windows: p == "windows/amd64"}, Container{Spec: spec})).Faults {
				if fault.Check == "" || fault.Message == "" || fault.Remedy == "" {
					t.Errorf("incomplete fault %+v", fault)
				}
			}
		}
	})
}
