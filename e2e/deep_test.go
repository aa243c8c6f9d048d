//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/inspect"
	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

// userlandPackages, with what they depend on, make a small Debian system.
var userlandPackages = []string{"bash", "dash", "coreutils", "libc-bin", "curl", "jq", "tini", "dumb-init", "busybox", "gzip", "less", "mawk"}

// debianPlatforms are the platforms of Debian's architectures.
var debianPlatforms = map[string]string{"amd64": "linux/amd64", "arm64": "linux/arm64", "armhf": "linux/arm/v7"}

// onHost runs one of the machine's own programs, with its network settings.
func onHost(t *testing.T, dir, program string, args ...string) []byte {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s", program, strings.Join(args, " "), err, stderr.String())
	}
	return out
}

// debianPackages returns the files of some packages and what they depend on, by package. They
// are fetched once, from the machine's own apt sources but with private state,
// so that its dpkg learns of no foreign architecture.
func debianPackages(t *testing.T, arch string, wanted []string) map[string]string {
	t.Helper()
	cache, err := os.UserCacheDir()
	if err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(cache, "archcheck-e2e", strings.Join(wanted, "+"), arch)
	if _, err := os.Stat(dir); err != nil {
		if err := os.MkdirAll(dir+".partial", 0o777); err != nil {
			t.Fatal(err)
		}
		fetchPackages(t, arch, dir+".partial", wanted)
		if err := os.Rename(dir+".partial", dir); err != nil {
			t.Fatal(err)
		}
	}
	names, _ := filepath.Glob(filepath.Join(dir, "*.deb"))
	packages := map[string]string{}
	for _, name := range names {
		pkg, _, _ := strings.Cut(filepath.Base(name), "_")
		packages[pkg] = name
	}
	return packages
}

func fetchPackages(t *testing.T, arch, dir string, wanted []string) {
	t.Helper()
	state := t.TempDir()
	if err := os.MkdirAll(filepath.Join(state, "lists", "partial"), 0o777); err != nil {
		t.Fatal(err)
	}
	apt := func(args ...string) string {
		return string(onHost(t, dir, "apt-get", append([]string{
			"-q", "-o", "Dir::State=" + state, "-o", "Dir::State::status=" + os.DevNull, "-o", "Dir::Cache=" + state,
			"-o", "APT::Architecture=" + arch, "-o", "APT::Architectures=" + arch, "-o", "Acquire::Languages=none",
			"-c", filepath.Join(state, "apt.conf"),
		}, args...)...))
	}
	// The machine's hooks act on its own state.
	hooks := "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
	if err := os.WriteFile(filepath.Join(state, "apt.conf"), []byte(hooks), 0o666); err != nil {
		t.Fatal(err)
	}
	apt("update")
	download := []string{"download"}
	for line := range strings.Lines(apt(append([]string{"install", "--simulate", "--no-install-recommends"}, wanted...)...)) {
		if words := strings.Fields(line); len(words) > 1 && words[0] == "Inst" {
			download = append(download, words[1])
		}
	}
	apt(download...)
}

// userland publishes each package as a layer, in a repository.
type userland struct {
	repo     *testregistry.Repo
	platform string
	layers   map[string]testregistry.Layer
}

func newUserland(t *testing.T, repo *testregistry.Repo, arch string, wanted []string) userland {
	t.Helper()
	u := userland{repo, debianPlatforms[arch], map[string]testregistry.Layer{}}
	for pkg, file := range debianPackages(t, arch, wanted) {
		blob := repo.Blob("application/vnd.oci.image.layer.v1.tar", onHost(t, "", "dpkg-deb", "--fsys-tarfile", file))
		u.layers[pkg] = testregistry.Layer{Blob: &blob}
	}
	return u
}

