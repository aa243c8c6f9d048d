package executable

import (
	"bytes"
	"debug/elf"
	"debug/pe"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"testing"
	"testing/iotest"

	elftest "github.com/archcheck/archcheck/internal/testing/elf"
)

func read(t *testing.T, data []byte) *Info {
	t.Helper()
	info, err := new(Reader).Read(bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return info
}

func dynamic(arch string) (elftest.File, *Info) {
	return elftest.File{
			Arch: arch, Loader: "/lib/ld.so.1", SOName: "libme.so.1", Needed: []string{"libz.so.1", "libc.so.6"}, RPath: "/a", RunPath: "$ORIGIN",
			Requires: map[string][]string{"libc.so.6": {"GLIBC_2.17", "GLIBC_2.99?", "GLIBC_2.34"}, "libz.so.1": {"ZLIB_1.2"}},
			Defines:  []string{"ME_1", "ME_2"},
		}, &Info{
			Format: ELF, Arch: arch, Loader: "/lib/ld.so.1", SOName: "libme.so.1", Needed: []string{"libz.so.1", "libc.so.6"}, RPath: "/a", RunPath: "$ORIGIN",
			Requires: map[string][]string{"libc.so.6": {"GLIBC_2.17", "GLIBC_2.34"}, "libz.so.1": {"ZLIB_1.2"}},
			Defines:  []string{"ME_1", "ME_2"},
		}
}

func TestEachClassAndByteOrder(t *testing.T) {
	for _, arch := range []string{"amd64", "x32", "386", "arm64", "arm", "s390x", "ppc64le", "ppc64", "mips"} {
		file, want := dynamic(arch)
		if got := read(t, file.Bytes()); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", arch, got)
		}
	}
}

func TestVariants(t *testing.T) {
	for want, files := range map[string][]elftest.File{
		"":     {{Arch: "amd64"}, {Arch: "amd64", ISAUsed: 4}, {Arch: "arm"}, {Arch: "arm", CPUArch: 13}, {Arch: "arm", GoSettings: []string{"GOARM=x"}}},
		"v1":   {{Arch: "amd64", ISANeeded: 1, ISAUsed: 3}, {Arch: "amd64", GoSettings: []string{"GOAMD64=v1"}}},
		"v3":   {{Arch: "amd64", ISANeeded: 3}, {Arch: "amd64", ISANeeded: 2, GoSettings: []string{"GOAMD64=v3"}}},
		"v5":   {{Arch: "arm", CPUArch: 4}},
		"v6":   {{Arch: "arm", CPUArch: 9}, {Arch: "arm", GoSettings: []string{"GOARM=6,softfloat"}}},
		"v7":   {{Arch: "arm", CPUArch: 10}, {Arch: "arm", CPUArch: 10, GoSettings: []string{"GOARM=6"}}},
		"v8.2": {{Arch: "arm64", GoSettings: []string{"GOARM64=v8.2,crypto"}}},
	} {
		for _, file := range files {
			if got := read(t, file.Bytes()).Variant; got != want {
				t.Errorf("%+v: variant %q, want %q", file, got, want)
			}
		}
	}
}

// The parts lie far apart and beyond what is kept for certain, and are moved
// across the end of a chunk.
func TestLargeFileAsAStream(t *testing.T) {
	var r Reader
	for shift := 0; shift < 1024; shift += 48 {
		file, want := dynamic("arm")
		file.GoSettings, file.CPUArch = []string{"GOARM=6"}, 10
		file.Before, file.Within, file.Between, file.After = 7<<20-shift, 1<<20, 1<<20-256, 1<<20
		want.Variant, want.VariantBy = "v7", ByAttributes
		if shift%96 == 0 {
			file.CPUArch, want.Variant, want.VariantBy = 0, "v6", "GOARM=6"
		}
		if got, err := r.Read(iotest.HalfReader(bytes.NewReader(file.Bytes()))); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("shifted by %d: got %+v, %v", shift, got, err)
		}
	}
}

func TestBuffersAreBounded(t *testing.T) {
	file, _ := dynamic("amd64")
	file.Between = 24 << 20
	data := file.Bytes()
	for at := 1 << 20; at < file.Between; at += chunkSize {
		copy(data[at:], "libdecoy.so.1\x00")
	}
	var r Reader
	if info, err := r.Read(bytes.NewReader(data)); err != nil || len(info.Needed) != 2 {
		t.Fatalf("got %+v, %v", info, err)
	}
	if held := (len(r.window.chunks) + len(r.window.spare)) * chunkSize; held > 9<<20 {
		t.Errorf("it holds %d bytes", held)
	}
}

