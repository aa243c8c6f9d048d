// Package embedded finds text that looks like an image reference in a program.
//
// Go lays its strings end to end, so neither end of a reference is marked. What
// is found here may have other text stuck to its host and to its tag, and only
// a list of hosts and a registry's tags can tell where it starts and stops.
package embedded

import (
	"bytes"
	"regexp"
	"slices"
)

const (
	// MaxCandidates is how many are kept of one program.
	MaxCandidates = 512
	// maxName is the most that is kept before the colon. maxRest holds a tag of
	// 128 characters and a digest.
	maxName, maxRest = 255, 128 + len("@sha256:") + 64
)

// candidate matches HOST/PATH:TAG or HOST/PATH@sha256:HEX, from the last host on.
var candidate = regexp.MustCompile(`[a-z0-9.-]{1,64}(\.[a-z]{2,}|:\d{2,5})(/[a-z0-9]+([._-]+[a-z0-9]+)*)+(@sha256:[0-9a-f]{64}|:\w[\w.-]{0,127}(@sha256:[0-9a-f]{64})?)$`)

var inName, inRest = set("abcdefghijklmnopqrstuvwxyz0123456789._-/"), set("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")

func set(members string) (in [256]bool) {
	for _, b := range []byte(members) {
		in[b] = true
	}
	return in
}

// Scanner is written a program from start to end. It looks only at the bytes
// around colons, so that it keeps up with decompression. The zero value is ready.
type Scanner struct {
	// pending is the text that is not yet scanned, after seen bytes that are
	// kept to look back at.
	pending []byte
	seen    int
	found   []string
}

func (s *Scanner) Write(p []byte) (int, error) {
	s.pending = append(s.pending, p...)
	if len(s.pending) > 16<<10 {
		s.scan(len(s.pending) - maxRest - 1)
	}
	return len(p), nil
}

// Finish returns the candidates in what was written, and makes the scanner ready again.
func (s *Scanner) Finish() []string {
	s.scan(len(s.pending))
	found := s.found
	*s = Scanner{pending: s.pending[:0]}
	return found
}

// scan looks at the colons before end.
func (s *Scanner) scan(end int) {
	for at := s.seen; at < end && len(s.found) < MaxCandidates; at++ {
		next := bytes.IndexByte(s.pending[at:end], ':')
		if next < 0 {
			break
		}
		at += next
		if text := around(s.pending, at); text != "" && !slices.Contains(s.found, text) {
			s.found = append(s.found, text)
		}
	}
	from := max(0, end-maxName)
	s.pending, s.seen = append(s.pending[:0], s.pending[from:]...), end-from
}

// around returns the candidate whose name ends at a colon, or "".
func around(text []byte, colon int) string {
	const marker = "@sha256"
	name := bytes.TrimSuffix(text[max(0, colon-maxName):colon], []byte(marker))
	pinned := len(name) < min(colon, maxName)
	start := len(name)
	for start > 0 && (inName[name[start-1]] || isPort(name[start-1:])) {
		start--
	}
	if bytes.IndexByte(name[start:], '/') < 0 {
		return ""
	}
	rest := text[colon+1 : min(len(text), colon+1+maxRest)]
	end := 0
	for end < len(rest) && inRest[rest[end]] {
		end++
	}
	switch {
	case pinned:
		end = min(end, 64)
	case bytes.HasPrefix(rest[end:], []byte(marker+":")):
		end = min(len(rest), end+len(marker)+1+64)
	default:
		end = min(end, 128)
	}
	return string(candidate.Find(text[max(0, colon-maxName)+start : colon+1+end]))
}

// isPort reports whether text starts with a colon, digits and a slash.
func isPort(text []byte) bool {
	if text[0] != ':' {
		return false
	}
	rest := bytes.TrimLeft(text[1:], "0123456789")
	return len(rest) < len(text)-2 && bytes.HasPrefix(rest, []byte("/"))
}
