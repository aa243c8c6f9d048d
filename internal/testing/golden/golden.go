// Package golden compares a test's output with a stored file.
package golden

import (
	"flag"
	"os"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/diff"
)

var update = flag.Bool("update", false, "rewrite stored files instead of comparing with them")

// Compare fails the test unless the file holds got. With -update it writes the file.
func Compare(t *testing.T, path, got string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(got), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	stored, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	// Git may check the file out with CRLF.
	if want := strings.ReplaceAll(string(stored), "\r\n", "\n"); want != got {
		t.Errorf("run this package's tests with -update if the change is meant:\n%s", diff.Diff(path, []byte(want), "got", []byte(got)))
	}
}
