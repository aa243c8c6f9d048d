package tree

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/internal/git"
	"github.com/archcheck/archcheck/internal/paths"
)

// Git names the files of a repository.
type Git struct {
	URL string
	// Revision is a branch, a tag, a ref's full name or a commit. Empty means HEAD.
	Revision string
	// Range chooses the highest tag that it allows, unless Revision is found.
	Range string
	// Home is a path in the checkout that holds the target.
	Home string
	// IsHome says that it is that checkout, whatever its remotes. URL may then be empty.
	IsHome bool
}

// HomeName stands in [Set.Folders] for the repository that [Git.IsHome] means.
const HomeName = "flux-system"

type gitError struct {
	address string
	err     error
}

func (e *gitError) Error() string { return e.address + ": " + e.err.Error() }
func (e *gitError) Unwrap() error { return e.err }

// CheckFolders returns an error if one of the user's folders or their URLs cannot be used.
func (s *Set) CheckFolders() error {
	for _, url := range slices.Sorted(maps.Keys(s.Folders)) {
		if _, err := git.ParseAddress(url); err != nil {
			return fmt.Errorf("--source %s: %w", helm.Redact(url), err)
		}
		if s.Folders[url] == "" {
			return fmt.Errorf("--source %s: give URL=DIR", helm.Redact(url))
		}
		if info, err := os.Stat(s.Folders[url]); err != nil || !info.IsDir() {
			return fmt.Errorf("--source %s: %s is not a folder", helm.Redact(url), s.Folders[url])
		}
	}
	return nil
}

// Repository returns the files of a Git source: from a folder that the user
// gave, from the checkout that holds the target, or else from its server.
func (s *Set) Repository(ctx context.Context, g Git) (*Tree, error) {
	address, err := git.ParseAddress(cmp.Or(g.URL, HomeName))
	lacksURL := g.URL == "" && !g.IsHome
	if err != nil || lacksURL {
		return nil, fmt.Errorf("%q is not the URL of a Git repository on a server", helm.Redact(g.URL))
	}
	for _, url := range slices.Sorted(maps.Keys(s.Folders)) {
		given, _ := git.ParseAddress(url)
		givenForHome := g.IsHome && url == HomeName
		if given.Same(address) || givenForHome {
			return userFolder(paths.Real(s.Folders[url])), nil
		}
	}
	var t *Tree
	checkout := s.checkout(g.Home)
	switch {
	case checkout != nil && (g.IsHome || checkout.HasRemote(address)):
		t, err = s.fromCheckout(ctx, checkout, address, g)
	case g.URL == "":
		return nil, &gitError{HomeName, fmt.Errorf("it stands for the checkout that holds the target, and the target is %w", git.ErrNoCheckout)}
	default:
		t, err = s.fetch(ctx, address, g)
	}
	if err != nil {
		return nil, &gitError{address.String(), err}
	}
	return t, nil
}

func userFolder(dir string) *Tree { return &Tree{Dir: dir, submodules: git.EmptySubmodules(dir)} }

// Top returns the top folder of the repository that holds a real path, or "".
func (s *Set) Top(path string) string {
	for _, url := range slices.Sorted(maps.Keys(s.Folders)) {
		if top := paths.Real(s.Folders[url]); paths.Within(top, path) {
			return top
		}
	}
	if checkout := s.checkout(path); checkout != nil {
		return checkout.Root
	}
	return ""
}

// checkout returns the checkout that holds a path, or nil.
func (s *Set) checkout(path string) *git.Checkout {
	if path == "" {
		return nil
	}
	checkout, _ := do(s, "checkout "+path, func() (*git.Checkout, error) { return git.Find(path) })
	return checkout
}

var versionLike = regexp.MustCompile(`^v?\d+(\.\d+|$)|[*^~<>=]`)

