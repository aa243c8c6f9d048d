package main

// Script commands for images on disk:
//
//	layout DIR [NAME=]REF...    copy images of the registry into an OCI layout. A NAME
//	                    with a slash is written as buildx writes it. A REF with no NAME gets none
//	archive [-gzip] FILE DIR    pack a folder, with its files at the root
//	save FILE NAME=REF...       write lone manifests as docker save did before version 25
//	damage FILE cut|flip        drop the second half of a file, or change a byte in its middle
//	blob VAR REF PLATFORM manifest|config|layer   set a variable to its path in a layout
//	cosigntag VAR REF           set a variable to the tag of its signatures

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

func init() {
	scriptCommands["layout"] = scriptLayout
	scriptCommands["archive"] = scriptArchive
	scriptCommands["save"] = scriptSave
	scriptCommands["damage"] = scriptDamage
	scriptCommands["blob"] = scriptBlob
	scriptCommands["cosigntag"] = scriptCosignTag
}

func blobPath(d testregistry.Descriptor) string {
	return path.Join("blobs", d.Digest.Algorithm().String(), d.Digest.Encoded())
}

func mustJSON(ts *testscript.TestScript, value any) []byte {
	data, err := json.Marshal(value)
	ts.Check(err)
	return data
}

func scriptLayout(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 2)
	write := func(name string, data []byte) {
		file := filepath.Join(ts.MkAbs(args[0]), name)
		ts.Check(errors.Join(os.MkdirAll(filepath.Dir(file), 0o777), os.WriteFile(file, data, 0o666)))
	}
	var export func(repo *testregistry.Repo, d testregistry.Descriptor)
	export = func(repo *testregistry.Repo, d testregistry.Descriptor) {
		write(blobPath(d), repo.Content(d.Digest.String()))
		doc := scriptDocument(ts, repo, d.Digest.String(), nil)
		for _, child := range doc.Manifests {
			export(repo, child)
		}
		for _, blob := range append(doc.Layers, doc.Config) {
			if blob.Digest != "" {
				write(blobPath(blob), repo.Content(blob.Digest.String()))
			}
		}
	}
	var entries []testregistry.Descriptor
	for _, arg := range args[1:] {
		name, source, named := strings.Cut(arg, "=")
		if !named {
			source = arg
		}
		repo, ref := scriptRef(ts, source)
		entry := scriptDocument(ts, repo, ref, nil).Descriptor
		export(repo, entry)
		if named {
			entry.Annotations = map[string]string{ocispec.AnnotationRefName: name[strings.LastIndex(name, ":")+1:]}
		}
		if named && strings.Contains(name, "/") {
			entry.Annotations["io.containerd.image.name"] = name
		}
		entries = append(entries, entry)
	}
	write(ocispec.ImageLayoutFile, []byte(`{"imageLayoutVersion": "1.0.0"}`))
	write(ocispec.ImageIndexFile, mustJSON(ts, map[string]any{"schemaVersion": 2, "manifests": entries}))
}

func scriptArchive(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	zipped := flags.Bool("gzip", false, "")
	args = scriptArgs(ts, neg, &flags, args, 2)
	var plain, packed bytes.Buffer
	archive := tar.NewWriter(&plain)
	ts.Check(errors.Join(archive.AddFS(os.DirFS(ts.MkAbs(args[1]))), archive.Close()))
	data := plain.Bytes()
	if *zipped {
		zipper := gzip.NewWriter(&packed)
		_, err := zipper.Write(data)
		ts.Check(errors.Join(err, zipper.Close()))
		data = packed.Bytes()
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

func scriptSave(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 2)
	type saved struct {
		Config           string
		RepoTags, Layers []string
	}
	var list []saved
	var files []testregistry.File
	for _, arg := range args[1:] {
		name, source, _ := strings.Cut(arg, "=")
		repo, ref := scriptRef(ts, source)
		doc := scriptDocument(ts, repo, ref, nil)
		image := saved{Config: doc.Config.Digest.Encoded() + ".json", RepoTags: []string{name}}
		files = append(files, testregistry.File{Path: image.Config, Data: repo.Content(doc.Config.Digest.String())})
		for _, layer := range doc.Layers {
			unzipped, err := gzip.NewReader(bytes.NewReader(repo.Content(layer.Digest.String())))
			ts.Check(err)
			data, err := io.ReadAll(unzipped)
			ts.Check(err)
			file := testregistry.File{Path: layer.Digest.Encoded() + "/layer.tar", Data: data}
			image.Layers, files = append(image.Layers, file.Path), append(files, file)
		}
		list = append(list, image)
	}
	files = append(files, testregistry.File{Path: "manifest.json", Data: mustJSON(ts, list)})
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), testregistry.Tar(files), 0o666))
}

func scriptDamage(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 2)
	data := []byte(ts.ReadFile(args[0]))
	if args[1] == "cut" {
		data = data[:len(data)/2]
	} else {
		data[len(data)/2] ^= 1
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), data, 0o666))
}

func scriptBlob(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 4)
	repo, ref := scriptRef(ts, args[1])
	doc := scriptDocument(ts, repo, ref, args[2:3])
	parts := map[string]testregistry.Descriptor{"manifest": doc.Descriptor, "config": doc.Config, "layer": doc.Layers[0]}
	ts.Setenv(args[0], blobPath(parts[args[3]]))
}

func scriptCosignTag(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 2)
	repo, ref := scriptRef(ts, args[1])
	ts.Setenv(args[0], "sha256-"+scriptDocument(ts, repo, ref, nil).Descriptor.Digest.Encoded()+".sig")
}
