// Package tree gives the files of the sources that an input names, as folders:
// Git repositories, OCI artifacts and single downloads. It gets each once, and
// keeps what is not on disk already in a temporary folder.
package tree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/git"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/remedy"
)

// Fetcher gets what is neither a chart nor in Git.
type Fetcher interface {
	Download(ctx context.Context, url string) ([]byte, error)
	Files(ctx context.Context, image string, folders ...string) (map[string][]byte, error)
}

// Set holds the sources of one run. It is safe for concurrent use, and must be closed.
type Set struct {
	// Disk is what files are read through.
	Disk document.Overlay
	// Charts gets the charts of repositories and registries.
	Charts *helm.Remote
	// Fetcher and Git are nil if nothing may be fetched.
	Fetcher Fetcher
	Git     *git.Client
	// Folders are the repositories that the user has placed, by URL.
	Folders map[string]string

	once sync.Map // of func() (any, error)

	mu      sync.Mutex
	temp    string
	workDir string
	made    map[string]*Tree // by Dir
}

// Tree is a source's files.
type Tree struct {
	// Dir is its top folder: absolute, with symbolic links resolved.
	Dir string
	// Commit is set if it holds exactly one.
	Commit string

	// name is what reports call Dir. It is empty for a folder of the user's.
	name       string
	submodules []string
	// copied gives the original of each file that [Set.Assemble] copied.
	copied map[string]string
}

// do runs work once for a key, and remembers a failure too, so that a dead server is waited for only once.
func do[V any](s *Set, key string, work func() (V, error)) (V, error) {
	first, _ := s.once.LoadOrStore(key, sync.OnceValues(work))
	call, _ := first.(func() (V, error))
	return call()
}

// Close removes the temporary folder.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.temp != "" {
		_ = os.RemoveAll(s.temp)
	}
}

// Empty returns a new empty tree that reports call name.
func (s *Set) Empty(name string) (*Tree, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.temp == "" {
		temp, err := os.MkdirTemp("", "archcheck-sources-")
		if err != nil {
			return nil, err
		}
		s.temp, s.made = paths.Real(temp), map[string]*Tree{}
	}
	t := &Tree{Dir: filepath.Join(s.temp, fmt.Sprintf("%06d", len(s.made))), name: name}
	s.made[t.Dir] = t
	return t, os.Mkdir(t.Dir, 0o700)
}

// holder returns the temporary tree that path lies in, or nil.
func (s *Set) holder(path string) *Tree {
	s.mu.Lock()
	defer s.mu.Unlock()
	rest, ok := strings.CutPrefix(path, s.temp+string(filepath.Separator))
	if s.temp == "" || !ok {
		return nil
	}
	first, _, _ := strings.Cut(rest, string(filepath.Separator))
	return s.made[filepath.Join(s.temp, first)]
}

// Limit returns the folder that a fetched file may not reach out of, or "" for a file of the user's.
func (s *Set) Limit(path string) string {
	if t := s.holder(path); t != nil {
		return t.Dir
	}
	return ""
}

// Original returns the file that path is a copy of, or else path.
func (s *Set) Original(path string) string {
	if t := s.holder(path); t != nil && t.copied[path] != "" {
		return t.copied[path]
	}
	return path
}

