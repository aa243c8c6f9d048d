package edit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/archcheck/archcheck/internal/oci"
)

func platformOf(text string) *ocispec.Platform {
	if text == "" {
		return nil
	}
	text, version, _ := strings.Cut(text, ":")
	parts := append(strings.Split(text, "/"), "")
	return &ocispec.Platform{OS: parts[0], Architecture: parts[1], Variant: parts[2], OSVersion: version}
}

// entry is the image of some build whose config states actual, listed as listed.
func entry(build, listed, actual string) oci.Entry {
	return oci.Entry{
		Descriptor: ocispec.Descriptor{MediaType: ocispec.MediaTypeImageManifest, Digest: digest.FromString(build + actual), Size: 1, Platform: platformOf(listed)},
		Config:     &oci.Config{Platform: *cmp.Or(platformOf(actual), &ocispec.Platform{})},
	}
}

func sound(build, platform string) oci.Entry { return entry(build, platform, platform) }

func attestation(of oci.Entry) oci.Entry {
	e := entry("attestation"+of.Digest.String(), "unknown/unknown", "")
	e.Kind, e.Subject = oci.KindAttestation, of.Digest
	return e
}

func changed(e oci.Entry, change func(*oci.Entry)) oci.Entry {
	change(&e)
	return e
}

func lone(e oci.Entry) *oci.Image {
	e.Platform = nil
	return &oci.Image{Root: &oci.Manifest{MediaType: e.MediaType, Digest: e.Digest}, Entries: []oci.Entry{e}}
}

// listing returns an index of entries as it would be read from a registry.
func listing(t *testing.T, mediaType string, annotations map[string]string, entries ...oci.Entry) *oci.Image {
	t.Helper()
	doc := ocispec.Index{MediaType: mediaType, Annotations: annotations}
	for _, e := range entries {
		doc.Manifests = append(doc.Manifests, e.Descriptor)
	}
	return parse(t, encode(doc), entries)
}

func reread(t *testing.T, im *oci.Image) *oci.Image {
	t.Helper()
	if im.Lone() {
		return im
	}
	return parse(t, im.Root.Raw, im.Entries)
}

// parse reads an index, with the configs and kinds of entries.
func parse(t *testing.T, raw []byte, entries []oci.Entry) *oci.Image {
	t.Helper()
	root, err := oci.ParseManifest(digest.FromBytes(raw), raw)
	var doc struct{ Manifests []oci.Fields }
	if err := cmp.Or(err, json.Unmarshal(raw, &doc)); err != nil {
		t.Fatal(err)
	}
	im := &oci.Image{Root: root}
	for i, e := range entries {
		e.Descriptor, e.Fields = root.Manifests[i], doc.Manifests[i]
		im.Entries = append(im.Entries, e)
	}
	return im
}

func index(t *testing.T, entries ...oci.Entry) *oci.Image {
	t.Helper()
	return listing(t, ocispec.MediaTypeImageIndex, nil, entries...)
}

func mustMerge(t *testing.T, base *oci.Image, sources ...*oci.Image) Merged {
	t.Helper()
	merged, err := Merge(base, sources...)
	if err != nil {
		t.Fatal(err)
	}
	return merged
}

func slots(entries []oci.Entry) string {
	var list []string
	for _, e := range entries {
		list = append(list, strings.TrimPrefix(cmp.Or(Slot(e), "unknown/unknown"), "linux/"))
	}
	return strings.Join(list, ",")
}

