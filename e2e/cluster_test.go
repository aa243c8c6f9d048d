//go:build e2e

package e2e

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	cryptorand "crypto/rand"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
	"github.com/archcheck/archcheck/report"
)

// controlPlane is etcd and an API server on loopback. It has no kubelet, so its
// nodes are only objects and the tests write the status of its pods.
type controlPlane struct {
	*sandbox
	url    string
	client *http.Client
}

// startControlPlane leaves a kubeconfig with the contexts admin, which is the
// current one, and guest, who has no rights.
func startControlPlane(t *testing.T) *controlPlane {
	s := newSandbox(t)
	store, peer, address := "http://"+s.freeAddress(), "http://"+s.freeAddress(), s.freeAddress()
	s.serve("etcd", "--data-dir=etcd", "--listen-client-urls="+store, "--advertise-client-urls="+store,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)

	key, err := ecdsa.GenerateKey(elliptic.P256(), cryptorand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	der, err := x509.MarshalECPrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	s.write("accounts.key", string(pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: der})))
	s.write("tokens.csv", "admin-token,admin,1,system:masters\nguest-token,guest,2\n")
	host, port, _ := net.SplitHostPort(address)
	s.serve("kube-apiserver", "--etcd-servers="+store, "--bind-address="+host, "--advertise-address="+host, "--secure-port="+port,
		"--cert-dir=certs", "--token-auth-file=tokens.csv", "--authorization-mode=RBAC", "--service-cluster-ip-range=10.0.0.0/24",
		"--service-account-issuer=https://"+address, "--service-account-key-file=accounts.key", "--service-account-signing-key-file=accounts.key",
		// These wait for controllers, which are not running.
		"--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition")

	s.write("kubeconfig", fmt.Sprintf(`
clusters: [{name: local, cluster: {server: "https://%s", certificate-authority: certs/apiserver.crt}}]
users: [{name: admin, user: {token: admin-token}}, {name: guest, user: {token: guest-token}}]
contexts: [{name: admin, context: {cluster: local, user: admin}}, {name: guest, context: {cluster: local, user: guest}}]
current-context: admin`, address))
	s.env = append(s.env, "KUBECONFIG="+s.path("kubeconfig"))
	c := &controlPlane{sandbox: s, url: "https://" + address}
	s.eventually(func() error {
		config, err := clientcmd.BuildConfigFromFlags("", s.path("kubeconfig"))
		if err != nil {
			return err
		}
		if c.client, err = rest.HTTPClientFor(config); err != nil {
			return err
		}
		if err = c.call(http.MethodGet, "/readyz", nil); err == nil {
			err = c.call(http.MethodGet, "/api/v1/namespaces/default", nil)
		}
		return err
	})
	return c
}

func (c *controlPlane) call(method, path string, body []byte) error {
	req, err := http.NewRequestWithContext(c.t.Context(), method, c.url+path, bytes.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer func() { _ = resp.Body.Close() }()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && resp.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s %s: %s", method, path, answer)
	}
	return err
}

// send writes an object, and returns the JSON that was sent.
func (c *controlPlane) send(method, path string, object metav1.Object) []byte {
	c.t.Helper()
	body, err := json.Marshal(object)
	if err == nil {
		err = c.call(method, path, body)
	}
	if err != nil {
		c.t.Fatal(err)
	}
	return body
}

// schedule starts the scheduler, waits until it has tried every pod, and
// returns the names of those that it found no node for.
func (c *controlPlane) schedule() (refused []string) {
	c.serve("kube-scheduler", "--kubeconfig=kubeconfig", "--secure-port=0", "--leader-elect=false", "--kube-api-qps=500", "--kube-api-burst=500")
	c.eventually(func() error {
		var pods corev1.PodList
		if err := json.Unmarshal([]byte(c.run("kubectl", "get", "--raw", "/api/v1/pods")), &pods); err != nil {
			return err
		}
		refused = nil
		for _, pod := range pods.Items {
			if pod.Spec.NodeName != "" {
				continue
			}
			if len(pod.Status.Conditions) == 0 || pod.Status.Conditions[0].Reason != corev1.PodReasonUnschedulable {
				return fmt.Errorf("the scheduler has not tried %s", pod.Name)
			}
			refused = append(refused, pod.Name)
		}
		return nil
	})
	slices.Sort(refused)
	return refused
}

func newNode(name, os, arch string) *corev1.Node {
	room := corev1.ResourceList{"pods": resource.MustParse("1000"), "cpu": resource.MustParse("4"), "memory": resource.MustParse("8Gi")}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{
			"kubernetes.io/os": os, "beta.kubernetes.io/os": os, "kubernetes.io/arch": arch, "beta.kubernetes.io/arch": arch,
		}},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room},
	}
}

func newPod(name, image string) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: image}}},
	}
}

