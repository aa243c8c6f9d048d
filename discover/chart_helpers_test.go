package discover_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/discover"
)

// chartFiles are files by path. In a template, "POD image" stands for six
// lines of a pod, with the image on the last.
type chartFiles map[string]string

func metadata(name string, more ...string) string {
	return "apiVersion: v2\nname: " + name + "\nversion: 1.0.0\n" + strings.Join(append(more, ""), "\n")
}

func (files chartFiles) expanded() chartFiles {
	all := chartFiles{}
	for name, text := range files {
		pod := fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata: {name: %s}\nspec:\n  containers:\n  - image: ", strings.TrimSuffix(filepath.Base(name), ".yaml"))
		all[name] = strings.ReplaceAll(text, "POD ", pod)
	}
	return all
}

// write makes the files in a new working folder. The chart in c/ gets a Chart.yaml if it has none.
func (files chartFiles) write(t testing.TB) {
	t.Helper()
	t.Chdir(t.TempDir())
	all := chartFiles{"c/Chart.yaml": metadata("c")}
	maps.Copy(all, files.expanded())
	for name, text := range all {
		if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
}

func (files chartFiles) archive() string {
	var data bytes.Buffer
	zipped := gzip.NewWriter(&data)
	archive := tar.NewWriter(zipped)
	all := files.expanded()
	for _, name := range slices.Sorted(maps.Keys(all)) {
		_ = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(all[name]))})
		_, _ = archive.Write([]byte(all[name]))
	}
	_, _ = archive.Close(), zipped.Close()
	return data.String()
}

// described gives a line for each reference: what is written, where, and by which settings.
func described(result *discover.Result) []string {
	var lines []string
	for _, ref := range result.References {
		o := ref.Origin
		line := fmt.Sprintf("%s %s:%d", o.Written, o.File, o.Line)
		for _, s := range o.SetBy {
			line += fmt.Sprintf(" %s@%s:%d", s.Key, s.File, s.Line)
		}
		if r := ref.Retyped; r != nil {
			line += fmt.Sprintf(" (%s: %s as %s)", r.Setting.Key, r.Written, r.Rendered)
		}
		lines = append(lines, line)
	}
	return lines
}

// listed gives each reference as written, with its via and profile unless it is a plain container.
func listed(result *discover.Result) []string {
	var lines []string
	for _, ref := range result.References {
		lines = append(lines, strings.TrimSuffix(strings.TrimSpace(fmt.Sprint(ref.Origin.Written, " ", ref.Origin.Via, " ", ref.Origin.Profile)), " container"))
	}
	return lines
}

func findChart(t testing.TB, target string, opts discover.Options) *discover.Result {
	t.Helper()
	result, err := discover.Find(t.Context(), []string{target}, opts)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func wantLines(t testing.TB, got []string, want ...string) {
	t.Helper()
	if got, want := slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want)); !slices.Equal(got, want) {
		t.Errorf("got:\n  %s\nwant:\n  %s", strings.Join(got, "\n  "), strings.Join(want, "\n  "))
	}
}

func wantNote(t testing.TB, result *discover.Result, part string) {
	t.Helper()
	if notes := strings.Join(result.Notes, "\n"); !strings.Contains(notes, part) || part == "" && notes != "" {
		t.Errorf("the notes are %q, want %q", notes, part)
	}
}
