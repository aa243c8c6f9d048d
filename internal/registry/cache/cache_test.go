package cache

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"
)

func TestDamageIsAMiss(t *testing.T) {
	root, data := t.TempDir(), []byte("a manifest, or the summary of a layer")
	d, name := Open(root), digest.FromBytes(data).String()
	hits := func() (n int) {
		if got, ok := d.Blob(name); ok && string(got) == string(data) {
			n++
		}
		if got, ok := d.Get("key"); ok && string(got) == string(data) {
			n++
		}
		return n
	}
	for range 2 {
		d.PutBlob(name, data)
		d.Put("key", data)
		if hits() != 2 {
			t.Fatal("what was stored is not there")
		}
		files, _ := filepath.Glob(filepath.Join(root, "*", "*"))
		for _, file := range files {
			if err := os.Truncate(file, 35); err != nil {
				t.Fatal(err)
			}
		}
		if _, ok := d.Get("key"); ok || hits() != 0 {
			t.Fatal("a damaged entry was returned")
		}
	}
}

func TestTrimDropsTheLeastRecentlyUsed(t *testing.T) {
	d := Open(t.TempDir())
	d.limit = 8 * blockSize
	for i := range 10 {
		key, age := fmt.Sprint(i), time.Now().Add(time.Duration(i-20)*time.Hour)
		d.Put(key, nil)
		if err := os.Chtimes(filepath.Join(d.root, "records", fileName(key)), age, age); err != nil {
			t.Fatal(err)
		}
	}
	d.Get("0")
	d.Trim()
	kept := ""
	for i := range 10 {
		if _, ok := d.Get(fmt.Sprint(i)); ok {
			kept += fmt.Sprint(i)
		}
	}
	if kept != "056789" {
		t.Errorf("kept %s", kept)
	}
}