// Name returns what reports call a real path: its way from the working folder,
// or its source's address and its path there.
func (s *Set) Name(path string) string {
	path = s.Original(path)
	if t := s.holder(path); t != nil {
		return t.name + filepath.ToSlash(strings.TrimSuffix(path[len(t.Dir):], string(filepath.Separator)+downloaded))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.workDir == "" {
		s.workDir = paths.Real(".")
	}
	if rel, err := filepath.Rel(s.workDir, path); err == nil {
		path = rel
	}
	return filepath.ToSlash(path)
}

// Explain returns err with the names of reports in place of real paths.
func (s *Set) Explain(err error) error {
	if err == nil {
		return nil
	}
	if fault, ok := err.(*document.Error); ok { //nolint:errorlint // a wrapped one must keep its context
		return &document.Error{File: s.Name(fault.File), Line: fault.Line, Err: s.Explain(fault.Err)}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.temp == "" || !strings.Contains(err.Error(), s.temp) {
		return err
	}
	text := err.Error()
	for dir, t := range s.made {
		text = strings.NewReplacer(filepath.Join(dir, downloaded), t.name, dir, t.name).Replace(text)
	}
	return errors.New(text)
}

// Path returns the real path of name, which is written from the folder from, or
// from the top if it starts with a slash. It must exist, and lie in the tree.
func (t *Tree) Path(from, name string) (string, error) {
	if strings.HasPrefix(name, "/") {
		from = t.Dir
	}
	path := paths.Real(filepath.Join(from, filepath.FromSlash(name)))
	if !paths.Within(t.Dir, path) {
		return "", fmt.Errorf("%s leads out of its source", name)
	}
	if err := t.CheckSubmodules(path); err != nil {
		return "", err
	}
	if _, err := os.Stat(path); err != nil {
		return "", absentError(name)
	}
	return path, nil
}

// ErrSubmodule is the error for a path whose files are those of another repository, and are not there.
var ErrSubmodule = errors.New("is in a Git submodule, which is not checked out")

// CheckSubmodules returns [ErrSubmodule] if a real path lies in a submodule whose files the tree lacks.
func (t *Tree) CheckSubmodules(path string) error {
	for _, submodule := range t.submodules {
		if paths.Within(filepath.Join(t.Dir, submodule), path) {
			return fmt.Errorf("%s %w", filepath.ToSlash(path[len(t.Dir)+1:]), ErrSubmodule)
		}
	}
	return nil
}

// ChartFolder returns the folder of the chart that is all of an artifact: the top, or the only one in it.
func (t *Tree) ChartFolder() string {
	entries, _ := os.ReadDir(t.Dir)
	if len(entries) == 1 {
		return filepath.Join(t.Dir, entries[0].Name())
	}
	return t.Dir
}

type absentError string

func (a absentError) Error() string { return string(a) + ": no such file or folder in its source" }
func (absentError) Unwrap() error   { return fs.ErrNotExist }

// downloaded is the name of a download in its tree.
const downloaded = "download.yaml"

// Download returns the path of a file that holds a URL's body.
func (s *Set) Download(ctx context.Context, url string) (string, error) {
	return do(s, "url "+url, func() (string, error) {
		if s.Fetcher == nil {
			return "", helm.ErrNoFetch
		}
		data, err := s.Fetcher.Download(ctx, url)
		if err != nil {
			return "", err
		}
		t, err := s.write(helm.Redact(url), map[string][]byte{downloaded: data})
		if err != nil {
			return "", err
		}
		return filepath.Join(t.Dir, downloaded), nil
	})
}

// Artifact returns the files of an artifact in a registry.
func (s *Set) Artifact(ctx context.Context, image string) (*Tree, error) {
	return do(s, "oci "+image, func() (*Tree, error) {
		if s.Fetcher == nil {
			return nil, helm.ErrNoFetch
		}
		files, err := s.Fetcher.Files(ctx, image, "")
		if err != nil {
			return nil, err
		}
		return s.write("oci://"+image, files)
	})
}

func (s *Set) write(name string, files map[string][]byte) (*Tree, error) {
	t, err := s.Empty(name)
	if err != nil {
		return nil, err
	}
	for file, data := range files {
		if !filepath.IsLocal(file) {
			return nil, fmt.Errorf("%s leads out of its source", file)
		}
		path := filepath.Join(t.Dir, file)
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, data, 0o600)); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// Assemble returns a tree of copies, given the real path of each by its name in the tree.
func (s *Set) Assemble(name string, originals map[string]string) (*Tree, error) {
	return do(s, fmt.Sprintf("copies %x", sha256.Sum256(fmt.Append(nil, name, originals))), func() (*Tree, error) {
		files := map[string][]byte{}
		for file, original := range originals {
			var err error
			if files[file], err = s.Disk.Bytes(original); err != nil {
				return nil, err
			}
		}
		t, err := s.write(name, files)
		if err != nil {
			return nil, err
		}
		t.copied = map[string]string{}
		for file, original := range originals {
			t.copied[filepath.Join(t.Dir, file)] = s.Original(original)
		}
		return t, nil
	})
}

// Chart reads a chart's folder or archive, given its real path.
func (s *Set) Chart(path string) (*helm.Chart, error) {
	name := s.Name(path)
	if metadata := filepath.Join(path, "Chart.yaml"); s.Original(metadata) != metadata {
		name = strings.TrimSuffix(s.Name(metadata), "/Chart.yaml")
	}
	return helm.LoadWithin(s.Disk, path, name, s.Limit(path))
}

// Remedy returns the way out when a chart, a file or a repository could not be fetched.
func Remedy(err error) remedy.Steps {
	if failed, ok := errors.AsType[*gitError](err); ok {
		return remedy.Say("If the repository is on this machine, add --source %s=DIR.", failed.address).Then(Remedy(failed.err))
	}
	switch {
	case errors.Is(err, git.ErrNoCheckout):
		return nil
	case errors.Is(err, ErrSubmodule):
		return remedy.Say("Run `git submodule update --init --recursive` in a clone. If that does not hold the target, name it with --source URL=DIR.")
	case errors.Is(err, helm.ErrNoFetch):
		return remedy.Say("To have it fetched, leave out --no-fetch.")
	case errors.Is(err, fs.ErrNotExist), errors.Is(err, errors.ErrUnsupported):
		return remedy.Say("Correct the address or the version, or publish what they name.")
	case errors.Is(err, fs.ErrPermission):
		return remedy.Say("Store a login that may read it: with `docker login`, with `helm repo add`, or in ~/.git-credentials.")
	}
	return remedy.Say("Check the address, and that this machine can reach it, and run again.")
}