func TestEmbeddedProgramIsNotTheHost(t *testing.T) {
	host := elftest.File{Arch: "amd64", Before: 4096, GoSettings: []string{"GOAMD64=v1"}}.Bytes()
	copy(host[1024:], elftest.File{Arch: "amd64", GoSettings: []string{"GOAMD64=v4"}}.Bytes())
	if got := read(t, host).Variant; got != "v1" {
		t.Errorf("variant %q", got)
	}
}

func TestOtherFormats(t *testing.T) {
	object := elftest.File{Arch: "amd64"}.Bytes()
	object[16] = byte(elf.ET_REL)
	for data, want := range map[string]*Info{
		string(elftest.PE(pe.IMAGE_FILE_MACHINE_ARM64)):                {Format: PE, OS: "windows", Arch: "arm64"},
		"\xcf\xfa\xed\xfe\x0c\x00\x00\x01":                             {Format: MachO, OS: "darwin", Arch: "arm64"},
		"\xca\xfe\xba\xbe\x00\x00\x00\x02":                             {Format: MachO, OS: "darwin"},
		"\xca\xfe\xba\xbe\x00\x00\x00\x41":                             nil, // a Java class
		"MZqFpD" + string(elftest.PE(pe.IMAGE_FILE_MACHINE_AMD64)[6:]): nil,
		"MZ is how this text starts":                                   nil,
		"\x7fELF":                                                      nil,
		string(object):                                                 nil,
		"":                                                             nil,
	} {
		if got := read(t, []byte(data)); !reflect.DeepEqual(got, want) {
			t.Errorf("%.12q: got %+v, want %+v", data, got, want)
		}
	}
}

func TestFailedSource(t *testing.T) {
	src := io.MultiReader(bytes.NewReader(elftest.File{Arch: "amd64"}.Bytes()), iotest.ErrReader(io.ErrUnexpectedEOF))
	if _, err := new(Reader).Read(src); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("error %v", err)
	}
}

// The standard library, which may seek, is the reference for real files.
func TestAgreesWithDebugELF(t *testing.T) {
	self, err := os.Executable()
	if runtime.GOOS != "linux" || err != nil {
		t.Skip("needs a Linux host's programs")
	}
	names, _ := filepath.Glob("/usr/lib*/*-linux-gnu*/lib[cz]*.so.?")
	for _, program := range []string{"sh", "ls", "env", "tar"} {
		if name, err := exec.LookPath(program); err == nil {
			names = append(names, name)
		}
	}
	for _, name := range append(names[max(0, len(names)-24):], self) {
		data, _ := os.ReadFile(name)
		reference, err := elf.NewFile(bytes.NewReader(data))
		if err != nil {
			continue
		}
		got := read(t, data)
		if want, _ := reference.ImportedLibraries(); !slices.Equal(got.Needed, want) || got.Partial {
			t.Errorf("%s needs %v, want %v", name, got.Needed, want)
		}
		needs, _ := reference.DynamicVersionNeeds()
		for _, need := range needs {
			for _, v := range need.Needs {
				if v.Flags&elf.VER_FLG_WEAK == 0 && !slices.Contains(got.Requires[need.Name], v.Dep) {
					t.Errorf("%s: %s of %s is not among %v", name, v.Dep, need.Name, got.Requires)
				}
			}
		}
		if versions, _ := reference.DynamicVersions(); len(got.Defines) != max(len(versions)-1, 0) {
			t.Errorf("%s defines %v, want %v", name, got.Defines, versions)
		}
		if name == self && (got.Arch != runtime.GOARCH || runtime.GOARCH == "amd64" && got.Variant == "") {
			t.Errorf("this test is %+v", got)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, arch := range []string{"amd64", "arm", "s390x", "mips"} {
		file, _ := dynamic(arch)
		file.CPUArch, file.ISANeeded, file.GoSettings = 10, 2, []string{"GOARM=6"}
		data := file.Bytes()
		f.Add(data)
		f.Add(data[:len(data)*3/4])
	}
	f.Add(elftest.PE(pe.IMAGE_FILE_MACHINE_AMD64))
	var reused Reader
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := reused.Read(bytes.NewReader(data))
		if want := read(t, data); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("a reused reader gives %+v, %v, and a new one %+v", got, err, want)
		}
		if got != nil && !Recognise(data[:min(len(data), HeadSize)]) {
			t.Error("a program was not recognised by its head")
		}
	})
}
