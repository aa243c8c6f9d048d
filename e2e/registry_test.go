//go:build e2e

package e2e

import (
	"testing"

	"github.com/archcheck/archcheck/report"
)

// Without --all, skopeo copies one platform of an index: a common way to lose the others.
func TestImagesPushedByOtherTools(t *testing.T) {
	s := newSandbox(t)
	reg := s.registry()
	source := reg.Repo("ci/app").Release("1.0")
	whole, docker, partial := reg.Repo("acme/app").Ref("whole"), reg.Repo("acme/app").Ref("docker"), reg.Repo("acme/app").Ref("partial")
	skopeo := func(dest string, flags ...string) {
		s.skopeoCopy(append(flags, "docker://"+source, "docker://"+dest)...)
	}
	s.run("crane", "copy", source, whole)
	skopeo(docker, "--all", "--format=v2s2")
	skopeo(partial, "--override-os=linux", "--override-arch=arm64")

	for _, image := range s.report(0, "verify", whole, docker).Images {
		if want := s.digest(image.Image); image.Digest != want {
			t.Errorf("%s has the digest %s, and for crane %s", image.Image, image.Digest, want)
		}
	}
	findings := s.report(1, "verify", partial).Findings
	if len(findings) != 1 || findings[0].Check != report.PlatformMissing || findings[0].Platform != "linux/amd64" {
		t.Errorf("got %+v, want linux/amd64 missing", findings)
	}
}
