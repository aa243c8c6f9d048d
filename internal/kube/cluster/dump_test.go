package cluster

import (
	"os"
	"path/filepath"
	"testing"
)

func TestDumpIsNamedRightFromALinkedFolder(t *testing.T) {
	dump, link := filepath.Join(t.TempDir(), "dump.yaml"), filepath.Join(t.TempDir(), "link")
	if err := os.WriteFile(dump, []byte("kind: Pod\nmetadata: {name: app}\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := os.Symlink(t.TempDir(), link); err != nil {
		t.Skip(err)
	}
	t.Chdir(link)
	snapshot, err := ReadDump([]string{dump}, nil)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(snapshot.Pods[0].Origin.File); err != nil {
		t.Error(err)
	}
}
