package policy

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/spelling"
)

// decoder reads values of the expected shapes. It keeps the first fault and
// returns zero values after one, so that callers need not check each step.
type decoder struct {
	file string
	err  error
}

// value is a node, and the key that it stands under, for messages.
type value struct {
	*yaml.Node
	key string
}

func (d *decoder) fail(v value, format string, args ...any) {
	if d.err == nil {
		d.err = &document.Error{File: d.file, Line: v.Line, Err: fmt.Errorf(format, args...)}
	}
}

// entries calls read for each key of a map. An empty value is an empty map.
func (d *decoder) entries(v value, read func(key, item value)) {
	if document.IsNull(v.Node) {
		return
	}
	if !document.IsMap(v.Node) {
		d.fail(v, "%s must be a map of keys and values, not %s", v.key, shape(v))
		return
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(v.Content, 2) {
		key := value{pair[0], v.key}
		if first, repeated := lines[key.Value]; repeated {
			d.fail(key, "duplicate key %q: it is already set at line %d", key.Value, first)
		}
		lines[key.Value] = key.Line
		read(key, value{pair[1], key.Value})
	}
}

// fields gives the reader for each key that a map may have.
type fields map[string]func(value)

func (d *decoder) object(v value, known fields, required ...string) {
	d.entries(v, func(key, item value) {
		if read, ok := known[key.Value]; ok {
			read(item)
		} else if d.err == nil {
			d.fail(key, "unknown key %q in %s: %s", key.Value, v.key, spelling.Hint(key.Value, slices.Sorted(maps.Keys(known))))
		}
	})
	for _, key := range required {
		if document.Get(v.Node, key) == nil {
			d.fail(v, "%s needs the key %q", v.key, key)
		}
	}
}

// list reads each item of a list. An empty value is an empty list.
func list[T any](d *decoder, v value, read func(value) T) []T {
	switch {
	case document.IsNull(v.Node):
		return nil
	case v.Kind == yaml.ScalarNode:
		d.fail(v, "%s must be a list: write %s: [%s]", v.key, v.key, v.Value)
		return nil
	case !document.IsList(v.Node):
		d.fail(v, "%s must be a list, not a map: start each item with a dash", v.key)
		return nil
	}
	var items []T
	for _, node := range v.Content {
		items = append(items, read(value{node, "an item of " + v.key}))
	}
	return items
}

// filled is [list] for keys where an empty list could mean "none" or "any".
func filled[T any](d *decoder, v value, read func(value) T) []T {
	items := list(d, v, read)
	if len(items) == 0 {
		d.fail(v, "%s is empty: list at least one, or remove the key", v.key)
	}
	return items
}

// text returns a scalar as it is written, so that YAML typing changes nothing.
func (d *decoder) text(v value) string {
	text := strings.TrimSpace(document.String(v.Node))
	if v.Kind != yaml.ScalarNode {
		d.fail(v, "%s must be a single value, not %s", v.key, shape(v))
	} else if text == "" {
		d.fail(v, "%s is empty", v.key)
	}
	return text
}

// boolean also takes YAML 1.1's words, which Helm and Kubernetes users write.
func (d *decoder) boolean(v value) bool {
	switch strings.ToLower(d.text(v)) {
	case "true", "yes", "on":
		return true
	case "false", "no", "off":
	default:
		d.fail(v, "%s must be true or false, not %q", v.key, v.Value)
	}
	return false
}

func oneOf[T ~string](d *decoder, v value, what string, valid ...T) T {
	word := T(strings.ToLower(d.text(v)))
	if d.err == nil && !slices.Contains(valid, word) {
		d.fail(v, "unknown %s %q: %s", what, v.Value, spelling.Hint(v.Value, valid))
	}
	return word
}

// path resolves a file's name against the policy's folder. The file must exist.
func (d *decoder) path(v value) string {
	path := filepath.FromSlash(d.text(v))
	if strings.Contains(v.Value, "://") {
		d.fail(v, "%s must be the path of a file, not an address", v.key)
	}
	if !filepath.IsAbs(path) {
		path = filepath.Join(filepath.Dir(d.file), path)
	}
	if info, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		d.fail(v, "%s does not exist: paths are relative to the policy file", path)
	} else if err != nil {
		d.fail(v, "%w", err)
	} else if info.IsDir() {
		d.fail(v, "%s is a folder, not a file", path)
	}
	return path
}

func shape(v value) string {
	switch {
	case document.IsMap(v.Node):
		return "a map"
	case document.IsList(v.Node):
		return "a list"
	default:
		return fmt.Sprintf("%.40q", v.Value)
	}
}
