// Package paths names files as reports and messages show them.
package paths

import (
	"os"
	"path/filepath"
)

// Relative names an absolute path from the working folder, where such a name
// leads to the same file. Any other path is returned as it is.
func Relative(path string) string {
	working, err := os.Getwd()
	if err != nil {
		return path
	}
	short, err := filepath.Rel(working, path)
	// Through a linked working folder, ".." leads somewhere else.
	if err == nil && (filepath.IsLocal(short) || Same(short, path)) {
		return short
	}
	return path
}

// Same reports whether two paths lead to one existing file or folder.
func Same(a, b string) bool {
	first, errA := os.Stat(a)
	second, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(first, second)
}

// Real returns path from the root, with its symbolic links resolved if it exists.
func Real(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// Within reports whether path is dir or lies below it, going by their names.
func Within(dir, path string) bool {
	dir, _ = filepath.Abs(dir)
	path, _ = filepath.Abs(path)
	below, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(below)
}
