package main

import (
	"flag"
	"os"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// scriptFixture holds the flags of the commands that publish.
type scriptFixture struct {
	flag.FlagSet
	ts                    *testscript.TestScript
	image                 testregistry.Image
	attest                bool
	as, binary, layerType string
}

// parseFixture returns the flags, the repository and tag of the first argument,
// and the others, of which there must be at least least.
func parseFixture(ts *testscript.TestScript, neg bool, args []string, least int) (*scriptFixture, *testregistry.Repo, string, []string) {
	f := &scriptFixture{ts: ts}
	config := &f.image.Config
	each := func(name string, use func(value string)) {
		f.Func(name, "", func(value string) error { use(value); return nil })
	}
	f.StringVar(&f.as, "as", "", "")
	f.StringVar(&f.binary, "binary", "", "")
	f.StringVar(&f.layerType, "layer-type", "", "")
	f.StringVar(&f.image.Build, "build", "", "")
	f.BoolVar(&f.image.Docker, "docker", false, "")
	f.BoolVar(&f.attest, "attest", false, "")
	each("env", func(value string) { config.Env = append(config.Env, value) })
	each("entrypoint", func(value string) { config.Entrypoint = strings.Fields(value) })
	each("cmd", func(value string) { config.Cmd = strings.Fields(value) })
	config.Labels = map[string]string{}
	each("label", func(label string) {
		key, value, _ := strings.Cut(label, "=")
		config.Labels[key] = value
	})
	each("layer", func(dir string) {
		f.image.Layers = append(f.image.Layers, testregistry.Layer{Files: testregistry.FilesIn(os.DirFS(ts.MkAbs(dir)))})
	})
	args = scriptArgs(ts, neg, &f.FlagSet, args, least+1)
	repo, tag := scriptRef(ts, args[0])
	return f, repo, tag, args[1:]
}

// describe returns the image that the flags ask for, untagged.
func (f *scriptFixture) describe(platform, tag string) testregistry.Image {
	image := f.image
	image.Platform, image.Build, image.Layers = platform, tag+image.Build, slices.Clone(image.Layers)
	if f.binary != "" || f.layerType != "" && image.Layers == nil {
		arch := f.binary
		if arch == "" {
			arch = strings.Split(platform, "/")[1]
		}
		image.Layers = append(image.Layers, testregistry.Layer{Files: []testregistry.File{{Path: "app", Data: testregistry.ELF(arch)}}})
	}
	for i := range image.Layers {
		image.Layers[i].MediaType = f.layerType
	}
	return image
}

func (f *scriptFixture) index(repo *testregistry.Repo, tag string, entries []testregistry.Descriptor) {
	if f.attest {
		for _, entry := range entries {
			entries = append(entries, repo.Attestation(entry))
		}
	}
	f.published(repo.Index(testregistry.Index{Tag: tag, Entries: entries, Docker: f.image.Docker}))
}

func (f *scriptFixture) published(d testregistry.Descriptor) {
	if f.as != "" {
		f.ts.Setenv(f.as, d.Digest.String())
	}
}

func scriptPublish(ts *testscript.TestScript, neg bool, args []string) {
	f, repo, tag, platforms := parseFixture(ts, neg, args, 0)
	if len(platforms) == 0 {
		platforms = []string{"linux/amd64", "linux/arm64"}
	}
	var entries []testregistry.Descriptor
	for _, platform := range platforms {
		entries = append(entries, repo.Image(f.describe(platform, tag)))
	}
	f.index(repo, tag, entries)
}

func scriptImage(ts *testscript.TestScript, neg bool, args []string) {
	f, repo, tag, args := parseFixture(ts, neg, args, 1)
	image := f.describe(args[0], tag)
	image.Tag = tag
	f.published(repo.Image(image))
}

func scriptIndex(ts *testscript.TestScript, neg bool, args []string) {
	f, repo, tag, args := parseFixture(ts, neg, args, 0)
	var entries []testregistry.Descriptor
	for _, arg := range args {
		ref, platform, override := strings.Cut(arg, "=")
		doc := scriptDocument(ts, repo, ref, nil)
		if own := repo.Platforms(ref); !override && doc.Manifests == nil && len(own) == 1 {
			platform = own[0]
		}
		entries = append(entries, testregistry.WithPlatform(doc.Descriptor, platform))
	}
	f.index(repo, tag, entries)
}

func scriptManifest(ts *testscript.TestScript, neg bool, args []string) {
	f, repo, tag, args := parseFixture(ts, neg, args, 2)
	f.published(repo.RawManifest(tag, args[0], []byte(ts.ReadFile(args[1]))))
}

func scriptReferrer(ts *testscript.TestScript, neg bool, args []string) {
	f, repo, ref, args := parseFixture(ts, neg, args, 0)
	subject := scriptDocument(ts, repo, ref, nil).Descriptor
	f.published(repo.Referrer(subject, append(args, "application/spdx+json")[0], []byte(`{"about": "`+subject.Digest+`"}`)))
}

func scriptChart(ts *testscript.TestScript, neg bool, args []string) {
	f, repo, version, args := parseFixture(ts, neg, args, 1)
	f.published(repo.Chart(version, testregistry.FilesIn(os.DirFS(ts.MkAbs(args[0])))))
}

func scriptTag(ts *testscript.TestScript, neg bool, args []string) {
	_, repo, ref, args := parseFixture(ts, neg, args, 1)
	repo.Tag(args[0], scriptDocument(ts, repo, ref, nil).Descriptor)
}

func scriptPrivate(ts *testscript.TestScript, neg bool, args []string) {
	for _, arg := range scriptArgs(ts, neg, nil, args, 1) {
		repo, _ := scriptRef(ts, arg)
		repo.Private()
	}
}

func scriptGC(ts *testscript.TestScript, neg bool, args []string) {
	_, repo, ref, args := parseFixture(ts, neg, args, 1)
	doc := scriptDocument(ts, repo, ref, args[:len(args)-1])
	switch what := args[len(args)-1]; {
	case what == "tag":
		repo.Untag(ref)
	case what == "manifest":
		repo.Delete(doc.Descriptor)
	case what == "config" && doc.Config.Digest != "":
		repo.Delete(doc.Config)
	case what == "layer" && len(doc.Layers) > 0:
		repo.Delete(doc.Layers[0])
	default:
		ts.Fatalf("%s has no %s", repo.Ref(ref), what)
	}
}

func scriptDigest(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 2)
	repo, ref := scriptRef(ts, args[1])
	ts.Setenv(args[0], scriptDocument(ts, repo, ref, args[2:]).Descriptor.Digest.String())
}

