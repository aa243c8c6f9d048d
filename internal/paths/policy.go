package paths

import (
	"os"
	"path/filepath"
)

// PolicyName is the usual name of a policy file.
const PolicyName = ".archcheck.yaml"

// PolicyIn returns the path of the policy file in a folder, or "" if it has none.
func PolicyIn(folder string) string {
	for _, name := range []string{PolicyName, ".archcheck.yml"} {
		// A broken link counts, since it must be an error rather than no policy.
		path := filepath.Join(folder, name)
		if _, err := os.Lstat(path); err == nil {
			return path
		}
	}
	return ""
}
