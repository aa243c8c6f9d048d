package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/archcheck/archcheck/internal/kube/schedule"
	"github.com/archcheck/archcheck/internal/oci/platform"
)

func TestReadNodes(t *testing.T) {
	const arm = `"metadata": {"name": "a", "labels": {"kubernetes.io/arch": "arm"}}`
	const node = `{"apiVersion": "v1", "kind": "Node", ` + arm + `}`
	for _, c := range []struct{ name, text, want string }{
		{"one node", node, "linux/arm/v7"},
		{"kubectl's list", `{"kind": "List", "items": [` + node + `, {"kind": "Pod", "spec": 3}]}`, "linux/arm/v7"},
		{"the API server's list", `{"kind": "NodeList", "items": [{` + arm + `}]}`, "linux/arm/v7"},
		{"jq's array", "[" + node + "]", "linux/arm/v7"},
		{"a stream with beta labels and nodeInfo", `
kind: Node
metadata: {name: a, labels: {beta.kubernetes.io/arch: arm64, gpu: true}}
---
kind: Node
metadata: {name: b}
status: {nodeInfo: {architecture: amd64, operatingSystem: windows}}`, "linux/arm64, windows/amd64"},
		{"two lists joined by cat", `
apiVersion: v1
items: [{kind: Node, metadata: {name: a, labels: {kubernetes.io/arch: arm64}}}]
kind: List
apiVersion: v1
items: [{kind: Node, metadata: {name: b, labels: {kubernetes.io/arch: amd64}}}]
kind: List
metadata: {resourceVersion: ""}`, "linux/amd64, linux/arm64"},
		{"nothing", "", "<stdin>: holds no Node"},
		{"kubectl's table", "NAME   STATUS\nsolo   Ready\n", "holds no Node"},
		{"another group's Node", `{"apiVersion": "longhorn.io/v1beta2", "kind": "Node", ` + arm + `}`, "holds no Node"},
		{"no architecture", "\nkind: Node\nmetadata: {name: a}", "<stdin>:2: the Node a has neither"},
		{"no name", "kind: Node", "has no metadata.name"},
		{"a misspelt effect", `{"kind": "Node", ` + arm + `, "spec": {"taints": [{"key": "a", "effect": "noschedule"}]}}`, "needs a key, and the effect"},
		{"taints as a map", `{"kind": "Node", ` + arm + `, "spec": {"taints": {"key": "a"}}}`, "is not a list"},
		{"cut short", "kind: Node\nmetadata: {name: a", "invalid YAML"},
	} {
		nodes, err := ReadNodes("-", strings.NewReader(c.text))
		got := platform.Join(schedule.Platforms(schedule.NewNodes(nodes)))
		if err == nil && got != c.want || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %q and %v, want %q", c.name, got, err, c.want)
		}
	}
}

func TestOwners(t *testing.T) {
	const others = `
---
{kind: ReplicaSet, metadata: {name: adopted, namespace: ns, ownerReferences: [{kind: Deployment, name: web}]}}
---
{kind: ReplicaSet, metadata: {name: alone-7d9f8c6b5, namespace: ns}}
---
{kind: Job, metadata: {name: manual, namespace: ns, ownerReferences: [{kind: CronJob, name: backup}]}}`
	owned := func(kind, name string) string { return "ownerReferences: [{kind: " + kind + ", name: " + name + "}]" }
	const created = ", creationTimestamp: 2026-01-01T00:00:05Z"
	for metadata, want := range map[string]string{
		"":                                     "Pod p",
		owned("Node", "solo"):                  "Pod p",
		owned("StatefulSet", "db-7d9f8c6b5"):   "StatefulSet db-7d9f8c6b5",
		owned("ReplicaSet", "adopted"):         "Deployment web",
		owned("ReplicaSet", "alone-7d9f8c6b5"): "ReplicaSet alone-7d9f8c6b5",
		owned("ReplicaSet", "a-b-7d9f8c6b5"):   "Deployment a-b",
		owned("ReplicaSet", "web-frontend"):    "ReplicaSet web-frontend",
		owned("ReplicaSet", "web-abc") + ", labels: {pod-template-hash: abc}":          "Deployment web",
		owned("ReplicaSet", "web-abc") + ", labels: {rollouts-pod-template-hash: abc}": "Rollout web",
		owned("Job", "manual"):                    "CronJob backup",
		owned("Job", "backup-29453760") + created: "CronJob backup",
		owned("Job", "backup-20260101") + created: "Job backup-20260101",
		"ownerReferences: [{kind: ConfigMap, name: c}, {kind: DaemonSet, name: d, controller: true}]": "DaemonSet d",
	} {
		snapshot, err := ReadDump([]string{"-"}, strings.NewReader("kind: Pod\nmetadata: {name: p, namespace: ns, "+metadata+"}"+others))
		if err != nil {
			t.Fatal(err)
		}
		if origin := snapshot.Pods[0].Origin; origin.Kind+" "+origin.Name != want {
			t.Errorf("%s: owned by %s %s, want %s", metadata, origin.Kind, origin.Name, want)
		}
	}
}