// fromCheckout takes a branch to be the checkout as it lies, and a tag or a commit from its history.
func (s *Set) fromCheckout(ctx context.Context, c *git.Checkout, address git.Address, g Git) (*Tree, error) {
	asItLies := userFolder(c.Root)
	usual := slices.Contains([]string{"", "HEAD", "main", "master"}, g.Revision) || strings.HasPrefix(g.Revision, "refs/heads/")
	onlyRange := g.Revision == "" && g.Range != ""
	if usual && !onlyRange {
		return asItLies, nil
	}
	refs, _ := do(s, "refs "+c.Root, func() (git.Refs, error) { return c.Refs(), nil })
	if isBranch(refs, g.Revision) {
		return asItLies, nil
	}
	commit, err := c.Resolve(cmp.Or(g.Revision, "refs/"))
	name := g.Revision
	if err != nil {
		// A shallow clone knows few refs, and any clone may lack the newest tags.
		remote, err := s.refs(ctx, address)
		pinned := g.Revision == "" || git.IsCommit(g.Revision) || versionLike.MatchString(g.Revision) || strings.HasPrefix(g.Revision, "refs/tags/")
		switch {
		case isBranch(remote, g.Revision), err != nil && !pinned:
			return asItLies, nil
		case err == nil:
			return s.fetch(ctx, address, g)
		}
		var unknown error
		if name, _, unknown = choose(refs, g); unknown != nil {
			return nil, fmt.Errorf("the checkout lacks %s, and %w", cmp.Or(g.Revision, g.Range), err)
		}
		if commit, err = c.Resolve(name); err != nil {
			return nil, err
		}
	}
	return s.extract(address, name, commit, func(dir string) ([]string, error) { return c.Extract(ctx, commit, dir) })
}

func isBranch(refs git.Refs, name string) bool {
	return refs["refs/heads/"+name] != "" && refs["refs/tags/"+name] == ""
}

func (s *Set) refs(ctx context.Context, address git.Address) (git.Refs, error) {
	if s.Git == nil {
		return nil, helm.ErrNoFetch
	}
	return do(s, "refs "+address.String(), func() (git.Refs, error) { return s.Git.Refs(ctx, address) })
}

var errNoRevision = fmt.Errorf("it has no such branch, tag or commit%.0w", fs.ErrNotExist)

// choose returns the name and the commit of the ref that g asks for.
func choose(refs git.Refs, g Git) (name, commit string, err error) {
	name = g.Revision
	if g.Revision == "" && g.Range == "" {
		name = "HEAD"
	}
	if commit, ok := refs.Commit(name); ok {
		return name, commit, nil
	}
	if g.Range != "" {
		tags := refs.Tags()
		if i, err := helm.Newest(tags, g.Range); err == nil {
			return tags[i], refs["refs/tags/"+tags[i]], nil
		}
	}
	return "", "", fmt.Errorf("%s: %w", cmp.Or(name, g.Range), errNoRevision)
}

func (s *Set) fetch(ctx context.Context, address git.Address, g Git) (*Tree, error) {
	if s.Git == nil {
		return nil, helm.ErrNoFetch
	}
	name, commit := g.Revision, g.Revision
	if !git.IsCommit(commit) || len(commit) < 40 {
		refs, err := s.refs(ctx, address)
		if err != nil {
			return nil, err
		}
		name, commit, err = choose(refs, g)
		if errors.Is(err, errNoRevision) && git.IsCommit(g.Revision) {
			err = fmt.Errorf("%w; a commit is fetched by its whole name", err)
		}
		if err != nil {
			return nil, err
		}
	}
	return s.extract(address, name, commit, func(dir string) ([]string, error) { return s.Git.Extract(ctx, address, commit, dir) })
}

func (s *Set) extract(address git.Address, revision, commit string, write func(dir string) ([]string, error)) (*Tree, error) {
	return do(s, "commit "+address.String()+" "+commit, func() (*Tree, error) {
		revision = strings.TrimPrefix(strings.TrimPrefix(revision, "refs/tags/"), "refs/heads/")
		t, err := s.Empty(address.String() + "@" + revision)
		if err == nil {
			t.Commit = commit
			t.submodules, err = write(t.Dir)
		}
		return t, err
	})
}
