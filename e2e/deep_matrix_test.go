//go:build e2e

package e2e

import (
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

// serverPackages are two servers, a Python extension, and what entry scripts use.
var serverPackages = strings.Fields(`bash dash coreutils libc-bin grep sed findutils mawk util-linux gosu tini redis-server nginx
	supervisor s6 execline runit python3-markupsafe`)

// packageFile returns the one file of a package that matches a pattern.
func packageFile(t *testing.T, arch, pkg, pattern string) testregistry.File {
	t.Helper()
	dir := t.TempDir()
	onHost(t, "", "dpkg-deb", "--extract", debianPackages(t, arch, serverPackages)[pkg], dir)
	names, _ := filepath.Glob(filepath.Join(dir, pattern))
	if len(names) != 1 {
		t.Fatalf("%s has %d files like %s", pkg, len(names), pattern)
	}
	data, err := os.ReadFile(names[0])
	if err != nil {
		t.Fatal(err)
	}
	return testregistry.File{Path: strings.TrimPrefix(names[0], dir+"/"), Data: data}
}

func whiteout(name string) testregistry.File {
	return testregistry.File{Path: path.Join(path.Dir(name), ".wh."+path.Base(name))}
}

// breakage is a layer that breaks an image, and the finding that it must give.
type breakage struct {
	name  string
	files []testregistry.File
	check report.Check
	names string
}

func breakages(t *testing.T, arch, other string) []breakage {
	const server, module = "usr/bin/redis-server", "usr/lib/python3/dist-packages/markupsafe/*.so"
	foreign := packageFile(t, other, "redis-tools", "usr/bin/redis-check-rdb") // which the server is a link to
	foreign.Path = server
	library := packageFile(t, arch, "libjemalloc2", "usr/lib/*/libjemalloc.so.2")
	modules := []testregistry.File{whiteout(packageFile(t, arch, "python3-markupsafe", module).Path), packageFile(t, other, "python3-markupsafe", module)}
	return []breakage{
		{"program-foreign", []testregistry.File{foreign}, report.BinaryMismatch, "redis-server"},
		{"program-removed", []testregistry.File{whiteout(server)}, report.CannotStart, "redis-server"},
		{"library-removed", []testregistry.File{whiteout(library.Path)}, report.CannotStart, "libjemalloc.so.2"},
		{"module-foreign", modules, report.BinaryMismatch, "_speedups"},
	}
}

// server publishes all of a userland under some more layers, and returns its name.
func (u userland) server(tag string, config testregistry.Config, more ...[]testregistry.File) string {
	var layers []testregistry.Layer
	for _, pkg := range slices.Sorted(maps.Keys(u.layers)) {
		layers = append(layers, u.layers[pkg])
	}
	for _, files := range more {
		layers = append(layers, testregistry.Layer{Files: files})
	}
	u.repo.Image(testregistry.Image{Tag: tag, Platform: u.platform, Layers: layers, Config: config})
	return u.repo.Ref(tag)
}

// entryScripts returns the files of each style, with the accounts that they use.
func entryScripts(t *testing.T) map[string][]testregistry.File {
	archive, err := txtar.ParseFile("testdata/entry_scripts.txtar")
	if err != nil {
		t.Fatal(err)
	}
	styles := map[string][]testregistry.File{}
	for _, f := range archive.Files {
		style, name, _ := strings.Cut(f.Name, "/")
		if styles[style] == nil {
			styles[style] = []testregistry.File{
				{Path: "etc/passwd", Data: []byte("root:x:0:0::/root:/bin/sh\ncache:x:999:999::/data:/bin/sh\n")},
				{Path: "etc/group", Data: []byte("root:x:0:\ncache:x:999:\n")},
			}
		}
		styles[style] = append(styles[style], testregistry.File{Path: name, Data: f.Data})
	}
	return styles
}

// The table that this test makes must stand in docs/deep.md.
func TestDeepBehindEntryScripts(t *testing.T) {
	s := newSandbox(t)
	repo, styles := s.registry().Repo("acme/cache"), entryScripts(t)
	config := testregistry.Config{Entrypoint: []string{"/start"}, Cmd: []string{"redis-server"}}
	passed := map[[2]string]int{} // by style and column
	for arch, other := range map[string]string{"amd64": "arm64", "arm64": "amd64"} {
		land, broken := newUserland(t, repo, arch, serverPackages), breakages(t, arch, other)
		var sound, twins []string
		for style, files := range styles {
			sound = append(sound, land.server(arch+"-"+style, config, files))
			for _, b := range broken {
				twins = append(twins, land.server(arch+"-"+style+"-"+b.name, config, files, b.files))
			}
		}
		verify := []string{"verify", "--deep", "--platforms", arch}
		got := s.report(0, append(verify, sound...)...)
		if len(got.Findings) > 0 || got.Starts != (report.Starts{Followed: len(styles)}) {
			t.Fatalf("the sound images give %+v, and skip %+v", got.Findings, got.Skipped)
		}
		findings := s.report(1, append(verify, twins...)...).Findings
		for style := range styles {
			passed[[2]string{style, "sound"}]++
			for _, b := range broken {
				own := slices.DeleteFunc(slices.Clone(findings), func(f report.Finding) bool { return f.Image != repo.Ref(arch+"-"+style+"-"+b.name) })
				if len(own) == 1 && own[0].Severity == report.Error && own[0].Check == b.check && strings.Contains(own[0].Message, b.names) {
					passed[[2]string{style, b.name}]++
				} else {
					t.Errorf("%s, %s, %s: got %+v", arch, style, b.name, own)
				}
			}
		}
	}

	table := ""
	for _, style := range slices.Sorted(maps.Keys(styles)) {
		table += "| " + style + " |"
		for _, column := range []string{"sound", "program-foreign", "program-removed", "library-removed", "module-foreign"} {
			table += fmt.Sprintf(" %d |", passed[[2]string{style, column}])
		}
		table += "\n"
	}
	if docs, err := os.ReadFile("../docs/deep.md"); err != nil || !strings.Contains(string(docs), table) {
		t.Errorf("docs/deep.md lacks these rows (%v):\n%s", err, table)
	}
}
