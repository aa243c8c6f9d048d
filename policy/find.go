package policy

import (
	"os"
	"path/filepath"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/paths"
)

// FileName is the name of a policy file. [Find] also accepts .archcheck.yml.
const FileName = ".archcheck.yaml"

// Find returns the path of the policy for a target, or "" if there is none. It
// is the nearest one from the target's folder up to the root of its Git
// repository, or else the working folder's. A target that is not on disk has
// only the latter. The path is relative to the working folder where it can be.
func Find(target string) string {
	if ref, _ := imageref.ParseAny(target); ref.OnDisk() {
		target = ref.Path
	}
	info, err := os.Stat(target)
	if err != nil {
		return In(".")
	}
	if !info.IsDir() {
		target = filepath.Dir(target)
	}
	folder, err := filepath.Abs(target)
	if err != nil {
		return In(".")
	}
	for {
		if path := In(folder); path != "" {
			return paths.Relative(path)
		}
		parent := filepath.Dir(folder)
		if parent == folder || exists(filepath.Join(folder, ".git")) || shared(parent) {
			return In(".")
		}
		folder = parent
	}
}

// In returns the path of the policy file in a folder, or "" if it has none.
func In(folder string) string {
	for _, name := range []string{FileName, ".archcheck.yml"} {
		if path := filepath.Join(folder, name); exists(path) {
			return path
		}
	}
	return ""
}

// exists counts a broken link, which must be an error rather than no policy.
func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// shared reports whether folder is like /tmp, where anyone could leave a policy.
func shared(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && info.Mode()&os.ModeSticky != 0
}
