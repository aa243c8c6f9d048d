package layer

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"path"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/archcheck/archcheck/internal/oci"
	elftest "github.com/archcheck/archcheck/internal/testing/elf"
)

// archive makes a tar of entries written "dir/", "link->target",
// "link=>target" for a hard link, "name:arch" for a program or "name=text".
func archive(entries ...string) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, e := range entries {
		h, data := &tar.Header{Name: e, Mode: 0o755}, []byte(nil)
		if name, target, ok := strings.Cut(e, "->"); ok {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeSymlink
		} else if name, target, ok := strings.Cut(e, "=>"); ok {
			h.Name, h.Linkname, h.Typeflag = name, target, tar.TypeLink
		} else if name, text, ok := strings.Cut(e, "="); ok {
			h.Name, data = name, []byte(text)
		} else if name, arch, ok := strings.Cut(e, ":"); ok {
			h.Name, data = name, elftest.File{Arch: arch}.Bytes()
		}
		h.Size = int64(len(data))
		_ = w.WriteHeader(h)
		_, _ = w.Write(data)
	}
	_ = w.Close()
	return out.Bytes()
}

func summarise(t testing.TB, data []byte) *Summary {
	t.Helper()
	s, err := Read(context.Background(), bytes.NewReader(data))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// stack merges layers that are parted by "|", with entries parted by spaces.
func stack(t testing.TB, layers string) *FS {
	t.Helper()
	var summaries []*Summary
	for entries := range strings.SplitSeq(layers, "|") {
		summaries = append(summaries, summarise(t, archive(strings.Fields(entries)...)))
	}
	return Merge(summaries)
}

func describe(n Node) string {
	switch {
	case n.Outcome != Found:
		return map[Outcome]string{Absent: "absent", Loop: "loop", Hidden: "hidden"}[n.Outcome]
	case n.Kind == Folder:
		return "folder"
	case n.Content().Program != nil:
		return n.Content().Program.Arch
	}
	return "file"
}

func TestMerge(t *testing.T) {
	for _, c := range []struct{ layers, path, want string }{
		{"app:amd64 | app:arm64", "/app", "arm64"},
		{"app:amd64 app:arm64", "/app", "arm64"},
		{"./a//b/../app:arm64", "/a/app", "arm64"},
		{"../../app:arm64", "/app", "arm64"},
		{"app:arm64 | .wh.app", "/app", "absent"},
		{"app:arm64 | .wh.app", "/.wh.app", "absent"},
		{"app:amd64 | app:arm64 .wh.app", "/app", "arm64"},
		{"app:amd64 | .wh.app | app:arm64", "/app", "arm64"},
		{"a/b/app:arm64 | .wh.a | a/b/", "/a/b/app", "absent"},
		{"a/old:arm64 | .wh.a a/new:arm64", "/a/old", "absent"},
		{"a/b/old:arm64 | a/b/new:arm64 a/.wh..wh..opq", "/a/b/old", "absent"},
		{"a/b/old:arm64 | a/b/new:arm64 a/.wh..wh..opq", "/a/b/new", "arm64"},
		{"ab/app:arm64 | a/.wh..wh..opq", "/ab/app", "arm64"},
		{"app:arm64 | .wh..wh..opq", "/app", "absent"},
		{"a/app:arm64 | a/", "/a/app", "arm64"},
		{"a/app:arm64 | a | a/", "/a/app", "absent"},
		{"app:arm64", "/app/", "absent"},
		{"real:arm64 app=>real | .wh.real", "/app", "arm64"},
		{"real:arm64 app=>./real real:amd64", "/app", "arm64"},
		{"real:arm64 | app=>real | real:amd64", "/app", "arm64"},
		{"app=>nothing", "/app", "absent"},
		{"bin->usr/bin usr/bin/sh->dash usr/bin/dash:arm64", "/bin/sh", "arm64"},
		{"a/link->/b/c b/c/ b/app:arm64", "/a/link/../app", "arm64"},
		{"link->../../../app app:arm64", "/link", "arm64"},
		{"a->b b->a", "/a", "loop"},
		{"usr/bin/ bin->usr/bin bin/app:arm64", "/usr/bin/app", "arm64"},
		{"usr/bin/sh:arm64 bin->usr/bin | bin/ bin/app:arm64", "/bin/sh", "absent"},
		{"usr/bin/sh:arm64 bin->usr/bin | bin/app:arm64", "/bin/sh", "arm64"},
		{"usr/bin/sh:arm64 bin->usr/bin | bin/app:arm64", "/usr/bin/app", "arm64"},
		{"usr/bin/sh:amd64 bin->usr/bin | bin/sh:arm64", "/bin/sh", "arm64"},
		{"Files/App/Run.EXE:amd64", "/Files/app/run.exe", "amd64"},
		{"App:amd64", "/app", "absent"},
	} {
		if got := describe(stack(t, c.layers).Lookup(c.path)); got != c.want {
			t.Errorf("%s in %q is %s, want %s", c.path, c.layers, got, c.want)
		}
	}
}

func TestMount(t *testing.T) {
	fs := stack(t, "run/ var/run->/run link->/data/x data/x:amd64 database:arm64").Mount("/var/run/tools/", "/data", "/new/deep/file")
	for name, want := range map[string]string{
		"/run/tools/x": "hidden", "/link": "hidden", "/database": "arm64", "/new/deep/file": "hidden", "/new/deep/other": "absent",
	} {
		if got := describe(fs.Lookup(name)); got != want {
			t.Errorf("%s is %s, want %s", name, got, want)
		}
	}
}

// Random stacks are compared with a plain model that unpacks each layer.
func TestMergeAgainstModel(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	names := []string{"a", "b", "a/a", "a/b", "b/a", "a/a/a", "a/a/b", "a/b/a"}
	for range 200 {
		model, layers := map[string]string{}, []string{}
		remove := func(prefix string) {
			maps.DeleteFunc(model, func(name, _ string) bool { return strings.HasPrefix(name+"/", prefix) })
		}
		for range 2 + random.IntN(5) {
			name := names[random.IntN(len(names))]
			dir, base := path.Split(name)
			entry, kind := name+"/", "folder"
			switch random.IntN(4) {
			case 0:
				entry, kind = dir+whiteout+base, ""
				remove(name + "/")
			case 1:
				entry = name + "/" + opaque
				remove(name + "/")
			case 2:
				entry, kind = name, "file"
				remove(name + "/")
			}
			for model[name] = kind; name != "."; name = path.Dir(name) {
				model[path.Dir(name)] = "folder"
			}
			layers = append(layers, entry)
		}
		fs := stack(t, strings.Join(layers, "|"))
		for _, name := range names {
			if got, want := describe(fs.Lookup(name)), cmp.Or(model[name], "absent"); got != want {
				t.Fatalf("%s in %q is %s, want %s", name, layers, got, want)
			}
		}
	}
}

func gzipped(data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = w.Write(data)
	_ = w.Close()
	return out.Bytes()
}

func zstded(data []byte) []byte {
	w, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
	return w.EncodeAll(data, nil)
}

func TestCompression(t *testing.T) {
	plain := archive("a", "app:arm64")
	skippable := []byte("\x50\x2a\x4d\x18\x02\x00\x00\x00hi")
	for name, data := range map[string][]byte{
		"plain": plain, "unterminated": plain[:len(plain)-1024], "gzip": gzipped(plain), "zstd": zstded(plain),
		"gzip members": append(gzipped(plain[:700]), gzipped(plain[700:])...),
		"zstd frames":  slices.Concat(skippable, zstded(plain[:700]), zstded(plain[700:]), skippable),
	} {
		if got := describe(Merge([]*Summary{summarise(t, data)}).Lookup("/app")); got != "arm64" {
			t.Errorf("%s: /app is %s", name, got)
		}
	}
}

func TestLargeWindowIsFreed(t *testing.T) {
	const window = 64 << 20
	// A frame with that window, and one block that repeats a byte.
	plain, err := Decompress(strings.NewReader("\x28\xb5\x2f\xfd\x00\x80" + "\x03\x00\x10x"))
	if err != nil {
		t.Fatal(err)
	}
	var open, closed runtime.MemStats
	if _, err := io.Copy(io.Discard, plain); err != nil {
		t.Fatal(err)
	}
	runtime.ReadMemStats(&open)
	_ = plain.Close()
	runtime.ReadMemStats(&closed)
	if closed.HeapAlloc+window/2 > open.HeapAlloc {
		t.Errorf("the heap went from %d to %d bytes", open.HeapAlloc, closed.HeapAlloc)
	}
	runtime.KeepAlive(plain)
}

func TestBadLayers(t *testing.T) {
	plain, wrong := archive("app:arm64"), errors.New("wrong digest")
	for want, src := range map[string]io.Reader{
		"not a tar archive: archive/tar":    strings.NewReader(strings.Repeat("text ", 500)),
		"not a tar archive: unexpected EOF": bytes.NewReader(plain[:700]),
		"corrupt":                           bytes.NewReader(gzipped(plain)[:60]),
		"wrong digest":                      io.MultiReader(bytes.NewReader(plain), iotest.ErrReader(wrong)),
		"window is more than 128 MiB":       strings.NewReader("\x28\xb5\x2f\xfd\x00\xa0\x01\x00\x00"),
	} {
		if _, err := Read(t.Context(), src); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("error %v, want %s", err, want)
		}
	}
}

