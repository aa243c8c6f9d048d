package git

import (
	"errors"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/archcheck/archcheck/internal/registry/cache"
	"github.com/archcheck/archcheck/internal/registry/transport"
	"github.com/archcheck/archcheck/internal/testing/gitserver"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func write(t *testing.T, dir, name, text string) {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		t.Fatal(err)
	}
}

func wantFile(t *testing.T, dir, name, want string) {
	t.Helper()
	if got, _ := os.ReadFile(filepath.Join(dir, name)); string(got) != want {
		t.Errorf("%s holds %q, want %q", name, got, want)
	}
}

// twoVersions makes a repository whose a/file says "old" at v1, and "new" on main.
func twoVersions(t *testing.T, dir string) {
	t.Helper()
	write(t, dir, "a/file", "old")
	must(gitserver.Commit(dir, "v1"))
	write(t, dir, "a/file", "new")
	must(gitserver.Commit(dir, ""))
}

func TestSpellings(t *testing.T) {
	groups := [][]string{
		{"https://github.com/acme/ops", "git@github.com:Acme/ops.git", "ssh://git@ssh.github.com:443/acme/ops", "github.com/acme/ops/", "https://u:p@GitHub.com:443/acme/ops.git"},
		{"https://github.com/acme/ops2"},
		{"https://gitlab.com/acme/ops"},
		{"https://acme@dev.azure.com/acme/shop/_git/ops", "git@ssh.dev.azure.com:v3/acme/shop/ops"},
		{"https://code.example.test/scm/shop/ops.git", "ssh://git@code.example.test:7999/shop/ops.git"},
		{"http://127.0.0.1:1/ops"},
		{"http://127.0.0.1:2/ops"},
	}
	for i, group := range groups {
		for j, others := range groups {
			for _, other := range others {
				if same := must(ParseAddress(group[0])).Same(must(ParseAddress(other))); same != (i == j) {
					t.Errorf("%s and %s: same is %v", group[0], other, same)
				}
			}
		}
	}
}

func TestCheckoutAndItsLinkedWorktree(t *testing.T) {
	main, linked := t.TempDir(), t.TempDir()
	twoVersions(t, main)
	if err := gitserver.SetOrigin(main, "git@example.test:acme/ops.git"); err != nil {
		t.Fatal(err)
	}
	write(t, main, ".git/worktrees/w/HEAD", "ref: refs/heads/main\n")
	write(t, main, ".git/worktrees/w/commondir", "../..\n")
	write(t, linked, ".git", "gitdir: "+filepath.Join(main, ".git/worktrees/w")+"\n")
	for _, dir := range []string{main, linked} {
		c := must(Find(filepath.Join(dir, "a", "absent")))
		for revision, want := range map[string]string{"v1": "old", "HEAD~1": "old", "main": "new"} {
			out := t.TempDir()
			must(c.Extract(t.Context(), must(c.Resolve(revision)), out))
			wantFile(t, out, "a/file", want)
			if !must(Find(out)).HasRemote(must(ParseAddress("https://example.test/acme/ops"))) {
				t.Error("the extracted folder does not know its remote")
			}
		}
		for _, revision := range []string{"v2", "HEAD~5", ""} {
			if _, err := c.Resolve(revision); err == nil {
				t.Errorf("%q resolves", revision)
			}
		}
	}
}

func TestFetch(t *testing.T) {
	root, home := t.TempDir(), t.TempDir()
	repo := filepath.Join(root, "ops.git")
	write(t, root, "beside", "not the repository's")
	write(t, repo, "README", "")
	if errors.Join(os.Symlink("a/file", filepath.Join(repo, "in")), os.Symlink(filepath.Join("..", "beside"), filepath.Join(repo, "out"))) != nil {
		t.Skip("symbolic links cannot be made")
	}
	twoVersions(t, repo)
	var packs atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != "hunter2" {
			http.Error(w, "refused "+password, http.StatusUnauthorized)
			return
		}
		if r.Method == http.MethodPost {
			packs.Add(1)
		}
		gitserver.Handler(root).ServeHTTP(w, r)
	}))
	defer server.Close()
	t.Setenv("HOME", home)
	t.Setenv("USERPROFILE", home)
	c := &Client{Transport: must(transport.New(transport.Options{})).User(), Cache: cache.Open(t.TempDir())}
	address := must(ParseAddress(server.URL + "/ops.git"))

	write(t, home, ".git-credentials", "http://me:hunter2@other.example.test\n")
	if _, err := c.Refs(t.Context(), address); !errors.Is(err, fs.ErrPermission) {
		t.Fatalf("with another host's login: %v", err)
	}
	write(t, home, ".git-credentials", strings.Replace(server.URL, "://", "://me:hunter2@", 1)+"\n")
	commit, _ := must(c.Refs(t.Context(), address)).Commit("v1")
	for _, name := range []string{"cold", "warm"} {
		out := filepath.Join(root, name)
		write(t, out, "README", "")
		must(c.Extract(t.Context(), address, commit, out))
		wantFile(t, out, "in", "old")
		wantFile(t, out, "out", "")
	}
	if packs.Load() != 1 {
		t.Errorf("%d packs were fetched", packs.Load())
	}
	if _, err := c.Refs(t.Context(), must(ParseAddress(server.URL+"/absent.git"))); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent repository: %v", err)
	}
}
