package main

// Commands for scripts about layers, which publish a linux/amd64 image:
//
//	unpackable REF FAULT    FAULT is none, deep, owner, uncounted, swapped, longer, sizeless,
//	                        config (its size is wrong) or listed (by an index, with the wrong size)
//	embed FILE TEXT         add text to the end of a program

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func init() {
	scriptCommands["unpackable"] = func(ts *testscript.TestScript, _ bool, args []string) {
		repo, tag := scriptRef(ts, args[0])
		count, owner := 125, 65535
		switch args[1] {
		case "deep":
			count++
		case "owner":
			owner++
		}
		layers := []testregistry.Layer{{Files: []testregistry.File{{Path: "app", Data: testregistry.ELF("amd64")}}}}
		for len(layers) < count {
			var archive bytes.Buffer
			w := tar.NewWriter(&archive)
			ts.Check(w.WriteHeader(&tar.Header{Name: fmt.Sprint("data/", len(layers)%2), Uid: owner}))
			ts.Check(w.Close())
			layers = append(layers, testregistry.Layer{Tar: archive.Bytes(), MediaType: ocispec.MediaTypeImageLayer})
		}
		var manifest ocispec.Manifest
		sound := repo.Image(testregistry.Image{Platform: "linux/amd64", Layers: layers})
		ts.Check(json.Unmarshal(repo.Content(sound.Digest.String()), &manifest))
		switch args[1] {
		case "uncounted":
			manifest.Layers = manifest.Layers[:count-1]
		case "swapped":
			manifest.Layers[1] = manifest.Layers[2]
		case "longer":
			manifest.Layers[1].Size++
		case "sizeless":
			manifest.Layers[1].Size = 0
		case "config":
			manifest.Config.Size++
		case "listed":
			sound.Size--
			repo.Index(testregistry.Index{Tag: tag, Entries: []testregistry.Descriptor{sound}})
			return
		}
		repo.Manifest(tag, manifest)
	}
	scriptCommands["embed"] = func(ts *testscript.TestScript, _ bool, args []string) {
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(ts.ReadFile(args[0])+args[1]), 0o777))
	}
}
