//go:build e2e && linux

package e2e

import (
	"io"
	"math/rand/v2"
	"testing"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// BenchmarkCopy retags an image with one layer of 2 GB into another registry.
// Run it with -benchtime 1x: a second copy would find nothing to do.
func BenchmarkCopy(b *testing.B) {
	const size = 2e9
	s := newSandbox(b)
	source, dest := s.registry().Repo("ci/big"), s.registry().Repo("acme/big")
	layer := source.BlobFrom("application/vnd.oci.image.layer.v1.tar", io.LimitReader(rand.NewChaCha8([32]byte{}), size))
	source.Image(testregistry.Image{Tag: "1", Platform: "linux/amd64", Layers: []testregistry.Layer{{Blob: &layer}}})
	b.SetBytes(size)
	measure(b, s, []string{"archcheck", "retag", source.Ref("1"), "--tag", dest.Ref("1")})
	if len(dest.Platforms("1")) != 1 {
		b.Fatal("the copy is not whole")
	}
}
