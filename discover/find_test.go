package discover

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// describe prints a result one reference a line.
func describe(result *Result, err error) string {
	if err != nil {
		return "error: " + filepath.ToSlash(err.Error()) + "\n"
	}
	var out strings.Builder
	for _, ref := range result.References {
		o := ref.Origin
		fmt.Fprintf(&out, "%s:%d %s %s", o.File, o.Line, o.Via, cmp.Or(ref.Image, `""`))
		for _, s := range o.SetBy {
			fmt.Fprintf(&out, " <%s:%d %s>", s.File, s.Line, s.Key)
		}
		for _, flag := range []struct {
			on   bool
			word string
		}{
			{ref.Err != nil, "bad"}, {ref.Data, "data"}, {ref.Direct, "direct"}, {ref.Superseded, "superseded"},
			{ref.Workload != nil && ref.Workload.Partial, "partial"}, {ref.Platform != "", string(ref.Platform)},
		} {
			if flag.on {
				out.WriteString(" " + flag.word)
			}
		}
		out.WriteString("\n")
	}
	for _, unread := range result.Unread {
		if unread.Check == report.Unresolved {
			fmt.Fprintf(&out, "unresolved: %s:%d: %v\n", unread.Origin.File, unread.Origin.Line, unread.Err)
			continue
		}
		out.WriteString("unread: " + filepath.ToSlash(unread.Err.Error()) + "\n")
	}
	for _, note := range result.Notes {
		out.WriteString("note: " + note + "\n")
	}
	return out.String()
}

// TestFindCases unpacks each archive in testdata/find. A file called
// "find TARGET..." holds what those targets must give.
func TestFindCases(t *testing.T) {
	archives, _ := filepath.Glob("testdata/find/*.txtar")
	for _, path := range archives {
		t.Run(filepath.Base(path), func(t *testing.T) {
			archive, err := txtar.ParseFile(path)
			if err != nil {
				t.Fatal(err)
			}
			t.Chdir(t.TempDir())
			var runs []txtar.File
			for _, file := range archive.Files {
				if strings.HasPrefix(file.Name, "find ") {
					runs = append(runs, file)
				} else {
					saveFile(t, file.Name, string(file.Data))
				}
			}
			var opts Options
			if isFile(".archcheck.yaml") {
				if opts.Policy, err = policy.Load(".archcheck.yaml"); err != nil {
					t.Fatal(err)
				}
			}
			for _, run := range runs {
				if got := describe(Find(t.Context(), strings.Fields(run.Name)[1:], opts)); got != string(run.Data) {
					t.Errorf("%s gives\n%swant\n%s", run.Name, got, run.Data)
				}
			}
		})
	}
}

func saveFile(t testing.TB, name, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(name), 0o750); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func findInText(t testing.TB, text string) []Reference {
	t.Helper()
	result, err := Find(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(text)})
	if err != nil {
		t.Fatal(err)
	}
	return result.References
}

func TestMistypedPathsAreNotImages(t *testing.T) {
	t.Chdir(t.TempDir())
	saveFile(t, "app.old/x", "")
	for _, word := range []string{
		"chrat/", "charts/app", "nginx", "deploy.yaml", "deploy/app.yaml:12", "app-1.0.tgz", "./a:1", "~/a:1", "C:/charts/app",
		`charts\app`, "v1.2/chart", "app.old/chart", "k8s.d/app.YML", "ghcr.io/Acme/App:1", "https://acme.example/a.yaml", "vendor/chart", "",
	} {
		if _, err := Find(t.Context(), []string{word}, Options{}); err == nil || !strings.HasPrefix(err.Error(), word+":") {
			t.Errorf("%q: got %v, want an error that names it", word, err)
		}
	}
	for _, word := range []string{
		"nginx:1.27", "acme/app:v1", "ghcr.io/acme/app", "localhost/app", "127.0.0.1:5000/app", "10.0.0.1/app",
		"ghcr.io/acme/schema.json:1", "docker://nginx:1", "app@sha256:" + strings.Repeat("0", 64),
	} {
		if result, err := Find(t.Context(), []string{word}, Options{}); err != nil || !result.References[0].Direct {
			t.Errorf("%q: got %v, want an image", word, err)
		}
	}
}

func TestOddPodKeepsItsPlacement(t *testing.T) {
	refs := findInText(t, `kind: Pod
spec:
  overhead: {cpu: plenty}
  NodeSelector: {typo: x}
  nodeSelector: {kubernetes.io/arch: arm64, fast: true}
  volumes: [{name: a, emptyDir: {sizeLimit: big}}, {name: b, image: {reference: "acme/data:1"}}]
  containers:
    - {name: app, image: "acme/app:1", resources: {limits: {memory: 1 GB}}, command: [sleep, 60], env: [{name: X_IMAGE, value: "acme/x:1"}]}
`)
	if len(refs) != 3 {
		t.Fatalf("%d references", len(refs))
	}
	volume, app, mentioned := refs[0], refs[1], refs[2]
	got := fmt.Sprint(app.Workload.Pod.NodeSelector, len(app.Workload.Pod.Volumes), app.Container.Command, app.Workload.Partial)
	if want := "map[fast:true kubernetes.io/arch:arm64] 2 [sleep 60] false"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if volume.Workload != app.Workload || volume.Container != nil || mentioned.Workload != nil {
		t.Error("a volume's image is pulled by the pod and runs in no container; a variable's is not pulled by it")
	}
}