func TestMerge(t *testing.T) {
	amd, arm := sound("1", "linux/amd64"), sound("1", "linux/arm64")
	rebuilt := sound("2", "linux/arm64")
	lost := changed(arm, func(e *oci.Entry) { e.Err, e.Config = fs.ErrNotExist, nil })
	twin := changed(sound("zstd", "linux/arm64"), func(e *oci.Entry) { e.Annotations = map[string]string{"io.github.containers.compression.zstd": "true"} })
	v6, v7 := entry("6", "linux/arm/v6", "linux/arm"), entry("7", "linux/arm/v7", "linux/arm")
	tests := []struct {
		name                    string
		base, source            *oci.Image
		want, replaced, dropped string
		unchanged               bool
	}{
		{name: "onto a lone manifest", base: lone(arm), source: lone(amd), want: "amd64,arm64"},
		{name: "a lone manifest onto itself", base: lone(arm), source: lone(arm), want: "arm64", unchanged: true},
		{name: "an unsorted index is left alone", base: index(t, arm, amd), source: lone(amd), want: "arm64,amd64", unchanged: true},
		{name: "arm64/v8 is arm64", base: index(t, amd, sound("1", "linux/arm64/v8")), source: lone(rebuilt), want: "amd64,arm64", replaced: "arm64"},
		{name: "an attestation goes with its image", base: index(t, amd, arm, attestation(amd), attestation(arm)), source: lone(rebuilt), want: "amd64,arm64,unknown/unknown", replaced: "arm64"},
		{name: "a source's stray attestation stays behind", base: index(t, amd), source: index(t, arm, attestation(rebuilt)), want: "amd64,arm64"},
		{name: "the config decides", base: index(t, amd), source: index(t, entry("1", "linux/s390x", "linux/arm64")), want: "amd64,arm64"},
		{name: "an index knows the variant", source: index(t, v7, v6), want: "arm/v6,arm/v7"},
		{name: "a child's own tag is not another variant", base: index(t, v6, v7), source: lone(v6), want: "arm/v6,arm/v7", unchanged: true},
		{name: "a mislabelled entry is corrected", base: index(t, amd, entry("1", "linux/arm64/v7", "linux/arm64")), source: lone(arm), want: "amd64,arm64"},
		{name: "one of two duplicates is chosen", base: index(t, arm, rebuilt), source: lone(rebuilt), want: "arm64", replaced: "arm64"},
		{name: "Windows builds coexist", base: index(t, sound("1", "windows/amd64:10.0.2")), source: lone(sound("1", "windows/amd64:10.0.1")), want: "windows/amd64 10.0.1,windows/amd64 10.0.2"},
		{name: "a lost child is replaced", base: index(t, amd, lost), source: lone(rebuilt), want: "amd64,arm64", replaced: "arm64"},
		{name: "a lost child comes back", base: index(t, amd, lost), source: lone(arm), want: "amd64,arm64", unchanged: true},
		{name: "a lost child cannot be listed", base: index(t, lost, attestation(arm)), source: lone(amd), want: "amd64", dropped: "arm64"},
		{name: "a zstd twin stays", base: index(t, arm, twin), source: lone(arm), want: "arm64,arm64", unchanged: true},
		{name: "a zstd twin goes with its image", base: index(t, arm, twin), source: lone(rebuilt), want: "arm64", replaced: "arm64,arm64"},
	}
	for _, test := range tests {
		t.Run(test.name, func(t *testing.T) {
			m := mustMerge(t, test.base, test.source)
			got := []string{slots(reread(t, m.Image).Entries), slots(m.Replaced), slots(m.Dropped)}
			if want := []string{test.want, test.replaced, test.dropped}; !slices.Equal(got, want) {
				t.Errorf("entries, replaced and dropped are %q, want %q", got, want)
			}
			if same := test.base != nil && m.Image.Root.Digest == test.base.Root.Digest; same != test.unchanged {
				t.Errorf("unchanged is %v", same)
			}
		})
	}
	if _, err := Merge(nil, lone(arm), lone(rebuilt)); err == nil {
		t.Error("two images for one platform were merged")
	}
}

