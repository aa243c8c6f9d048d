package embedded

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
)

func TestCandidates(t *testing.T) {
	digest := "@sha256:" + strings.Repeat("ab", 32)
	for text, want := range map[string]string{
		"bad statequay.io/acme/agent:v2.1.0unexpected end":  "statequay.io/acme/agent:v2.1.0unexpected",
		"\x00ghcr.io/acme/agent" + digest + "deadline":      "ghcr.io/acme/agent" + digest,
		"\x00ghcr.io/acme/agent:1.0" + digest + "deadline":  "ghcr.io/acme/agent:1.0" + digest,
		"Using 127.0.0.1:5000/acme/agent:v1 now":            "127.0.0.1:5000/acme/agent:v1",
		"go:itab.*k8s.io/api/core/v1.Pod,type:.eq.k8s.io/a": "",
		"https://user:secret@example.com/path":              "",
		"quay.io/acme/agent:%s":                             "",
	} {
		// Wherever the text falls between two writes, it is found once.
		for _, before := range []int{0, 16<<10 - 300, 16<<10 - 200, 16<<10 - 20} {
			var s Scanner
			program := slices.Concat(make([]byte, before), []byte(text), make([]byte, 1000))
			for piece := range slices.Chunk(program, 100) {
				_, _ = s.Write(piece)
			}
			if got := strings.Join(s.Finish(), " "); got != want {
				t.Errorf("%q after %d bytes: got %q, want %q", text, before, got, want)
			}
		}
	}
}

func BenchmarkScanner(b *testing.B) {
	program := make([]byte, 8<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(program)
	copy(program, bytes.Repeat([]byte("go:itab.*k8s.io/api/core/v1.Pod json:\"name\" "), 20000))
	b.SetBytes(int64(len(program)))
	var s Scanner
	for b.Loop() {
		for piece := range slices.Chunk(program, 32<<10) {
			_, _ = s.Write(piece)
		}
		s.Finish()
	}
}
