package git

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"
	"github.com/go-git/go-git/v5/plumbing/storer"
)

// Limits on one commit's files.
const (
	maxSize  = 2 << 30
	maxFiles = 500_000
	maxDepth = 200
	// largeObject is the size from which an object is streamed.
	largeObject = 1 << 20
)

var errTooLarge = fmt.Errorf("the commit is over the limit of %d GiB, %d files or %d levels of folders", maxSize>>30, maxFiles, maxDepth)

// extract writes a commit's files under dir, and returns the paths of its
// submodules, which are left empty. A link that leads out of dir is left out.
func extract(ctx context.Context, store storer.EncodedObjectStorer, commit, dir string) ([]string, error) {
	c, err := object.GetCommit(store, plumbing.NewHash(commit))
	if err != nil {
		return nil, fmt.Errorf("commit %s: %w", commit, err)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer func() { _ = root.Close() }()
	w := &treeWriter{store: store, root: root}
	err = w.folder(ctx, c.TreeHash, ".")
	if errors.Is(err, plumbing.ErrObjectNotFound) {
		return nil, fmt.Errorf("files of commit %s are missing, as in a clone made with --filter", commit)
	} else if err != nil {
		return nil, err
	}
	for _, link := range w.links {
		if _, err := root.Stat(link); err != nil {
			if err := root.Remove(link); err != nil {
				return nil, err
			}
		}
	}
	return w.submodules, nil
}

type treeWriter struct {
	store             storer.EncodedObjectStorer
	root              *os.Root
	size              int64
	files             int
	links, submodules []string
}

func (w *treeWriter) folder(ctx context.Context, hash plumbing.Hash, dir string) error {
	tree, err := object.GetTree(w.store, hash)
	if err != nil {
		return err
	}
	for _, entry := range tree.Entries {
		w.files++
		if w.files > maxFiles || strings.Count(dir, "/") > maxDepth {
			return errTooLarge
		}
		if !fs.ValidPath(entry.Name) || strings.EqualFold(entry.Name, ".git") {
			return fmt.Errorf("the commit has a file named %q, which Git does not allow", entry.Name)
		}
		if err := errors.Join(ctx.Err(), w.entry(ctx, entry, path.Join(dir, entry.Name))); err != nil {
			return err
		}
	}
	return nil
}

func (w *treeWriter) entry(ctx context.Context, entry object.TreeEntry, name string) error {
	switch entry.Mode {
	case filemode.Submodule:
		w.submodules = append(w.submodules, name)
		return w.root.MkdirAll(name, 0o700)
	case filemode.Dir:
		if err := w.root.MkdirAll(name, 0o700); err != nil {
			return err
		}
		return w.folder(ctx, entry.Hash, name)
	}
	blob, err := object.GetBlob(w.store, entry.Hash)
	if err != nil {
		return err
	}
	w.size += blob.Size
	if w.size > maxSize {
		return errTooLarge
	}
	content, err := blob.Reader()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	if entry.Mode == filemode.Symlink {
		target, err := io.ReadAll(io.LimitReader(content, 4096))
		// Where links cannot be made, whatever needs this one reports it as missing.
		if err == nil && w.root.Symlink(string(target), name) == nil {
			w.links = append(w.links, name)
		}
		return err
	}
	file, err := w.root.Create(name)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, content, blob.Size)
	return errors.Join(err, file.Close())
}
