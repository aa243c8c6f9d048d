package document

import (
	"fmt"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestEachObjectInAgreesWithParse(t *testing.T) {
	const list = "apiVersion: v1\nitems:\n- kind: Pod\n  a: |\n    - x\n\n    items:\n# note\n-\n  kind: Node\nkind: List\n"
	for text, apart := range map[string]bool{
		list: true, list + list: true, list + "---\n" + list + "---\nkind: Pod": true,
		"items:\n  - a: 1\n  - a: 2\nkind: PodList":                                                  true,
		"items:\n- kind: List\n  items:\n  - kind: Pod\n- null\n- - kind: Job\n":                     true,
		"items: []\nkind: List\n":                                                                    true,
		"{\"items\": [\n{\"a\":\n1},\n\n {\"a\": 2}],\n\"kind\": \"PodList\"}\n{\"kind\": \"Node\"}": true,
		"items:\n- &a {kind: Pod}\n- *a\n":                                                           false,
		"items:\n- {kind: Pod, a: \"x\n- y\"}\n":                                                     false,
		"items:\n- kind: Pod\n- a: [\n":                                                              false,
		"{items: [{kind: Pod}]}":                                                                     false,
		`[{"kind": "Pod"}]`:                                                                          false,
		`{"items": null}`:                                                                            false,
		`{"items": [{"kind": "Pod"}, {"kind": `:                                                      false,
		"{\"items\": [{\"kind\": \"Pod\"}]}\n---\na: 1":                                              false,
	} {
		record := func(into *[]string) func(*yaml.Node, string) {
			return func(object *yaml.Node, kind string) {
				if seen := fmt.Sprint(kind, object.Line, Value(object)); !slices.Contains(*into, seen) {
					*into = append(*into, seen)
				}
			}
		}
		var got, want []string
		docs, wantErr := Parse("dump", []byte(text))
		for _, doc := range docs {
			EachObject(doc, record(&want))
		}
		err := EachObjectIn("dump", []byte(text), record(&got))
		if fmt.Sprint(err) != fmt.Sprint(wantErr) || (err == nil && !slices.Equal(got, want)) {
			t.Errorf("%q: got %q and %v, want %q and %v", text, got, err, want, wantErr)
		}
		outlines, ok := split([]byte(text))
		if ok = ok && visitOutlines(outlines, record(&got)); ok != apart {
			t.Errorf("%q: parsed apart is %t", text, ok)
		}
	}
}