func TestLimits(t *testing.T) {
	three := archive("a", "b", "c="+strings.Repeat("x", 5000))
	padded := gzipped(append(archive("a"), make([]byte, 1<<20)...))
	for _, c := range []struct {
		data  []byte
		limit limits
		over  bool
	}{
		{three, limits{1 << 14, 3, 1 << 20}, false},
		{three, limits{1 << 12, 3, 1 << 20}, true},
		{three, limits{1 << 14, 2, 1 << 20}, true},
		{padded, limits{1 << 14, 3, 1 << 20}, true},
		{archive(strings.Repeat("a/", 3000)), limits{1 << 14, 3, 1 << 20}, true},
	} {
		if _, err := read(t.Context(), bytes.NewReader(c.data), c.limit); errors.Is(err, oci.ErrLimit) != c.over || !c.over && err != nil {
			t.Errorf("%+v: error %v", c.limit, err)
		}
	}
}

type memoryStore map[string][]byte

func (m memoryStore) Put(key string, data []byte) { m[key] = data }

func (m memoryStore) Get(key string) ([]byte, bool) {
	data, ok := m[key]
	return data, ok
}

func TestStoredSummary(t *testing.T) {
	entries := []string{
		"first:arm64", "app:amd64", "hunter2.txt=hunter2", "etc/ld.so.conf=# hunter2\n/opt/lib\n",
		"run.sh=#!/bin/sh\nKEY=hunter2\nexec /app --key=hunter2\n",
	}
	for i := range blockRecords + 100 {
		entries = append(entries, fmt.Sprintf("usr/share/%d/%d=\x00", i/100, i))
	}
	summary, store := summarise(t, archive(append(entries, "app=>first")...)), memoryStore{}
	summary.Save(store, "sha256:a")
	if !reflect.DeepEqual(Load(store, "sha256:a"), summary) || Load(store, "sha256:b") != nil {
		t.Fatal("what was loaded is not what was saved")
	}
	if got := describe(Merge([]*Summary{summary}).Lookup("/app")); got != "arm64" {
		t.Errorf("/app is %s", got)
	}
	all := bytes.Join(slices.Collect(maps.Values(store)), nil)
	if bytes.Contains(all, []byte("hunter2")) || len(all) > 17*len(entries) {
		t.Errorf("the summary holds a secret, or is large at %d bytes", len(all))
	}
	delete(store, storeKey("sha256:a", 2))
	if Load(store, "sha256:a") != nil {
		t.Error("a summary that lacks a block was loaded")
	}
}

