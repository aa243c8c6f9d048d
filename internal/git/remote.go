package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-billy/v5/osfs"
	"github.com/go-git/go-git/v5/plumbing"
	objectcache "github.com/go-git/go-git/v5/plumbing/cache"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	gittransport "github.com/go-git/go-git/v5/plumbing/transport"
	githttp "github.com/go-git/go-git/v5/plumbing/transport/http"
	"github.com/go-git/go-git/v5/storage/filesystem"

	"github.com/archcheck/archcheck/internal/memo"
	"github.com/archcheck/archcheck/internal/registry/cache"
	"github.com/archcheck/archcheck/internal/registry/transport"
)

// maxPack bounds the download of one commit.
const maxPack = 512 << 20

// Refs maps full names, such as HEAD and refs/tags/v1, to commits.
type Refs map[string]string

// Tags lists the tags' short names, sorted.
func (r Refs) Tags() []string {
	var tags []string
	for name := range r {
		if tag, ok := strings.CutPrefix(name, "refs/tags/"); ok {
			tags = append(tags, tag)
		}
	}
	slices.Sort(tags)
	return tags
}

var hexName = regexp.MustCompile(`^[0-9a-f]{7,40}$`)

// IsCommit reports whether a revision has the form of a commit's name, whole or abbreviated.
func IsCommit(revision string) bool { return hexName.MatchString(revision) }

// Commit returns the commit that a name stands for, in Git's order of
// preference. An abbreviated commit is found only if a ref points at it.
func (r Refs) Commit(name string) (string, bool) {
	for _, prefix := range []string{"", "refs/", "refs/tags/", "refs/heads/"} {
		if commit, ok := r[prefix+name]; ok {
			return commit, true
		}
	}
	for _, commit := range r {
		if IsCommit(name) && strings.HasPrefix(commit, name) {
			return commit, true
		}
	}
	return "", false
}

// Client reads remote repositories by Git's smart HTTP protocol. It is safe for
// concurrent use. Its errors match [fs.ErrNotExist] or [fs.ErrPermission] if the
// server said so.
type Client struct {
	// Transport is the shared transport.
	Transport http.RoundTripper
	// Cache keeps what was downloaded, by commit. It may be nil.
	Cache *cache.Dir

	refs memo.Map[string, Refs]
}

// Refs lists a repository's refs, which are asked for once.
func (c *Client) Refs(ctx context.Context, a Address) (Refs, error) {
	return c.refs.Do(ctx, a.web.String(), func() (Refs, error) {
		session, err := c.session(a)
		if err != nil {
			return nil, err
		}
		advertised, err := session.AdvertisedReferencesContext(transport.ForGit(ctx))
		if err != nil {
			return nil, explain(err)
		}
		refs := Refs{}
		for name, hash := range advertised.References {
			if commit, annotated := advertised.Peeled[name]; annotated {
				hash = commit
			}
			refs[name] = hash.String()
		}
		if advertised.Head != nil {
			refs["HEAD"] = advertised.Head.String()
		}
		return refs, nil
	})
}

// Extract writes the files of a remote's commit into an empty folder, and
// returns the paths of its submodules. No history is fetched.
func (c *Client) Extract(ctx context.Context, a Address, commit, dir string) (submodules []string, err error) {
	key := "git pack " + a.String() + " " + commit
	pack, cached := c.Cache.Get(key)
	if !cached {
		if pack, err = c.download(ctx, a, commit); err != nil {
			return nil, err
		}
	}
	objects, err := os.MkdirTemp("", "archcheck-git-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(objects) }()
	store := filesystem.NewStorageWithOptions(osfs.New(objects), objectcache.NewObjectLRUDefault(),
		filesystem.Options{KeepDescriptors: true, LargeObjectThreshold: largeObject})
	defer func() { _ = store.Close() }()
	w, err := store.PackfileWriter()
	if err != nil {
		return nil, err
	}
	_, err = w.Write(pack)
	if err = errors.Join(err, w.Close()); err != nil {
		return nil, fmt.Errorf("the server sent a damaged pack: %w", err)
	}
	submodules, err = extract(ctx, store, commit, dir)
	if err == nil && !cached {
		c.Cache.Put(key, pack)
		c.Cache.Trim()
	}
	return submodules, err
}

func (c *Client) download(ctx context.Context, a Address, commit string) ([]byte, error) {
	session, err := c.session(a)
	if err != nil {
		return nil, err
	}
	request := packp.NewUploadPackRequest()
	request.Wants, request.Depth = []plumbing.Hash{plumbing.NewHash(commit)}, packp.DepthCommits(1)
	if err := request.Capabilities.Set(capability.Shallow); err != nil {
		return nil, err
	}
	response, err := session.UploadPack(transport.ForGit(ctx), request)
	if err != nil && !strings.HasSuffix(a.web.Path, ".git") {
		// Some servers take a path without .git only to redirect the list of refs.
		a.web.Path += ".git"
		if pack, err := c.download(ctx, a, commit); err == nil {
			return pack, nil
		}
	}
	if err != nil {
		return nil, fmt.Errorf("commit %s: %w", commit, explain(err))
	}
	defer func() { _ = response.Close() }()
	pack, err := io.ReadAll(io.LimitReader(response, maxPack+1))
	if len(pack) > maxPack {
		return nil, fmt.Errorf("commit %s is larger than the limit of %d MiB, packed", commit, maxPack>>20)
	}
	return pack, err
}

func (c *Client) session(a Address) (gittransport.UploadPackSession, error) {
	endpoint, err := gittransport.NewEndpoint(a.String())
	if err != nil {
		return nil, err
	}
	var auth gittransport.AuthMethod
	if user := login(a); user != nil {
		password, _ := user.Password()
		auth = &githttp.BasicAuth{Username: user.Username(), Password: password}
	}
	return githttp.NewClient(&http.Client{Transport: c.Transport}).NewUploadPackSession(endpoint, auth)
}

// answerError is a server's word on a repository.
type answerError struct {
	text string
	kind error
}

func (e *answerError) Error() string { return e.text }
func (e *answerError) Unwrap() error { return e.kind }

// explain replaces go-git's errors, which quote the server's page, and so may echo a login.
func explain(err error) error {
	if wrapped, ok := errors.AsType[*plumbing.UnexpectedError](err); ok {
		err = wrapped.Err
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return failed.Err
	}
	if answer, ok := errors.AsType[*githttp.Err](err); ok {
		return fmt.Errorf("the server answered %d", answer.StatusCode())
	}
	switch {
	case errors.Is(err, gittransport.ErrAuthenticationRequired), errors.Is(err, gittransport.ErrAuthorizationFailed):
		return &answerError{"the server wants a login that may read the repository, or it does not exist", fs.ErrPermission}
	case errors.Is(err, gittransport.ErrRepositoryNotFound):
		return &answerError{"the server has no such repository", fs.ErrNotExist}
	case errors.Is(err, gittransport.ErrEmptyRemoteRepository):
		return &answerError{"the repository is empty", fs.ErrNotExist}
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	}
	return errors.New("the server does not have it, or does not speak Git's smart HTTP protocol")
}
