// Package phrase words the counts, lists and positions that messages share.
package phrase

import (
	"fmt"
	"strings"
)

// Count returns "1 image" or "2 images".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins items with commas.
func List[T ~string](items []T) string {
	words := make([]string, len(items))
	for i, item := range items {
		words[i] = string(item)
	}
	return strings.Join(words, ", ")
}

// Some is [List] for up to most items. A longer list gives "a, b and 5 more".
func Some[T ~string](items []T, most int) string {
	if len(items) <= most {
		return List(items)
	}
	return fmt.Sprintf("%s and %d more", List(items[:most-1]), len(items)-most+1)
}

// Position returns FILE:LINE, or the file alone when the line is not known.
func Position(file string, line int) string {
	if file == "" || line <= 0 {
		return file
	}
	return fmt.Sprintf("%s:%d", file, line)
}
