package layer

import (
	"archive/tar"
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/opencontainers/go-digest"
)

func TestOwnersAndCapabilities(t *testing.T) {
	var data bytes.Buffer
	w := tar.NewWriter(&data)
	bind := map[string]string{"SCHILY.xattr.security.capability": "\x01\x00\x00\x02\x00\x04\x00\x00\x00\x00\x00\x00\x01\x00\x00\x00\x00\x00\x00\x00"}
	for _, h := range []*tar.Header{{Name: "root/", Mode: 0o700}, {Name: "root/app", Mode: 0o750, Uid: 5, Gid: 70000, PAXRecords: bind}} {
		_ = w.WriteHeader(h)
	}
	_ = w.Close()
	summary := summarise(t, gzipped(data.Bytes()))
	if summary.DiffID() != digest.FromBytes(data.Bytes()).String() || summary.HighestID() != (Owned{"/root/app", 70000}) {
		t.Errorf("got %+v", summary.facts)
	}
	fs := Merge([]*Summary{summary, summarise(t, archive("root/more", "etc/passwd=app:secret:7:8::/:/bin/sh\n", "etc/group=staff:x:9:app,web\n"))})
	for name, want := range map[string]Content{
		"/root":       {Access: &Access{Mode: 0o700}},
		"/root/app":   {Flaw: Empty, Access: &Access{5, 70000, 0o750}, Capabilities: &Capabilities{1<<32 | 1<<10, true}},
		"/etc/passwd": {Accounts: []Account{{Name: "app", ID: 7, Group: 8}}},
		"/etc/group":  {Accounts: []Account{{Name: "staff", ID: 9, Members: []string{"app", "web"}}}},
	} {
		if got := fs.Lookup(name).Content(); !reflect.DeepEqual(got, want) {
			t.Errorf("%s is %+v", name, got)
		}
	}
}

func TestFiles(t *testing.T) {
	var got []string
	for name := range stack(t, "opt/a/app:arm64 opt/gone:arm64 opt/link->a/app opt/dir->a opt/text=x optional:arm64 | opt/.wh.gone").Files("/opt") {
		got = append(got, name)
	}
	if !slices.Equal(got, []string{"a/app", "link"}) {
		t.Errorf("got %q", got)
	}
}
