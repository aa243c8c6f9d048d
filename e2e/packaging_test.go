//go:build e2e

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

// installed returns a sandbox with archcheck on PATH, and a chart whose image is
// sound in the namespace prod and lacks arm64 in the default one.
func installed(t *testing.T) *sandbox {
	t.Helper()
	s := newSandbox(t)
	s.env = append(s.env, "PATH="+filepath.Dir(binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
	registry := s.registry()
	app := registry.Repo("acme/app")
	app.Release("prod")
	app.Image(testregistry.Image{Tag: "default", Platform: "linux/amd64"})
	s.write("my chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n")
	s.write("my chart/templates/pod.yaml", `apiVersion: v1
kind: Pod
metadata: {name: app}
spec:
  containers:
    - name: app
      image: `+registry.Host+"/acme/app:{{ .Release.Namespace }}\n")
	return s
}

func inCheckout(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("..", name))
	if err != nil {
		t.Fatal(err)
	}
	return path
}

func readFile(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestHelmPlugin(t *testing.T) {
	s := installed(t)
	// A copy, so that no binary left in the checkout is picked up.
	for _, name := range []string{"plugin.yaml", "packaging/helm-plugin.sh"} {
		s.write("plugin/"+name, readFile(t, inCheckout(t, name)))
	}
	s.run("helm", "plugin", "install", s.path("plugin"))

	var failed report.Report
	out := s.exits(1, "helm", "archcheck", "verify", "my chart", "-o", "json").stdout
	if err := json.Unmarshal([]byte(out), &failed); err != nil || failed.Result != report.Fail {
		t.Errorf("%v in:\n%s", err, out)
	}
	// Helm takes this flag off the command line.
	s.run("helm", "archcheck", "verify", "my chart", "--namespace", "prod")
	s.exits(2, "helm", "archcheck", "verify", "no/such/chart/")
}

func TestActionScript(t *testing.T) {
	s := installed(t)
	s.env = append(s.env, "RUNNER_TEMP="+t.TempDir(), "GITHUB_OUTPUT="+s.path("output"), "GITHUB_STEP_SUMMARY="+s.path("summary"),
		"INPUT_TARGETS=my chart\n", "INPUT_SARIF_FILE=out.sarif", "INPUT_DEEP=false", "INPUT_PLATFORMS=")
	script := inCheckout(t, "packaging/action.sh")

	out := s.exits(1, "bash", script).stdout
	for text, want := range map[string]string{
		out:                              "\n::error file=my chart/templates/pod.yaml,line=7,",
		readFile(t, s.path("output")):    "exit-code=1\n",
		readFile(t, s.path("summary")):   "## archcheck: FAIL",
		readFile(t, s.path("out.sarif")): `"uri": "my%20chart/templates/pod.yaml"`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
	s.env = append(s.env, "INPUT_ARGS=--namespace=prod\n--set=note=a b; $(false)")
	s.run("bash", script)
}