// image publishes the userland without one package, and with more layers on top.
func (u userland) image(tag, without string, more ...testregistry.Layer) testregistry.Descriptor {
	var layers []testregistry.Layer
	for _, pkg := range slices.Sorted(maps.Keys(u.layers)) {
		if pkg != without {
			layers = append(layers, u.layers[pkg])
		}
	}
	script := testregistry.File{Path: "entrypoint.sh", Data: []byte("#!/usr/bin/env bash\nset -euo pipefail\necho starting\nexec \"$@\"\n")}
	return u.repo.Image(testregistry.Image{
		Tag: tag, Platform: u.platform,
		Layers: slices.Concat(layers, []testregistry.Layer{{Files: []testregistry.File{script, {Path: "usr/bin/awk", Symlink: "mawk"}}}}, more),
		Config: testregistry.Config{
			Entrypoint: []string{"tini", "--", "/entrypoint.sh"}, Cmd: []string{"curl", "--version"},
			Env: []string{"PATH=/usr/sbin:/usr/bin:/sbin:/bin"},
		},
	})
}

func TestDeepOnDebianUserlands(t *testing.T) {
	s := newSandbox(t)
	repo := s.registry().Repo("acme/debian")
	lands, entries := map[string]userland{}, []testregistry.Descriptor{}
	for arch := range debianPlatforms {
		lands[arch] = newUserland(t, repo, arch, userlandPackages)
		entries = append(entries, lands[arch].image("", ""))
	}
	repo.Index(testregistry.Index{Tag: "sound", Entries: entries})
	sound := repo.Ref("sound")

	// Every program of the userland is started by a container of its own.
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: all}\nspec:\n  containers:\n"
	programs := 0
	for _, file := range debianPackages(t, "armhf", userlandPackages) {
		for line := range strings.Lines(string(onHost(t, "", "dpkg-deb", "--contents", file))) {
			name := strings.Fields(line)[5][1:]
			if strings.HasPrefix(line, "-rwx") && strings.HasSuffix(filepath.Dir(name), "/bin") {
				programs++
				pod += fmt.Sprintf("  - {name: c%d, image: %q, command: [dumb-init, %q]}\n", programs, sound, name)
			}
		}
	}
	s.write("pod.yaml", pod)
	if got := s.report(0, "verify", "--deep", "--platforms", "amd64,arm64,arm/v7", sound, "pod.yaml"); len(got.Findings) > 0 || programs < 100 {
		t.Errorf("starting %d programs of sound images gives %+v", programs, got.Findings)
	}

	var view struct {
		Images []struct {
			Entries []struct{ Start inspect.Start }
		}
	}
	if err := json.Unmarshal([]byte(s.run("archcheck", "inspect", "--deep", "-o", "json", sound)), &view); err != nil {
		t.Fatal(err)
	}
	for _, e := range view.Images[0].Entries {
		if e.Start.Unknown != "" || !slices.ContainsFunc(e.Start.Files, func(f inspect.File) bool { return f.Name == "libz.so.1" }) {
			t.Errorf("the start was not followed to curl's libraries: %+v", e.Start)
		}
	}

	fails := func(platform, tag string, check report.Check, words string) {
		t.Helper()
		got := s.report(1, "verify", "--deep", "--platforms", platform, repo.Ref(tag)).Findings
		if len(got) != 1 || got[0].Check != check || !strings.Contains(got[0].Message, words) {
			t.Errorf("%s: got %+v, want %s about %s", tag, got, check, words)
		}
	}
	for arch, other := range map[string]string{"amd64": "arm64", "arm64": "armhf", "armhf": "amd64"} {
		land, platform := lands[arch], debianPlatforms[arch]
		land.image(arch+"-swapped", "", lands[other].layers["curl"])
		fails(platform, arch+"-swapped", report.BinaryMismatch, "/usr/bin/curl")
		land.image(arch+"-no-zlib", "zlib1g")
		fails(platform, arch+"-no-zlib", report.CannotStart, "libz.so.1")
		land.image(arch+"-foreign-zlib", "zlib1g", lands[other].layers["zlib1g"])
		fails(platform, arch+"-foreign-zlib", report.CannotStart, "libz.so.1")
		land.image(arch+"-no-libc", "libc6")
		fails(platform, arch+"-no-libc", report.CannotStart, "ld-linux")
	}
	// Debian's armhf needs ARMv7, whatever the image says.
	v6 := lands["armhf"]
	v6.platform = "linux/arm/v6"
	v6.image("v6", "")
	fails("linux/arm/v6", "v6", report.BinaryMismatch, "ARM attributes")
}