func TestMergeKeepsTheFamily(t *testing.T) {
	docker := func(platform string) oci.Entry {
		return changed(sound("1", platform), func(e *oci.Entry) { e.MediaType = oci.DockerManifest })
	}
	amd, arm := docker("linux/amd64"), docker("linux/arm64")
	for name, test := range map[string]struct {
		base, source *oci.Image
		want         string
	}{
		"new":              {nil, lone(arm), oci.DockerList},
		"lone":             {lone(amd), lone(arm), oci.DockerList},
		"list":             {listing(t, oci.DockerList, nil, amd), lone(arm), oci.DockerList},
		"OCI index":        {index(t, amd), lone(arm), ocispec.MediaTypeImageIndex},
		"OCI child joins":  {listing(t, oci.DockerList, nil, amd), lone(sound("1", "linux/arm64")), ocispec.MediaTypeImageIndex},
		"with annotations": {nil, listing(t, ocispec.MediaTypeImageIndex, map[string]string{"a": "b"}, arm), ocispec.MediaTypeImageIndex},
	} {
		if got := mustMerge(t, test.base, test.source).Image.Root.MediaType; got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestMergeKeepsWhatItDoesNotKnow(t *testing.T) {
	amd := sound("1", "linux/amd64")
	raw := fmt.Sprintf(`{"schemaVersion":2,"x-top":{"n":12345678901234567890},"annotations":{"own":"base"},"manifests":[
		{"mediaType":%q,"digest":%q,"size":1,"x-entry":true,"platform":{"os":"linux","architecture":"amd64","features":["sse4"]}}]}`, amd.MediaType, amd.Digest)
	base := parse(t, []byte(raw), []oci.Entry{amd})
	source := func(platform, created string) *oci.Image {
		return listing(t, ocispec.MediaTypeImageIndex, map[string]string{"own": "source", "shared": "yes", "created": created}, sound("1", platform))
	}
	got := mustMerge(t, base, source("linux/arm64", "monday"), source("linux/s390x", "friday")).Image.Root.Raw
	for _, want := range []string{`"x-top":{"n":12345678901234567890}`, `"x-entry":true`, `"features":["sse4"]`, `"annotations":{"own":"base","shared":"yes"}`} {
		if !json.Valid(got) || !strings.Contains(string(got), want) {
			t.Errorf("%s is not in %s", want, got)
		}
	}
}

// TestMergeProperties merges random images: the result must not depend on the
// order of the sources, a second merge must change nothing, and no platform or
// attestation of an image that stays may be lost.
func TestMergeProperties(t *testing.T) {
	platforms := []string{"linux/amd64", "linux/amd64/v3", "linux/arm64", "linux/arm/v6", "linux/arm/v7", "windows/amd64:10.0.1", "windows/amd64:10.0.2"}
	for seed := range uint64(1000) {
		random := rand.New(rand.NewPCG(seed, 0))
		image := func(build func() string) *oci.Image {
			var entries []oci.Entry
			for _, i := range random.Perm(len(platforms))[:1+random.IntN(3)] {
				e := sound(build(), platforms[i])
				if entries = append(entries, e); random.IntN(3) == 0 {
					entries = append(entries, attestation(e))
				}
			}
			if random.IntN(3) == 0 {
				return lone(entries[0])
			}
			return listing(t, ocispec.MediaTypeImageIndex, map[string]string{fmt.Sprint(random.IntN(3)): fmt.Sprint(random.IntN(2))}, entries...)
		}
		var base *oci.Image
		if random.IntN(4) > 0 {
			base = image(func() string { return []string{"old", "new"}[random.IntN(2)] })
		}
		sources := make([]*oci.Image, 1+random.IntN(4))
		for i := range sources {
			sources[i] = image(func() string { return "new" })
		}
		first := mustMerge(t, base, sources...)
		result := reread(t, first.Image)

		random.Shuffle(len(sources), func(i, j int) { sources[i], sources[j] = sources[j], sources[i] })
		if other := mustMerge(t, base, sources...).Image; other.Root.Digest != result.Root.Digest {
			t.Fatalf("seed %d: the order matters:\n%s\n%s", seed, result.Root.Raw, other.Root.Raw)
		}
		if again := mustMerge(t, result, sources...); again.Image.Root.Digest != result.Root.Digest || len(again.Replaced) > 0 {
			t.Fatalf("seed %d: a second merge changes it:\n%s\n%s", seed, result.Root.Raw, again.Image.Root.Raw)
		}
		inputs := sources
		if base != nil {
			inputs = append(inputs, base)
		}
		for _, input := range inputs {
			for _, e := range input.Entries {
				n := len(Rivals(result.Entries, e))
				switch {
				case IsData(e) && lists(result.Entries, e.Digest) != lists(result.Entries, e.Subject):
					t.Fatalf("seed %d: an attestation and its image were parted: %s", seed, result.Root.Raw)
				case !IsData(e) && n != 1:
					t.Fatalf("seed %d: %d entries for %s: %s", seed, n, Slot(e), result.Root.Raw)
				case !IsData(e) && !lists(result.Entries, e.Digest) && (input != base || !lists(first.Replaced, e.Digest)):
					t.Fatalf("seed %d: %s went without a word", seed, Slot(e))
				}
			}
		}
	}
}
