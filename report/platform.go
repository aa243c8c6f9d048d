package report

import "github.com/archcheck/archcheck/internal/oci/platform/syntax"

// ParsePlatform reads a platform as a person writes it: in any case, with aliases
// such as aarch64, and with or without the OS. An unknown name is an error.
func ParsePlatform(text string) (Platform, error) {
	p, err := syntax.Parse(text)
	return Platform(p), err
}
