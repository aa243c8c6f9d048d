// Package gitserver makes Git repositories and serves them by the smart HTTP
// protocol, for tests, without the git program.
package gitserver

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/go-git/go-git/v5"
	"github.com/go-git/go-git/v5/config"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/format/pktline"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/revlist"
)

// Commit commits all that is in dir, which it first makes a repository with the
// branch main. Unless tag is empty, the commit gets that annotated tag.
func Commit(dir, tag string) (commit string, err error) {
	repo, err := git.PlainInitWithOptions(dir, &git.PlainInitOptions{InitOptions: git.InitOptions{DefaultBranch: plumbing.Main}})
	if errors.Is(err, git.ErrRepositoryAlreadyExists) {
		repo, err = git.PlainOpen(dir)
	}
	if err != nil {
		return "", err
	}
	tree, err := repo.Worktree()
	if err != nil {
		return "", err
	}
	if err := tree.AddWithOptions(&git.AddOptions{All: true}); err != nil {
		return "", err
	}
	author := &object.Signature{Name: "test", Email: "test@example.test", When: time.Unix(1_700_000_000, 0)}
	hash, err := tree.Commit("Change files", &git.CommitOptions{Author: author, AllowEmptyCommits: true})
	if err == nil && tag != "" {
		_, err = repo.CreateTag(tag, hash, &git.CreateTagOptions{Tagger: author, Message: tag})
	}
	return hash.String(), err
}

// SetOrigin gives the repository in dir the remote origin.
func SetOrigin(dir, url string) error {
	repo, err := git.PlainOpen(dir)
	if err == nil {
		_, err = repo.CreateRemote(&config.RemoteConfig{Name: "origin", URLs: []string{url}})
	}
	return err
}

// Handler serves the repositories under root, to shallow fetches of depth 1,
// which go-git's own server refuses. Any other path is served as a file.
func Handler(root string) http.Handler {
	files := http.FileServer(http.Dir(root))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		serve := advertise
		name, ok := strings.CutSuffix(r.URL.Path, "/info/refs")
		if !ok {
			serve = uploadPack
			name, ok = strings.CutSuffix(r.URL.Path, "/git-upload-pack")
		}
		if !ok {
			files.ServeHTTP(w, r)
			return
		}
		repo, err := git.PlainOpen(filepath.Join(root, filepath.FromSlash(name)))
		if err == nil {
			err = serve(w, r, repo)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusNotFound)
		}
	})
}

func advertise(w http.ResponseWriter, _ *http.Request, repo *git.Repository) error {
	head, err := repo.Head()
	if err != nil {
		return err
	}
	refs, err := repo.References()
	if err != nil {
		return err
	}
	out := packp.NewAdvRefs()
	out.Prefix, out.Head = [][]byte{[]byte("# service=git-upload-pack"), pktline.Flush}, new(head.Hash())
	_ = out.Capabilities.Set(capability.Shallow)
	_ = refs.ForEach(func(ref *plumbing.Reference) error {
		if tag, err := repo.TagObject(ref.Hash()); err == nil {
			out.Peeled[ref.Name().String()] = tag.Target
		}
		return out.AddReference(ref)
	})
	w.Header().Set("Content-Type", "application/x-git-upload-pack-advertisement")
	return out.Encode(w)
}

func uploadPack(w http.ResponseWriter, r *http.Request, repo *git.Repository) error {
	request := packp.NewUploadRequest()
	if err := request.Decode(r.Body); err != nil {
		return err
	}
	commit, err := repo.CommitObject(request.Wants[0])
	if err != nil {
		return err
	}
	objects, err := revlist.Objects(repo.Storer, []plumbing.Hash{commit.TreeHash}, nil)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/x-git-upload-pack-result")
	lines := pktline.NewEncoder(w)
	if err := errors.Join(lines.Encodef("shallow %s\n", commit.Hash), lines.Flush(), lines.EncodeString("NAK\n")); err != nil {
		return err
	}
	_, err = packfile.NewEncoder(w, repo.Storer, false).Encode(append(objects, commit.Hash), 0)
	return err
}
