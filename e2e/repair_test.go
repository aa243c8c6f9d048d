//go:build e2e

package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// pulls has real clients confirm that an image is whole, and that each of them
// gets the right build for each architecture.
func (s *sandbox) pulls(image string, architectures ...string) {
	s.t.Helper()
	s.run("crane", "validate", "--remote", image)
	for _, arch := range architectures {
		for client, config := range map[string]string{
			"skopeo": s.run("skopeo", "inspect", "--config", "--tls-verify=false", "--override-os=linux", "--override-arch="+arch, "docker://"+image),
			"crane":  s.run("crane", "config", "--platform=linux/"+arch, image),
		} {
			var got struct{ Architecture string }
			if err := json.Unmarshal([]byte(config), &got); err != nil || got.Architecture != arch {
				s.t.Errorf("for %s of %s, %s gets %q (%v)", arch, image, client, got.Architecture, err)
			}
		}
		s.run("skopeo", "copy", "--insecure-policy", "--src-tls-verify=false", "--override-os=linux", "--override-arch="+arch,
			"docker://"+image, "dir:"+s.t.TempDir())
	}
}

func TestRepairedTagsPull(t *testing.T) {
	s := newSandbox(t)
	reg := s.registry()
	build := func(repo *testregistry.Repo, tag, arch string) testregistry.Descriptor {
		return repo.Image(testregistry.Image{Tag: tag, Platform: "linux/" + arch, Docker: repo.Path == "acme/docker"})
	}
	index := func(repo *testregistry.Repo, tag string, entries ...testregistry.Descriptor) testregistry.Descriptor {
		return repo.Index(testregistry.Index{Tag: tag, Entries: entries})
	}
	faults := map[string]func(*testregistry.Repo){
		"lone": func(r *testregistry.Repo) { build(r, "1.0", "arm64"); build(r, "1.0-amd64", "amd64") },
		"docker": func(r *testregistry.Repo) {
			build(r, "1.0", "arm64")
			build(reg.Repo("acme/docker"), "amd64-1.0", "amd64")
		},
		"split": func(r *testregistry.Repo) {
			build(r, "1.0", "amd64")
			build(reg.Repo("acme/split-arm64"), "1.0", "arm64")
		},
		"alias": func(r *testregistry.Repo) { r.Release("v1.0") },
		"nested": func(r *testregistry.Repo) {
			index(r, "1.0", testregistry.WithPlatform(index(r, "", build(r, "", "amd64")), "linux/amd64"),
				testregistry.WithPlatform(index(r, "", build(r, "", "arm64")), "linux/arm64"))
		},
		"lost": func(r *testregistry.Repo) {
			child := build(r, "", "arm64")
			index(r, "1.0", build(r, "", "amd64"), child)
			r.Delete(child)
			build(r, "1.0-arm64", "arm64")
		},
		"swapped": func(r *testregistry.Repo) {
			index(r, "1.0", testregistry.WithPlatform(build(r, "", "amd64"), "linux/arm64"), testregistry.WithPlatform(build(r, "", "arm64"), "linux/amd64"))
		},
	}
	var images []string
	for name, breakIt := range faults {
		repo := reg.Repo("acme/" + name)
		breakIt(repo)
		images = append(images, repo.Ref("1.0"))
		s.report(1, "verify", repo.Ref("1.0"))
	}
	s.run("archcheck", append([]string{"fix", "--apply"}, images...)...)
	for _, image := range images {
		s.pulls(image, "amd64", "arm64")
	}
}

func TestAssembleAcrossRegistriesAndUndo(t *testing.T) {
	s := newSandbox(t)
	ci, app, mirror := s.registry().Repo("ci/app"), s.registry().Repo("acme/app"), s.registry().Repo("mirror/app")
	digest := func(image string) string { return strings.TrimSpace(s.run("crane", "digest", image)) }
	release := app.Ref("1.0")
	s.run("crane", "copy", ci.Release("x86", "linux/amd64"), release)
	old := digest(release)

	printed := s.run("archcheck", "assemble", "--tag", release, ci.Release("others", "linux/arm64", "linux/s390x"))
	s.pulls(release, "amd64", "arm64", "s390x")
	s.run("archcheck", "retag", release, "--tag", mirror.Ref("1.0"))
	s.pulls(mirror.Ref("1.0"), "amd64", "arm64", "s390x")
	if got, want := digest(mirror.Ref("1.0")), digest(release); got != want {
		t.Errorf("the copy has the digest %s, want %s", got, want)
	}

	backup := regexp.MustCompile(`archcheck-backup-\S+`).FindString(s.run("crane", "ls", app.Name))
	undo := regexp.MustCompile(`archcheck (retag .*)`).FindStringSubmatch(printed)
	if backup == "" || undo == nil || digest(app.Ref(backup)) != old {
		t.Fatalf("no backup of %s, or no undo command, in:\n%s", old, printed)
	}
	s.run("archcheck", strings.Fields(undo[1])...)
	if got := digest(release); got != old {
		t.Errorf("after the undo the tag is at %s, want %s", got, old)
	}
	s.pulls(release, "amd64")
}

func TestCosignAcceptsRepairsAndCopies(t *testing.T) {
	s := newSandbox(t)
	s.env = append(s.env, "COSIGN_PASSWORD=e2e")
	s.run("cosign", "generate-key-pair")
	app, mirror := s.registry().Repo("acme/app"), s.registry().Repo("mirror/app")
	app.Image(testregistry.Image{Tag: "1.0", Platform: "linux/amd64"})
	app.Image(testregistry.Image{Tag: "1.0-arm64", Platform: "linux/arm64"})

	s.run("archcheck", "fix", "--apply", "--sign-key", "cosign.key", app.Ref("1.0"))
	s.run("archcheck", "retag", app.Ref("1.0"), "--tag", mirror.Ref("1.0"))
	for _, image := range []string{app.Ref("1.0"), mirror.Ref("1.0")} {
		s.run("cosign", "verify", "--key", "cosign.pub", "--insecure-ignore-tlog", image)
	}
	s.exits(1, "archcheck", "assemble", "--tag", mirror.Ref("1.0"), app.Release("z", "linux/s390x"))
}
