package policy

import (
	"os"
	"path/filepath"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/paths"
)

// FileName is the name of a policy file. [Find] also accepts .archcheck.yml.
const FileName = paths.PolicyName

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
		return paths.PolicyIn(".")
	}
	if !info.IsDir() {
		target = filepath.Dir(target)
	}
	folder, err := filepath.Abs(target)
	if err != nil {
		return paths.PolicyIn(".")
	}
	for {
		if path := paths.PolicyIn(folder); path != "" {
			return paths.Relative(path)
		}
		parent := filepath.Dir(folder)
		if parent == folder || isRepositoryRoot(folder) || shared(parent) {
			return paths.PolicyIn(".")
		}
		folder = parent
	}
}

func isRepositoryRoot(folder string) bool {
	_, err := os.Lstat(filepath.Join(folder, ".git"))
	return err == nil
}

// shared reports whether folder is like /tmp, where anyone could leave a policy.
func shared(folder string) bool {
	info, err := os.Stat(folder)
	return err == nil && info.Mode()&os.ModeSticky != 0
}
