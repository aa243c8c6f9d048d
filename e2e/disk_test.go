//go:build e2e

package e2e

import (
	"slices"
	"strings"
	"testing"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

func (s *sandbox) skopeoCopy(args ...string) {
	s.t.Helper()
	s.run("skopeo", append([]string{"copy", "--insecure-policy", "--src-tls-verify=false", "--dest-tls-verify=false"}, args...)...)
}

func (s *sandbox) digest(args ...string) string {
	s.t.Helper()
	return strings.TrimSpace(s.run("crane", append([]string{"digest"}, args...)...))
}

func TestIndexesWrittenToDiskByOtherTools(t *testing.T) {
	s := newSandbox(t)
	reg := s.registry()
	source := reg.Repo("ci/app").Release("1.0")
	s.skopeoCopy("--all", "docker://"+source, "oci:skopeo:1.0")
	s.skopeoCopy("--all", "docker://"+source, "oci-archive:skopeo.tar")
	s.run("crane", "pull", "--format=oci", source, "crane")
	s.run("crane", "pull", "--format=oci", "--annotate-ref", source, "crane-named")
	s.run("tar", "-C", "crane", "-czf", "crane.tgz", ".")

	want := s.digest(source)
	for i, name := range []string{"skopeo", "oci:skopeo:1.0", "skopeo.tar", "crane", "oci:crane-named:" + source, "oci:crane-named:1.0", "crane.tgz"} {
		if got := s.report(0, "verify", "--deep", name).Images[0].Digest; got != want {
			t.Errorf("%s has the digest %s, want %s", name, got, want)
		}
		dest := reg.Repo("acme/app" + strings.Repeat("x", i)).Ref("1.0")
		s.run("archcheck", "retag", name, "--tag", dest)
		s.run("crane", "validate", "--remote", dest)
		if got := s.digest(dest); got != want {
			t.Errorf("%s was pushed as %s, want %s", name, got, want)
		}
	}

	// Without --all, skopeo writes one platform.
	s.skopeoCopy("--override-os=linux", "--override-arch=arm64", "docker://"+source, "oci:partial")
	findings := s.report(1, "verify", "partial").Findings
	if len(findings) != 1 || findings[0].Check != report.PlatformMissing || findings[0].Platform != "linux/amd64" {
		t.Errorf("got %+v, want linux/amd64 missing", findings)
	}
}

// skopeo writes plain layers and links to them, and crane writes compressed ones.
func TestDockerArchivesWrittenByOtherTools(t *testing.T) {
	s := newSandbox(t)
	reg := s.registry()
	ci, app := reg.Repo("ci/app"), reg.Repo("acme/app")
	for _, arch := range []string{"amd64", "arm64"} {
		ci.Image(testregistry.Image{Tag: arch, Platform: "linux/" + arch, Docker: true})
	}
	s.skopeoCopy("docker://"+ci.Ref("amd64"), "docker-archive:amd64.tar:app:dev")
	s.run("crane", "pull", ci.Ref("arm64"), "arm64.tar")

	for _, arch := range []string{"amd64", "arm64"} {
		file := arch + ".tar"
		got := s.report(0, "verify", "--deep", "--platforms", "linux/"+arch, file).Images[0].Digest
		if want := s.digest("--tarball", file); got != want {
			t.Errorf("%s has the digest %s, and for crane %s", file, got, want)
		}
		s.report(1, "verify", file)
	}
	s.run("archcheck", "assemble", "docker-archive:amd64.tar:app:dev", "arm64.tar", "--tag", app.Ref("1.0"))
	s.run("crane", "validate", "--remote", app.Ref("1.0"))
	if got := app.Platforms("1.0"); !slices.Equal(got, []string{"linux/amd64", "linux/arm64"}) {
		t.Errorf("the index has %v", got)
	}
}

// The steps are those of "From the build to the release" in docs/recipes.md.
func TestReleasePipeline(t *testing.T) {
	s := newSandbox(t)
	s.env = append(s.env, "COSIGN_PASSWORD=")
	built, stage, public := s.registry(), s.registry().Host+"/stage", s.registry().Host+"/acme"
	s.write("chart/Chart.yaml", "apiVersion: v2\nname: operator\nversion: 1.4.0\n")
	pod := "apiVersion: v1\nkind: Pod\nmetadata: {name: app}\nspec:\n  containers:\n"
	names := []string{"operator", "agent"}
	for _, name := range names {
		s.run("crane", "pull", "--format=oci", built.Repo(name).Release("dev"), "build/"+name)
		pod += "    - {name: " + name + ", image: '" + public + "/" + name + ":1.4.0'}\n"
	}
	s.write("chart/templates/pod.yaml", pod)

	s.report(0, "verify", "chart", "--deep", "--rewrite", public+"=oci:build")
	s.run("cosign", "generate-key-pair")
	for _, name := range names {
		s.run("archcheck", "retag", "build/"+name, "--tag", stage+"/"+name+":1.4.0", "--sign-key", "cosign.key")
	}
	s.run("helm", "package", "chart")
	s.run("helm", "push", "--plain-http", "operator-1.4.0.tgz", "oci://"+stage+"/charts")
	s.run("archcheck", "promote", "oci://"+public+"/charts/operator:1.4.0", "--from", public+"="+stage)

	for _, name := range names {
		released := public + "/" + name + ":1.4.0"
		s.run("crane", "validate", "--remote", released)
		s.run("cosign", "verify", "--key", "cosign.pub", "--insecure-ignore-tlog", released)
		if got, want := s.digest(released), built.Repo(name).Digest("dev"); got != want {
			t.Errorf("%s has the digest %s, want %s", released, got, want)
		}
	}
	s.run("helm", "template", "--plain-http", "oci://"+public+"/charts/operator", "--version", "1.4.0")
}