func TestLoaderConfig(t *testing.T) {
	for name, c := range map[string]struct{ text, want string }{
		"ld.so.conf":          {"include ld.so.conf.d/*.conf\r\n/a /b # /c\nhwcap 0 x\n", "include ld.so.conf.d/*.conf|/a|/b"},
		"ld-musl-x86_64.path": {"/lib:/opt/lib\n/x", "/lib|/opt/lib|/x"},
		"ld.so.cache":         {"glibc-ld.so.cache1.1\x02\x00\x00libz.so.1\x00/opt/z/libz.so.1\x00/lib/libc.so.6\x00/lib/libm.so.6\x00", "/opt/z|/lib"},
	} {
		paths := Merge([]*Summary{summarise(t, archive("etc/"+name+"="+c.text))}).Lookup("/etc/" + name).Content().Paths
		if got := strings.Join(paths, "|"); got != c.want {
			t.Errorf("%s gives %s", name, got)
		}
	}
}

func FuzzRead(f *testing.F) {
	plain := archive("bin->usr/bin", "bin/app:arm64", "h=>bin/app", "l->l", "l/x", "a/"+opaque, "s=#!/bin/sh\nexec /h\n", "etc/ld.so.cache=/a/b.so\x00")
	for _, seed := range [][]byte{plain, plain[:2000], gzipped(plain), zstded(plain), nil} {
		f.Add(seed, "/bin/../h")
	}
	f.Fuzz(func(t *testing.T, data []byte, name string) {
		summary, err := read(t.Context(), bytes.NewReader(data), limits{4 << 20, 1000, 1 << 20})
		if err != nil {
			return
		}
		store := memoryStore{}
		summary.Save(store, "x")
		fs, again := Merge([]*Summary{summary, summary}), Merge([]*Summary{Load(store, "x"), Load(store, "x")})
		if a, b := fs.Lookup(name), again.Lookup(name); !reflect.DeepEqual(a, b) || !slices.Equal(fs.List(name), again.List(name)) {
			t.Errorf("%+v is %+v once stored", a, b)
		}
	})
}