// culprits returns the names of the objects that a check faults, sorted.
func culprits(r *report.Report, check report.Check) []string {
	var names []string
	for _, f := range r.Findings {
		for _, origin := range f.Origins {
			if f.Check == check {
				names = append(names, origin.Name)
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// dice makes nodes and pods from a few labels and taints, so that they often meet.
type dice struct{ *rand.Rand }

const pools = 10

var (
	labelValues = map[string][]string{
		"kubernetes.io/arch": {"amd64", "arm64", "arm"}, "beta.kubernetes.io/arch": {"amd64", "arm64"},
		"kubernetes.io/os": {"linux", "linux", "windows"}, "zone": {"a", "b"}, "worker": {""}, "size": {"2", "8"},
	}
	taintKeys = []string{"dedicated", "node-role.kubernetes.io/control-plane", corev1.TaintNodeNotReady, corev1.TaintNodeUnschedulable}
	effects   = []corev1.TaintEffect{"NoSchedule", "NoExecute", "PreferNoSchedule"}
)

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) label() (key, value string) {
	key = pick(d, slices.Sorted(maps.Keys(labelValues))...)
	return key, pick(d, labelValues[key]...)
}

func (d dice) node(i int) *corev1.Node {
	node := newNode(fmt.Sprint("node", i), pick(d, labelValues["kubernetes.io/os"]...), pick(d, labelValues["kubernetes.io/arch"]...))
	node.Labels["pool"] = fmt.Sprint(i % pools)
	for _, key := range []string{"zone", "worker", "size"} {
		if d.IntN(3) > 0 {
			node.Labels[key] = pick(d, labelValues[key]...)
		}
	}
	for _, k := range d.Perm(len(taintKeys))[:d.IntN(3)] {
		node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: taintKeys[k], Value: pick(d, "", "x"), Effect: pick(d, effects...)})
	}
	node.Spec.Unschedulable = d.IntN(5) == 0
	return node
}

func (d dice) term() (term corev1.NodeSelectorTerm) {
	for range pick(d, 0, 1, 1, 1, 2, 2) {
		key, value := d.label()
		r := corev1.NodeSelectorRequirement{Key: key, Operator: pick[corev1.NodeSelectorOperator](d, "In", "In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")}
		switch r.Operator {
		case "In", "NotIn":
			r.Values = []string{value, pick(d, labelValues[key]...)}
		case "Gt", "Lt":
			r.Key, r.Values = "size", []string{pick(d, "2", "4", "8")}
		}
		term.MatchExpressions = append(term.MatchExpressions, r)
	}
	if d.IntN(6) == 0 {
		term.MatchFields = []corev1.NodeSelectorRequirement{{
			Key: "metadata.name", Operator: pick[corev1.NodeSelectorOperator](d, "In", "NotIn"), Values: []string{fmt.Sprint("node", d.IntN(2*pools))},
		}}
	}
	return term
}

func (d dice) pod(name, image string) *corev1.Pod {
	pod := newPod(name, image)
	spec := &pod.Spec
	spec.NodeSelector = map[string]string{}
	if d.IntN(4) > 0 { // among all the nodes, nearly every pod would find one
		spec.NodeSelector["pool"] = fmt.Sprint(d.IntN(pools))
	}
	if key, value := d.label(); d.IntN(3) == 0 {
		spec.NodeSelector[key] = value
	}
	affinity := &corev1.NodeAffinity{}
	if terms := []corev1.NodeSelectorTerm{d.term(), d.term()}[:d.IntN(3)]; len(terms) > 0 {
		affinity.RequiredDuringSchedulingIgnoredDuringExecution = &corev1.NodeSelector{NodeSelectorTerms: terms}
	}
	if d.IntN(4) == 0 {
		affinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.PreferredSchedulingTerm{{Weight: 1, Preference: d.term()}}
	}
	spec.Affinity = &corev1.Affinity{NodeAffinity: affinity}
	for range d.IntN(4) {
		toleration := corev1.Toleration{Key: pick(d, taintKeys...), Operator: "Exists", Effect: pick(d, "", pick(d, effects...))}
		switch d.IntN(8) {
		case 0:
			toleration.Key = ""
		case 1, 2, 3:
			toleration.Operator, toleration.Value = pick[corev1.TolerationOperator](d, "", "Equal"), pick(d, "", "x")
		}
		spec.Tolerations = append(spec.Tolerations, toleration)
	}
	return pod
}

func TestUnschedulableAgreesWithTheScheduler(t *testing.T) {
	const count = 600 // more than one page of the API
	c := startControlPlane(t)
	image := testregistry.New(t, testregistry.Options{}).Repo("acme/app").Release("1",
		"linux/amd64", "linux/arm64", "linux/arm/v7", "windows/amd64", "windows/arm64", "windows/arm/v7")
	d := dice{rand.New(rand.NewPCG(2026, 1))}
	for i := range 2 * pools {
		c.send(http.MethodPost, "/api/v1/nodes", d.node(i))
	}
	manifests := map[string][]byte{}
	for i := range count {
		pod := d.pod(fmt.Sprint("pod", i), image)
		manifests[pod.Name] = c.send(http.MethodPost, "/api/v1/namespaces/default/pods", pod)
	}
	refused := c.schedule()
	t.Logf("the scheduler refused %d of %d pods", len(refused), count)
	if len(refused) < count/4 || len(refused) > count*3/4 {
		t.Fatal("that is too lopsided to test much")
	}
	// verify gets the pods as they were written, before the API server saw them.
	c.write("pods.json", string(bytes.Join(slices.Collect(maps.Values(manifests)), []byte("\n"))))
	c.write("nodes.yaml", c.run("kubectl", "get", "nodes", "-o", "yaml"))
	c.write("dump.json", c.run("kubectl", "get", "nodes,pods", "-A", "-o", "json"))
	for _, command := range []string{"verify --nodes nodes.yaml pods.json", "verify --nodes dump.json dump.json", "diagnose dump.json", "diagnose"} {
		faulted := culprits(c.report(1, strings.Fields(command)...), report.Unschedulable)
		for name, manifest := range manifests {
			if got, want := slices.Contains(faulted, name), slices.Contains(refused, name); got != want {
				t.Errorf("%s: unschedulable is %v, and for the scheduler %v: %s", command, got, want, manifest)
			}
		}
	}
}

func TestDiagnoseAgainstTheAPIServer(t *testing.T) {
	c := startControlPlane(t)
	reg := testregistry.New(t, testregistry.Options{})
	sound, armOnly := reg.Repo("acme/app").Release("1"), reg.Repo("acme/arm").Release("1", "linux/arm64")
	solo := newNode("solo", "linux", "amd64")
	solo.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: "NoSchedule"}}
	c.send(http.MethodPost, "/api/v1/nodes", solo)
	c.run("kubectl", "create", "namespace", "calm")
	add := func(namespace string, pod *corev1.Pod, phase corev1.PodPhase, waiting string) {
		path := "/api/v1/namespaces/" + namespace + "/pods"
		pod.Spec.NodeName = "solo"
		c.send(http.MethodPost, path, pod)
		state := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: waiting}}
		if waiting == "" {
			state = corev1.ContainerState{Running: &corev1.ContainerStateRunning{}}
		}
		pod.Status = corev1.PodStatus{Phase: phase, ContainerStatuses: []corev1.ContainerStatus{{Name: "main", State: state, Ready: waiting == ""}}}
		c.send(http.MethodPut, path+"/"+pod.Name+"/status", pod)
	}
	add("calm", newPod("healthy", sound), corev1.PodRunning, "")
	add("default", newPod("crashing", armOnly), corev1.PodRunning, "CrashLoopBackOff")
	add("default", newPod("scaffold", "controller:latest"), corev1.PodPending, "ImagePullBackOff")
	greedy := newPod("greedy", sound)
	greedy.Spec.Tolerations = []corev1.Toleration{{Operator: "Exists"}}
	greedy.Spec.Containers[0].Resources.Requests = corev1.ResourceList{"cpu": resource.MustParse("64")}
	c.send(http.MethodPost, "/api/v1/namespaces/default/pods", greedy)
	c.send(http.MethodPost, "/api/v1/namespaces/default/pods", newPod("intolerant", sound))
	c.schedule()

	found := c.report(1, "diagnose", "-A")
	for check, want := range map[report.Check]string{
		report.PlatformMissing: "crashing", report.Placeholder: "scaffold", report.Unschedulable: "intolerant", report.Unexplained: "greedy",
	} {
		if got := culprits(found, check); !slices.Equal(got, []string{want}) {
			t.Errorf("%s faults %q, want %s", check, got, want)
		}
	}
	says := func(code int, text string, args ...string) {
		t.Helper()
		if got := c.exits(code, "archcheck", args...); !strings.Contains(got.stdout+got.stderr, text) {
			t.Errorf("%q does not say %q:\n%s%s", args, text, got.stdout, got.stderr)
		}
	}
	says(1, "Insufficient cpu", "diagnose")
	says(0, "1 pod", "diagnose", "-n", "calm")
	says(2, "no pods", "diagnose", "-n", "empty")
	says(3, "forbidden", "diagnose", "--context", "guest")

	// Someone who may list pods but not nodes still gets the scheduler's word.
	c.run("kubectl", "create", "role", "reader", "--verb=list", "--resource=pods")
	c.run("kubectl", "create", "rolebinding", "reader", "--role=reader", "--user=guest")
	c.eventually(func() error { return c.command("kubectl", "--context=guest", "get", "pods").Run() })
	found = c.report(1, "diagnose", "--context", "guest")
	if got := culprits(found, report.Unschedulable); !slices.Equal(got, []string{"intolerant"}) {
		t.Errorf("without nodes, unschedulable faults %q", got)
	}
}
