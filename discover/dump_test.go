package discover_test

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/discover"
)

func TestLargeDumpGivesWhatASmallOneDoes(t *testing.T) {
	const dump = `apiVersion: v1
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: {name: settings}
  data: {helper: "acme/helper:1"}
- apiVersion: v1
  kind: Pod
  metadata: {name: app}
  spec:
    containers:
    - name: app
      image: acme/app:1
      env:
      - name: RELATED_IMAGE_HELPER
        valueFrom: {configMapKeyRef: {name: settings, key: helper}}
kind: List
`
	const ownItems = "---\napiVersion: acme.example/v1\nkind: Fleet\nmetadata: {name: fleet}\nitems:\n- image: acme/fleet:1\n"
	file := filepath.Join(t.TempDir(), "dump.yaml")
	find := func(text string) (found []string) {
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		result, err := discover.Find(t.Context(), []string{file}, discover.Options{})
		if err != nil {
			t.Fatal(err)
		}
		for _, ref := range result.References {
			found = append(found, fmt.Sprint(ref.Image, ref.Origin))
		}
		return slices.Sorted(slices.Values(found))
	}
	padding := strings.Repeat("# "+strings.Repeat("x", 1022)+"\n", 5<<10)
	for text, count := range map[string]int{dump: 2, dump + ownItems: 3} {
		if small, large := find(text), find(text+padding); len(small) != count || !slices.Equal(small, large) {
			t.Errorf("small: %q\nlarge: %q", small, large)
		}
	}
}
