// Package spelling helps with a mistyped name.
package spelling

import (
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

// Hint says which of the valid names was probably meant. When none is close, it
// lists them all, the nearest first.
func Hint[T ~string](typed string, valid []T) string {
	names, near := rank(typed, valid)
	if near {
		return fmt.Sprintf("did you mean %q?", names[0])
	}
	return "use one of " + strings.Join(names, ", ")
}

// Near returns the valid name that is nearest, and whether it is close.
func Near(typed string, valid []string) (string, bool) {
	names, near := rank(typed, valid)
	return names[0], near
}

// rank sorts the valid names, the nearest first, and says whether that one is close.
func rank[T ~string](typed string, valid []T) (names []string, near bool) {
	fold := strings.NewReplacer("-", "", "_", "", " ", "")
	typed = fold.Replace(strings.ToLower(typed[:min(len(typed), 100)]))
	distance := func(name string) int {
		name = fold.Replace(strings.ToLower(name))
		d := levenshtein.ComputeDistance(typed, name)
		oneIsPrefix := strings.HasPrefix(name, typed) || strings.HasPrefix(typed, name)
		if len(typed) >= 3 && oneIsPrefix {
			return min(d, 2)
		}
		return d
	}
	names = make([]string, len(valid))
	for i, name := range valid {
		names[i] = string(name)
	}
	slices.SortStableFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	return names, distance(names[0]) <= max(2, len(typed)/3)
}