func TestStdinTakesAList(t *testing.T) {
	if refs := findInText(t, "acme/a:1 acme/b:2\n"); len(refs) != 2 || refs[1].Origin.File != stdinName {
		t.Errorf("got %+v", refs)
	}
}

// Damaged input may be refused or read, but a line that is given must exist.
func TestDamagedInputNeverPanics(t *testing.T) {
	archives, _ := filepath.Glob("testdata/find/*.txtar")
	random := rand.New(rand.NewPCG(1, 2))
	token := regexp.MustCompile(`"[^"\n]*"|[\w./-]+|\{[^{}]*\}|\[[^\[\]]*\]`)
	junk := []string{"null", "[]", "{}", "[null]", "[[]]", "[{}]", `""`, "1", "{a: }", `"$("`, `"-"`, `":"`, "image", "containers"}
	for _, path := range archives {
		archive, err := txtar.ParseFile(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, file := range archive.Files {
			spots := token.FindAllIndex(file.Data, -1)
			if len(spots) == 0 || strings.HasPrefix(file.Name, "find ") {
				continue
			}
			for range 3 * len(spots) {
				spot := spots[random.IntN(len(spots))]
				text := string(file.Data[:spot[0]]) + junk[random.IntN(len(junk))] + string(file.Data[spot[1]:])
				result, err := Find(t.Context(), []string{"-"}, Options{Stdin: strings.NewReader(text)})
				for i := 0; err == nil && i < len(result.References); i++ {
					if line := result.References[i].Origin.Line; line < 1 || line > strings.Count(text, "\n") {
						t.Fatalf("line %d of:\n%s", line, text)
					}
				}
			}
		}
	}
}

// imageFiles serves the files of one image.
type imageFiles struct {
	Fetcher
	files map[string][]byte
	err   error
}

func (f imageFiles) Files(context.Context, string, ...string) (map[string][]byte, error) {
	return f.files, f.err
}

func TestOpen(t *testing.T) {
	const image = "r.example/bundle:1"
	bundle := map[string]string{bundleTypeLabel: "registry+v1"}
	csv := []byte("kind: ClusterServiceVersion\nmetadata:\n  labels: {a: b}\nspec:\n  relatedImages: [{image: r.example/op:1}]\n")
	opts := Options{Fetcher: imageFiles{files: map[string][]byte{"manifests/csv": csv, "manifests/.indexignore": []byte("*.yaml"), "manifests/x.yaml": []byte("[")}}}

	if result, err := Open(t.Context(), image, map[string]string{"other": "label"}, opts); result != nil || err != nil {
		t.Errorf("a plain image gives %v, %v", result, err)
	}
	result, err := Open(t.Context(), image, bundle, opts)
	if got := describe(result, err); got != image+"!/manifests/csv:5 indirect r.example/op:1\n" {
		t.Fatalf("got %s", got)
	}
	if op := result.References[0].Operator; op.Labels["a"] != "b" || op.Origin.Line != 3 || op.RelatedImages[0] != "r.example/op:1" {
		t.Errorf("got %+v", op)
	}
	if result, err = Open(t.Context(), image, bundle, Options{Fetcher: imageFiles{err: fs.ErrPermission}}); err != nil || len(result.Unread) != 1 {
		t.Errorf("a refusal gives %v, %v", result, err)
	}
	if _, err = Open(t.Context(), image, bundle, Options{Fetcher: imageFiles{}}); err == nil {
		t.Error("an empty bundle passes")
	}
}

func BenchmarkFindManifests(b *testing.B) {
	for _, count := range []int{200, 2000} {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, `---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app%d}
spec:
  template:
    spec:
      containers:
        - name: app
          image: ghcr.io/acme/app%d:1.0
          args: [--listen=:8080]
`, i, i)
		}
		b.Run(fmt.Sprint(count), func(b *testing.B) {
			for b.Loop() {
				if refs := findInText(b, text.String()); len(refs) != count {
					b.Fatalf("%d references", len(refs))
				}
			}
		})
	}
}

func TestSQLiteCatalogOnDisk(t *testing.T) {
	t.Chdir(t.TempDir())
	const database = "SQLite format 3\x00\x10\x00"
	for name, data := range map[string]string{"index.db": database, "notes.db": database, "bundles.db": "\x00other"} {
		if err := os.WriteFile(name, []byte(data), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	const unopened = ":0: it is a SQLite catalog, which was not opened, so its bundles and their images are unchecked\n"
	for target, want := range map[string]string{
		".":          "unresolved: index.db" + unopened,
		"notes.db":   "unresolved: notes.db" + unopened,
		"bundles.db": "error: bundles.db: not a text file\n",
	} {
		if got := describe(Find(t.Context(), []string{target}, Options{})); got != want {
			t.Errorf("%s gives %q, want %q", target, got, want)
		}
	}
}