func TestReadDump(t *testing.T) {
	const pod = "kind: Pod\nmetadata: {name: p}\nspec:\n  containers:\n  - name: c\n    image: app\n"
	snapshot, err := ReadDump([]string{"-"}, strings.NewReader(pod+"---\n"+pod))
	if err != nil || len(snapshot.Pods) != 1 || snapshot.Pods[0].Origin.Line != 8 || snapshot.Pods[0].Lines["c"] != 13 {
		t.Errorf("a pod given twice: got %+v and %v", snapshot, err)
	}
	if _, err = ReadDump([]string{"-"}, strings.NewReader(pod+"status: Running")); err == nil || !strings.Contains(err.Error(), "<stdin>:1: the Pod p is not valid") {
		t.Errorf("a broken pod: got %v", err)
	}
	if _, err = ReadDump([]string{"-"}, strings.NewReader("kind: Pod\n---\n"+pod)); err == nil || !strings.Contains(err.Error(), "no metadata.name") {
		t.Errorf("a pod without a name: got %v", err)
	}
	snapshot, err = ReadDump([]string{"-"}, strings.NewReader(pod+strings.Replace(pod, "name: p", "name: q", 1)))
	if err != nil || len(snapshot.Pods) != 2 {
		t.Errorf("two pods joined by cat: got %+v and %v", snapshot, err)
	}
}

// connect returns a client of an API server that answers with handler.
func connect(t *testing.T, opts Options, handler http.HandlerFunc) *Client {
	t.Helper()
	return connectAs(t, "{token: secret}", opts, handler)
}

