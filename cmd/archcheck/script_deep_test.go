package main

// Commands for scripts about --deep:
//
//	elf ARCH FILE [-loader PATH] [-needs LIBRARY]...   write a program
//	corrupt REF PLATFORM    serve another sound layer's bytes for the first layer
//	oversized REF           a linux/amd64 image whose layer claims a file of 1 TiB
//	windows REF ARCH        a windows/amd64 image on a foreign layer, with a program for ARCH

import (
	"archive/tar"
	"bytes"
	"debug/pe"
	"flag"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	"github.com/rogpeppe/go-internal/testscript"

	elftest "github.com/archcheck/archcheck/internal/testing/elf"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func init() {
	scriptCommands["elf"] = func(ts *testscript.TestScript, _ bool, args []string) {
		file, name := elftest.File{Arch: args[0]}, ts.MkAbs(args[1])
		var flags flag.FlagSet
		flags.StringVar(&file.Loader, "loader", "", "")
		flags.Func("needs", "", func(library string) error { file.Needed = append(file.Needed, library); return nil })
		ts.Check(flags.Parse(args[2:]))
		ts.Check(os.MkdirAll(filepath.Dir(name), 0o777))
		ts.Check(os.WriteFile(name, file.Bytes(), 0o777))
	}
	scriptCommands["corrupt"] = func(ts *testscript.TestScript, _ bool, args []string) {
		repo, ref := scriptRef(ts, args[0])
		layer := scriptDocument(ts, repo, ref, args[1:]).Layers[0]
		data := bytes.Clone(repo.Content(layer.Digest.String()))
		data[4]++ // gzip's time stamp, which only the digest covers
		repo.Corrupt(layer, data)
	}
	scriptCommands["oversized"] = func(ts *testscript.TestScript, _ bool, args []string) {
		repo, tag := scriptRef(ts, args[0])
		var archive bytes.Buffer
		ts.Check(tar.NewWriter(&archive).WriteHeader(&tar.Header{Name: "zeros", Size: 1 << 40}))
		repo.Image(testregistry.Image{Tag: tag, Platform: "linux/amd64", Layers: []testregistry.Layer{{Tar: archive.Bytes()}}})
	}
	scriptCommands["windows"] = func(ts *testscript.TestScript, _ bool, args []string) {
		repo, tag := scriptRef(ts, args[0])
		machine := map[string]uint16{"amd64": pe.IMAGE_FILE_MACHINE_AMD64, "arm64": pe.IMAGE_FILE_MACHINE_ARM64}[args[1]]
		base := testregistry.Descriptor{
			MediaType: "application/vnd.docker.image.rootfs.foreign.diff.tar.gzip", Digest: digest.FromString("base"), Size: 4,
			URLs: []string{"http://" + ts.Getenv("REG") + "/base"},
		}
		repo.Image(testregistry.Image{
			Tag: tag, Platform: "windows/amd64", Docker: true, Config: testregistry.Config{Entrypoint: []string{`C:\App.exe`}},
			Layers: []testregistry.Layer{{Blob: &base}, {Files: []testregistry.File{{Path: "Files/app.exe", Data: elftest.PE(machine)}}}},
		})
	}
}