func scriptHolds(ts *testscript.TestScript, neg bool, args []string) {
	_, repo, ref, want := parseFixture(ts, false, args, 0)
	exists, got := repo.Content(ref) != nil, []string(nil)
	if len(want) > 0 {
		got = repo.Platforms(ref)
	}
	if ok := exists && slices.Equal(got, slices.Sorted(slices.Values(want))); ok == neg {
		ts.Fatalf("%s: exists %t, platforms %v; the tags are %v", repo.Ref(ref), exists, got, repo.Tags())
	}
}

// scriptDocument reads the manifest at ref or, given a platform, that entry of it.
func scriptDocument(ts *testscript.TestScript, repo *testregistry.Repo, ref string, platform []string) *testregistry.Document {
	doc := repo.Read(ref)
	if doc == nil {
		ts.Fatalf("%s does not exist", repo.Ref(ref))
	} else if len(platform) > 0 {
		i := slices.IndexFunc(doc.Manifests, func(d testregistry.Descriptor) bool { return testregistry.PlatformOf(d) == platform[0] })
		if i < 0 {
			ts.Fatalf("%s has no entry for %s", repo.Ref(ref), platform[0])
		}
		return scriptDocument(ts, repo, doc.Manifests[i].Digest.String(), nil)
	}
	return doc
}
