//go:build e2e && linux

package e2e

import (
	"os"
	"strings"
	"testing"
)

// BenchmarkArchive verifies archives of 2 GB that skopeo wrote, with no cache. The
// layers are not compressed, so that the files have that size.
func BenchmarkArchive(b *testing.B) {
	const limitMB = 200
	s := newSandbox(b)
	repo := s.registry().Repo("acme/big")
	imageShape{layers: 4, files: 1600, fileSize: 250_000, programSize: 100e6}.publish(repo)
	for _, form := range []string{"oci-archive", "docker-archive"} {
		archive := form + ":big.tar"
		s.skopeoCopy("--dest-oci-accept-uncompressed-layers", "docker://"+repo.Ref("1"), archive)
		for _, deep := range []string{"--deep=false", "--deep"} {
			b.Run(form+"/"+strings.TrimPrefix(deep, "--"), func(b *testing.B) {
				b.SetBytes(2e9)
				peak := measure(b, s, []string{"archcheck", "verify", deep, "--no-cache", "--platforms=linux/amd64", archive})
				if peak > limitMB {
					b.Errorf("it took %.0f MB, and may take %d", peak, limitMB)
				}
			})
		}
		if err := os.Remove(s.path("big.tar")); err != nil {
			b.Fatal(err)
		}
	}
}
