//go:build e2e

package e2e

import (
	"fmt"
	"io"
	"net/http/cgi"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/archcheck/archcheck/internal/testing/chartrepo"
	"github.com/archcheck/archcheck/internal/testing/gitserver"
)

// TestKustomizeAgrees holds what archcheck builds to what the real kustomize, helm and git do.
func TestKustomizeAgrees(t *testing.T) {
	s := newSandbox(t)
	// Unlike Go, git would send even loopback requests to the sandbox's closed proxy.
	s.env = append(s.env, "no_proxy=127.0.0.1", "NO_PROXY=127.0.0.1")
	pod := func(name, image string) string {
		return fmt.Sprintf("apiVersion: v1\nkind: Pod\nmetadata:\n  name: %s\nspec:\n  containers:\n    - name: main\n      image: %s\n", name, image)
	}
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	chart := func(folder string) {
		s.write(folder+"/Chart.yaml", "{apiVersion: v2, name: shop, version: 1.0.0, appVersion: local}")
		s.write(folder+"/values.yaml", "image: {repository: r.io/shop, tag: ''}\nside: default")
		s.write(folder+"/templates/a.yaml", pod("{{ .Release.Name }}", "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"))
		s.write(folder+"/templates/b.yaml", pod("side", "r.io/{{ .Release.Namespace }}/side:{{ .Values.side }}"))
		s.write(folder+"/templates/c.yaml", pod("test\n  annotations: {helm.sh/hook: test}", "r.io/test:1"))
		s.write(folder+"/templates/d.yaml", pod("hook\n  annotations: {helm.sh/hook: pre-install}", "r.io/hook:1"))
		s.write(folder+"/crds/e.yaml", pod("crd", "r.io/crd:1"))
	}
	chart("shop")
	for _, version := range []string{"1.0.0", "1.1.0"} {
		must(chartrepo.Publish(s.path("web"), s.path("shop"), "", version))
	}
	s.write("web/file.yaml", pod("file", "r.io/file:1"))
	s.write("web/patch.yaml", pod("operator", "r.io/patched:1"))
	for _, version := range []string{"1", "2"} {
		s.write("git/org/operator.git/base/kustomization.yaml", "resources: [pod.yaml]")
		s.write("git/org/operator.git/base/pod.yaml", pod("operator", "r.io/operator:"+version))
		s.write("git/org/operator.git/release/kustomization.yaml", "{resources: [../base], namePrefix: cc-, images: [{name: r.io/operator, newName: r.io/released}]}")
		s.write("git/org/operator.git/mirror/kustomization.yaml", "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, images: [{name: r.io/file, newTag: mirrored}]}")
		_, err := gitserver.Commit(s.path("git/org/operator.git"), "v"+version)
		must(err)
	}
	web := httptest.NewServer(gitserver.Handler(s.path("web")))
	defer web.Close()
	git := httptest.NewServer(&cgi.Handler{
		Path: s.command("git").Path, Args: []string{"http-backend"}, Stderr: io.Discard,
		Env: []string{"GIT_PROJECT_ROOT=" + s.path("git"), "GIT_HTTP_EXPORT_ALL=1"},
	})
	defer git.Close()

	const shop = "name: shop, repo: WEB, version: 1.0.0, releaseName: shop"
	chart("local/charts/shop")
	s.write("inner/kustomization.yaml", "helmCharts: [{name: shop, repo: "+web.URL+", version: 1.0.0, releaseName: shop}]")
	for name, kustomization := range map[string]string{
		"tag":        `resources: ["GIT//base?ref=v1"]`,
		"head":       `resources: ["GIT/base"]`,
		"nested":     `{resources: ["GIT//release?ref=v1"], images: [{name: r.io/released, newTag: "9"}]}`,
		"file":       `{resources: [WEB/file.yaml, "GIT//base?ref=main"], patches: [{path: WEB/patch.yaml}]}`,
		"component":  `{resources: [WEB/file.yaml], components: ["GIT//mirror?ref=v2"]}`,
		"newest":     `helmCharts: [{name: shop, repo: WEB}]`,
		"override":   `helmCharts: [{` + shop + `, valuesFile: a.yaml, valuesInline: {image: {tag: inline}}, namespace: own, includeCRDs: true}]`,
		"merge":      `helmCharts: [{` + shop + `, valuesFile: a.yaml, valuesInline: {image: {tag: inline}}, valuesMerge: merge, skipTests: true}]`,
		"defaults":   `helmCharts: [{` + shop + `, valuesInline: {side: inline}, valuesMerge: merge}]`,
		"replace":    `helmCharts: [{` + shop + `, valuesFile: a.yaml, valuesInline: {image: {tag: inline}}, valuesMerge: replace, skipHooks: true}]`,
		"additional": `{namespace: outer, helmCharts: [{` + shop + `, valuesInline: {side: inline}, additionalValuesFiles: [a.yaml]}]}`,
		"local":      `{helmCharts: [{name: shop, releaseName: shop}], images: [{name: r.io/shop, newName: r.io/mirror}]}`,
		"inherited":  `{namespace: above, resources: [../inner]}`,
		"outer":      `{resources: [../inner], patches: [{target: {name: side}, patch: '[{"op": "replace", "path": "/spec/containers/0/image", "value": "r.io/patched:2"}]'}]}`,
	} {
		s.write(name+"/a.yaml", "{image: {tag: file}, side: file}")
		s.write(name+"/kustomization.yaml", strings.NewReplacer("WEB", web.URL, "GIT", git.URL+"/org/operator.git").Replace(kustomization))
		containers := func(target string) (found []string) {
			for _, image := range s.report(0, "images", target).Images {
				for _, origin := range image.Origins {
					found = append(found, origin.Name+" "+image.Image)
				}
			}
			slices.Sort(found)
			return found
		}
		ours := containers(name) // first, since kustomize leaves what it pulls in the folder
		s.write("built.yaml", s.run("kustomize", "build", "--enable-helm", name))
		if theirs := containers("built.yaml"); !slices.Equal(ours, theirs) {
			t.Errorf("%s: archcheck finds %v, and kustomize builds %v", name, ours, theirs)
		}
	}
}
