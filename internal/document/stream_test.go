package document

import (
	"fmt"
	"slices"
	"testing"

	"go.yaml.in/yaml/v3"
)

func TestEachObjectApartAgreesWithParse(t *testing.T) {
	const list = "apiVersion: v1\nitems:\n- kind: Pod\n  a: |\n    - x\n\n    items:\n# note\n-\n  kind: Node\nkind: List\n"
	for text, apart := range map[string]bool{
		list: true, list + list: true, list + "---\n" + list + "---\nkind: Pod": true,
		"items:\n  - a: 1\n  - a: 2\nkind: PodList":                                                  true,
		"items:\n- kind: List\n  items:\n  - kind: Pod\n- null\n- - kind: Job\n":                     true,
		"items: []\nkind: List\n":                                                                    true,
		"{\"items\": [\n{\"a\":\n1},\n\n {\"a\": 2}],\n\"kind\": \"PodList\"}\n{\"kind\": \"Node\"}": true,
		"kind: Fleet\nitems:\n- a: 1\n":                                                              false,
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
				*into = append(*into, fmt.Sprint(kind, object.Line, Value(object)))
			}
		}
		var got, want []string
		docs, _ := Parse("dump", []byte(text))
		for _, doc := range docs {
			EachObject(doc, record(&want))
		}
		if ok := EachObjectApart([]byte(text), record(&got)); ok != apart || (ok && !slices.Equal(got, want)) {
			t.Errorf("%q: got %q and %t, want %q and %t", text, got, ok, want, apart)
		}
	}
}
