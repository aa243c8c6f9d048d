package terminal

import (
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

func TestClean(t *testing.T) {
	for text, want := range map[string]string{
		`plain "é" 名 it's a\b`: `plain "é" 名 it's a\b`,
		"a\nb\r\tc":            `a\nb\r\tc`,
		"\x1b[2J\u009b\xff":    `\x1b[2J\u009b\xff`,
		"a\u202eb\u200b":       `a\u202eb\u200b`,
		" ::error::x":          ` \x3a:error::x`,
		"[::1]:5000/app":       "[::1]:5000/app",
		"x ##[error] ##vso[a]": `x #\x23[error] #\x23vso[a]`,
	} {
		if got := Clean(text); got != want || Clean(got) != got {
			t.Errorf("Clean(%q) = %s, want %s", text, got, want)
		}
	}
}

func TestShorten(t *testing.T) {
	if got := Shorten("ghcr.io/acme/operator:1.0", 19); got != "ghcr.io/acme/opera…" {
		t.Errorf("got %s", got)
	}
	for _, text := range []string{"abcdefghij", "名前名前名前", "a名e\u0301名b名"} {
		for columns := 1; columns < 14; columns++ {
			if got := Shorten(text, columns); Width(got) > columns {
				t.Errorf("Shorten(%s, %d) = %s", text, columns, got)
			}
		}
	}
}

func TestWrap(t *testing.T) {
	want := []string{"one two", "a-word-too-long", "three ::four"}
	if got := Wrap(strings.Join(want, " "), 8); !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestBytes(t *testing.T) {
	for n, want := range map[int64]string{0: "0 B", 999: "999 B", 1000: "1.0 kB", 999_999: "1.0 MB", 12_340_000: "12.3 MB", 1<<63 - 1: "9.2 EB"} {
		if got := Bytes(n); got != want {
			t.Errorf("Bytes(%d) = %s, want %s", n, got, want)
		}
	}
}

func TestSilentOffTerminal(t *testing.T) {
	var b strings.Builder
	p := NewProgress(&b)
	p.Set("working")
	p.Clear()
	if b.Len() > 0 || Detect(&b).Red("x") != "x" {
		t.Errorf("wrote %q", b.String())
	}
}

func TestProgress(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var b strings.Builder
		p := &Progress{w: &b, columns: 20}
		var group sync.WaitGroup
		for range 50 {
			group.Go(func() { p.Set("early") })
		}
		group.Wait()
		p.Set("a\nb")
		time.Sleep(time.Second)
		p.Set("never shown")
		p.Clear()
		time.Sleep(time.Second)
		if want := "\r" + `a\nb` + "\r\r    \r"; b.String() != want {
			t.Errorf("got %q, want %q", b.String(), want)
		}
	})
}
