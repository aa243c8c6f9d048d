package git

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	gogit "github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/format/config"
	"github.com/go-git/go-git/v5/storage/filesystem"
	"github.com/go-git/go-git/v5/storage/filesystem/dotgit"
)

// ErrNoCheckout is the error for a path that is in no Git checkout.
var ErrNoCheckout = errors.New("not in a Git checkout")

// Checkout is a working tree, a linked one included. It is safe for concurrent use.
type Checkout struct {
	// Root is its top folder: absolute, with symbolic links resolved.
	Root string

	gitDir, commonDir string
	remotes           []Address
}

// Find returns the checkout that holds a file or folder, which need not exist.
func Find(path string) (*Checkout, error) {
	dir, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	if resolved, err := filepath.EvalSymlinks(dir); err == nil {
		dir = resolved
	}
	for {
		if _, err := os.Stat(filepath.Join(dir, ".git")); err == nil {
			return open(dir)
		}
		if dir == filepath.Dir(dir) {
			return nil, fmt.Errorf("%s: %w", path, ErrNoCheckout)
		}
		dir = filepath.Dir(dir)
	}
}

func open(dir string) (*Checkout, error) {
	root, err := filepath.EvalSymlinks(dir)
	if err != nil {
		return nil, err
	}
	c := &Checkout{Root: root}
	c.gitDir = pathIn(filepath.Join(root, ".git"), filepath.Join(root, ".git"))
	c.commonDir = pathIn(filepath.Join(c.gitDir, "commondir"), c.gitDir)
	file, err := os.Open(filepath.Join(c.commonDir, "config"))
	if err != nil {
		return c, nil //nolint:nilerr // without a config it has no remotes
	}
	defer func() { _ = file.Close() }()
	settings := config.New()
	if config.NewDecoder(file).Decode(settings) != nil {
		// The library's message would quote the line, which may hold a token.
		return nil, fmt.Errorf("%s is not a valid Git config", file.Name())
	}
	for _, remote := range settings.Section("remote").Subsections {
		for _, text := range slices.Concat(remote.OptionAll("url"), remote.OptionAll("pushurl")) {
			if address, err := ParseAddress(text); err == nil {
				c.remotes = append(c.remotes, address)
			}
		}
	}
	return c, nil
}

// pathIn returns the path that a .git or commondir file holds, or else fallback.
func pathIn(file, fallback string) string {
	data, err := os.ReadFile(file)
	if err != nil {
		return fallback
	}
	path := strings.TrimSpace(strings.TrimPrefix(string(data), "gitdir:"))
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(file), path)
}

// EmptySubmodules returns the paths of the submodules that are not checked out under a working tree's top.
func EmptySubmodules(top string) []string {
	text, _ := os.ReadFile(filepath.Join(top, ".gitmodules"))
	settings := config.New()
	_ = config.NewDecoder(bytes.NewReader(text)).Decode(settings) // Git could not check them out either
	var empty []string
	for _, submodule := range settings.Section("submodule").Subsections {
		path := submodule.Option("path")
		if entries, _ := os.ReadDir(filepath.Join(top, path)); len(entries) == 0 && filepath.IsLocal(path) && filepath.Clean(path) != "." {
			empty = append(empty, path)
		}
	}
	return empty
}

// HasRemote reports whether one of the checkout's remotes is that repository.
func (c *Checkout) HasRemote(a Address) bool { return slices.ContainsFunc(c.remotes, a.Same) }

// storage is opened for each use, since go-git's is not safe for concurrent use.
func (c *Checkout) storage() *filesystem.Storage {
	files := dotgit.NewRepositoryFilesystem(osfs.New(c.gitDir), osfs.New(c.commonDir))
	return filesystem.NewStorageWithOptions(files, cache.NewObjectLRUDefault(),
		filesystem.Options{AlternatesFS: osfs.New("/"), KeepDescriptors: true, LargeObjectThreshold: largeObject})
}

// Resolve returns the commit that a revision names, such as origin/main, v1.2 or HEAD~1.
func (c *Checkout) Resolve(revision string) (string, error) {
	// go-git parses these suffixes and then ignores them, which would give another commit.
	if strings.Contains(revision, "@{") || strings.Contains(revision, "..") || strings.Contains(revision, ":") {
		return "", fmt.Errorf("%s: a revision with @{…}, a colon or a range is not read; give the commit, as git rev-parse or git merge-base prints it", revision)
	}
	store := c.storage()
	defer func() { _ = store.Close() }()
	// gogit.Open would refuse extensions that do not matter for reading, such as worktreeConfig.
	hash, err := (&gogit.Repository{Storer: store}).ResolveRevision(plumbing.Revision(revision))
	if err != nil || hash.IsZero() {
		return "", fmt.Errorf("the checkout at %s has no revision %s; a shallow clone may have to fetch it first", c.Root, revision)
	}
	return hash.String(), nil
}

// Extract writes a commit's files into an empty folder. It adds a .git file, so
// that [Find] takes the folder for a checkout of the same repository.
func (c *Checkout) Extract(ctx context.Context, commit, dir string) (submodules []string, err error) {
	store := c.storage()
	defer func() { _ = store.Close() }()
	if submodules, err = extract(ctx, store, commit, dir); err != nil {
		return nil, err
	}
	return submodules, os.WriteFile(filepath.Join(dir, ".git"), []byte("gitdir: "+c.gitDir+"\n"), 0o600)
}

// Refs lists the checkout's tags and branches, with those of its remotes as
// branches too. [Checkout.Resolve] gives their commits.
func (c *Checkout) Refs() Refs {
	found := Refs{}
	all, err := c.storage().IterReferences()
	if err != nil {
		return found
	}
	_ = all.ForEach(func(ref *plumbing.Reference) error {
		name := ref.Name()
		if name.IsRemote() {
			_, branch, _ := strings.Cut(name.Short(), "/")
			name = plumbing.NewBranchReferenceName(branch)
		}
		found[name.String()] = ref.Hash().String()
		return nil
	})
	return found
}