func connectAs(t *testing.T, user string, opts Options, handler http.HandlerFunc) *Client {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet || r.Header.Get("Authorization") != "Bearer secret" || r.FormValue("limit") == "" {
			t.Errorf("want a paged GET with the token, got %s %s", r.Method, r.URL)
		}
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	opts.Kubeconfig = filepath.Join(t.TempDir(), "config")
	config := fmt.Sprintf(`
clusters: [{name: c, cluster: {server: %s/proxy, insecure-skip-tls-verify: true}}]
users: [{name: u, user: %s}]
contexts: [{name: one, context: {cluster: c, user: u}}, {name: two, context: {cluster: c, user: u, namespace: team}}]
current-context: one`, server.URL, user)
	if err := os.WriteFile(opts.Kubeconfig, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	client, err := NewClient(opts)
	if err != nil {
		t.Fatal(err)
	}
	return client
}

func answer(w http.ResponseWriter, item, next string) {
	_, _ = fmt.Fprintf(w, `{"metadata": {"continue": %q}, "items": [{"metadata": {"name": %q}}]}`, next, item)
}

const execVersion = "client.authentication.k8s.io/v1"

// TestMain lets the test binary be a kubeconfig's credential plugin.
func TestMain(m *testing.M) {
	switch os.Getenv("PLUGIN") {
	case "slow":
		time.Sleep(time.Second)
		os.Exit(1)
	case "token":
		fmt.Printf(`{"apiVersion": %q, "kind": "ExecCredential", "status": {"token": "secret"}}`, execVersion)
	default:
		m.Run()
	}
}

func TestCredentialPlugins(t *testing.T) {
	read := func(ctx context.Context, command, mode string) error {
		user := fmt.Sprintf("{exec: {apiVersion: %s, interactiveMode: Never, command: %q, env: [{name: PLUGIN, value: %s}]}}", execVersion, command, mode)
		_, err := connectAs(t, user, Options{}, func(w http.ResponseWriter, _ *http.Request) { answer(w, "x", "") }).Read(ctx)
		return err
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	if err := read(t.Context(), self, "token"); err != nil {
		t.Errorf("a plugin that gives a token: %v", err)
	}
	if err := read(t.Context(), "absent-plugin", "token"); err == nil || !strings.Contains(err.Error(), "absent-plugin not found") {
		t.Errorf("a plugin that is not installed: got %v", err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	if err := read(ctx, self, "slow"); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a plugin that outlasts the time limit: got %v", err)
	}
}

func TestNamespaces(t *testing.T) {
	for opts, want := range map[Options]string{
		{}:                                    "/proxy/api/v1/namespaces/default/pods",
		{Context: "two"}:                      "/proxy/api/v1/namespaces/team/pods",
		{Context: "two", Namespace: "mine"}:   "/proxy/api/v1/namespaces/mine/pods",
		{Context: "two", AllNamespaces: true}: "/proxy/api/v1/pods",
	} {
		snapshot, err := connect(t, opts, func(w http.ResponseWriter, r *http.Request) { answer(w, r.URL.Path, "") }).Read(t.Context())
		if err != nil || snapshot.Pods[0].Object.Name != want || snapshot.Nodes[0].Name != "/proxy/api/v1/nodes" {
			t.Errorf("%+v: got %+v and %v, want %s", opts, snapshot, err, want)
		}
	}
}

func TestPagesSurviveExpiryAndOverload(t *testing.T) {
	faults := []int{http.StatusTooManyRequests, http.StatusGone}
	snapshot, err := connect(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.FormValue("continue") == "":
			answer(w, "first", "a+b=")
		case len(faults) > 0:
			w.WriteHeader(faults[0])
			faults = faults[1:]
		default:
			answer(w, r.FormValue("continue"), "")
		}
	}).Read(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, pod := range snapshot.Pods {
		names = append(names, pod.Object.Name)
	}
	if !slices.Equal(names, []string{"first", "a+b="}) || len(snapshot.Nodes) != 2 {
		t.Errorf("got the pods %q and %d nodes", names, len(snapshot.Nodes))
	}
}

func TestRefusals(t *testing.T) {
	for _, c := range []struct {
		resource   string
		status     int
		body, want string
	}{
		{"pods", 403, `{"message": "pods is forbidden"}`, "pods is forbidden (HTTP 403)"},
		{"pods", 401, "", "Unauthorized (HTTP 401)"},
		{"pods", 200, "<html>log in</html>", "not a Kubernetes list"},
		{"pods", 200, "{}", "not a Kubernetes list"},
		{"pods", 200, `{"metadata": {"continue": "x"}, "items": []}`, "the same page"},
		{"pods", 302, "", "HTTP 302"},
		{"nodes", 404, "", "cannot list nodes"},
		{"nodes", 403, `{"message": "nodes is forbidden"}`, ""},
	} {
		snapshot, err := connect(t, Options{}, func(w http.ResponseWriter, r *http.Request) {
			if !strings.HasSuffix(r.URL.Path, c.resource) {
				answer(w, "x", "")
				return
			}
			w.Header().Set("Location", "/elsewhere")
			w.WriteHeader(c.status)
			_, _ = fmt.Fprint(w, c.body)
		}).Read(t.Context())
		if c.want == "" {
			if err != nil || len(snapshot.Pods) != 1 || len(snapshot.Notes) != 1 {
				t.Errorf("%+v: want the pods and a note, got %+v and %v", c, snapshot, err)
			}
		} else if fault, ok := errors.AsType[*Error](err); !ok || !strings.Contains(fault.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}
