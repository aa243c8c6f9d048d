package schedule

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/report"
)

func decode[T any](t testing.TB, text string) *T {
	t.Helper()
	docs, err := document.Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	out := new(T)
	if err := document.Decode(docs[0], out); err != nil {
		t.Fatal(err)
	}
	return out
}

func pod(t testing.TB, spec string, daemon bool) Pod {
	return NewPod(decode[corev1.PodSpec](t, "{"+spec+"}"), daemon)
}

func node(t testing.TB, name, arch, labels, spec string) *Node {
	return NewNode(decode[corev1.Node](t, fmt.Sprintf("{metadata: {name: %q, labels: {kubernetes.io/arch: %s, %s}}, spec: {%s}}", name, arch, labels, spec)))
}

func terms(list string) string {
	return "affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [" + list + "]}}}"
}

func term(requirements string) string { return "{matchExpressions: [" + requirements + "]}" }

const (
	onAMD64 = "{key: kubernetes.io/arch, operator: In, values: [amd64]}"
	onARM64 = "{key: kubernetes.io/arch, operator: In, values: [arm64]}"
	inZone  = "{key: zone, operator: In, values: [a]}"
	byName  = "{matchFields: [{key: metadata.name, operator: In, values: [n1]}]}"
)

func TestAdmits(t *testing.T) {
	const all = "linux/amd64, linux/arm/v6, linux/arm/v7, linux/arm64, windows/amd64"
	platforms, _ := platform.ParseList(all)
	for _, c := range []struct{ name, spec, want string }{
		{"nothing asked", "", all},
		{"selector", "nodeSelector: {kubernetes.io/arch: amd64}", "linux/amd64, windows/amd64"},
		{"beta labels", "nodeSelector: {beta.kubernetes.io/arch: amd64, beta.kubernetes.io/os: linux}", "linux/amd64"},
		{"one label for every 32-bit variant", "nodeSelector: {kubernetes.io/arch: arm}", "linux/arm/v6, linux/arm/v7"},
		{"an alias is no label", "nodeSelector: {kubernetes.io/arch: aarch64}", ""},
		{"spec.os", "os: {name: windows}", "windows/amd64"},
		{"other labels match", "nodeSelector: {disk: ssd}, " + terms(term(inZone+", {key: gpu, operator: DoesNotExist}")), all},
		{"names match", "nodeName: n2, " + terms(byName), all},
		{"terms are alternatives", terms(term(onARM64) + "," + term(onAMD64)), "linux/amd64, linux/arm64, windows/amd64"},
		{"requirements add up", terms(term(onARM64 + "," + onAMD64)), ""},
		{"an unknown label beside a known one", terms(term(onARM64 + "," + inZone)), "linux/arm64"},
		{"a term of unknown labels opens all", terms(term(onARM64) + "," + term(inZone)), all},
		{"selector and affinity add up", "nodeSelector: {kubernetes.io/arch: amd64}, " + terms(term(onARM64)), ""},
		{"NotIn", terms(term("{key: kubernetes.io/arch, operator: NotIn, values: [amd64, arm]}")), "linux/arm64"},
		{"an empty term matches nothing", terms("{}"), ""},
		{"an empty term beside another", terms("{}, " + term(onARM64)), "linux/arm64"},
		{"no terms", terms(""), ""},
		{"an unknown operator", terms(term("{key: kubernetes.io/arch, operator: in, values: [amd64]}")), ""},
		{"preferences never block", "affinity: {nodeAffinity: {preferredDuringSchedulingIgnoredDuringExecution: [{weight: 1, preference: " + term(onAMD64) + "}]}}", all},
	} {
		var got []report.Platform
		for _, p := range platforms {
			if pod(t, c.spec, false).Admits(p) {
				got = append(got, p)
			}
		}
		if platform.Join(got) != c.want {
			t.Errorf("%s: admits %q, want %q", c.name, platform.Join(got), c.want)
		}
	}
}

func TestSystems(t *testing.T) {
	for spec, want := range map[string]string{
		"": "linux windows",
		"nodeSelector: {kubernetes.io/os: windows}":                              "windows",
		"nodeSelector: {kubernetes.io/os: freebsd}":                              "freebsd",
		"nodeSelector: {kubernetes.io/os: Linux}":                                "",
		"nodeSelector: {kubernetes.io/os: linux, kubernetes.io/arch: loong64}":   "linux",
		terms(term("{key: kubernetes.io/os, operator: NotIn, values: [linux]}")): "windows",
	} {
		if got := strings.Join(pod(t, spec, false).Systems(), " "); got != want {
			t.Errorf("%s: got %q, want %q", spec, got, want)
		}
	}
}

func TestFits(t *testing.T) {
	taint := func(key, effect string) string {
		return "taints: [{key: " + key + ", value: '5', effect: " + effect + "}]"
	}
	for _, c := range []struct {
		name, node, pod string
		daemon, want    bool
	}{
		{"NoSchedule", taint("a", "NoSchedule"), "", false, false},
		{"NoExecute", taint("a", "NoExecute"), "", false, false},
		{"PreferNoSchedule", taint("a", "PreferNoSchedule"), "", false, true},
		{"Equal by default", taint("a", "NoSchedule"), "tolerations: [{key: a, value: '5'}]", false, true},
		{"another value", taint("a", "NoSchedule"), "tolerations: [{key: a}]", false, false},
		{"another effect", taint("a", "NoSchedule"), "tolerations: [{key: a, operator: Exists, effect: NoExecute}]", false, false},
		{"every taint", taint("a", "NoExecute"), "tolerations: [{operator: Exists}]", false, true},
		{"Gt", taint("a", "NoSchedule"), "tolerations: [{key: a, operator: Gt, value: '4'}]", false, true},
		{"Gt without a number", taint("a", "NoSchedule"), "tolerations: [{key: a, operator: Gt, value: x}]", false, false},
		{"cordon", "unschedulable: true", "", false, false},
		{"cordon tolerated", "unschedulable: true", "tolerations: [{key: node.kubernetes.io/unschedulable, operator: Exists}]", false, true},
		{"cordon and a DaemonSet", "unschedulable: true", "", true, true},
		{"control plane and a DaemonSet", taint("node-role.kubernetes.io/control-plane", "NoSchedule"), "", true, false},
		{"pressure and a DaemonSet", taint("node.kubernetes.io/disk-pressure", "NoSchedule"), "", true, true},
		{"no network and a DaemonSet", taint("node.kubernetes.io/network-unavailable", "NoSchedule"), "", true, false},
		{"no network and the host's", taint("node.kubernetes.io/network-unavailable", "NoSchedule"), "hostNetwork: true", true, true},
		{"the tolerations of every pod", taint("node.kubernetes.io/unreachable", "NoExecute"), "", false, true},
		{"nodeName skips NoSchedule", "unschedulable: true, " + taint("a", "NoSchedule"), "nodeName: n1", false, true},
		{"nodeName does not skip NoExecute", taint("a", "NoExecute"), "nodeName: n1", false, false},
		{"nodeName does not skip a selector", "", "nodeName: n1, nodeSelector: {zone: b}", false, false},
		{"another nodeName", "", "nodeName: n2", false, false},
		{"matchFields", "", terms(byName), false, true},
		{"matchFields of another", "", terms(strings.Replace(byName, "n1", "n2", 1)), false, false},
		{"a label", "", "nodeSelector: {zone: a}", false, true},
		{"an empty label is not an absent one", "", "nodeSelector: {worker: ''}", false, false},
		{"labels that the kubelet adds", "", "nodeSelector: {beta.kubernetes.io/arch: amd64, kubernetes.io/os: linux}", false, true},
	} {
		nodes := []*Node{node(t, "n1", "amd64", "zone: a", c.node)}
		if got := len(pod(t, c.pod, c.daemon).Fits(nodes)) == 1; got != c.want {
			t.Errorf("%s: fits is %v, want %v", c.name, got, c.want)
		}
	}
}

func TestUnbound(t *testing.T) {
	nodes := []*Node{node(t, "n1", "amd64", "", ""), node(t, "n2", "arm64", "", "")}
	for spec, want := range map[string]int{"nodeName: n1": 2, terms(byName): 2, "nodeName: n1, " + terms(term(onAMD64)): 1} {
		if got := len(pod(t, spec, false).Unbound().Fits(nodes)); got != want {
			t.Errorf("%s: fits %d nodes, want %d", spec, got, want)
		}
	}
}

func TestExplain(t *testing.T) {
	const plane = "taints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]"
	solo := []*Node{node(t, "solo", "amd64", "", plane)}
	for _, c := range []struct {
		name, spec string
		nodes      []*Node
		want       []string
	}{
		{"every obstacle at once", "nodeSelector: {node.kubernetes.io/worker: ''}", solo, []string{
			`0/1 nodes are available: 1 node(s) didn't match nodeSelector node.kubernetes.io/worker="", 1 node(s) had untolerated taint node-role.kubernetes.io/control-plane:NoSchedule`,
			"\n  - {key: \"node-role.kubernetes.io/control-plane\", operator: Exists, effect: NoSchedule}\n",
			"\n  kubectl taint node solo node-role.kubernetes.io/control-plane:NoSchedule-\n",
			"\n  kubectl label node solo node.kubernetes.io/worker= --overwrite\n",
		}},
		{"the remedy is for a node of the right architecture", "nodeSelector: {kubernetes.io/arch: arm64, zone: a}",
			[]*Node{node(t, "a", "amd64", "zone: a", ""), node(t, "b", "arm64", "", "unschedulable: true")},
			[]string{"0/2 nodes", "were cordoned", "kubectl uncordon b\n", "kubectl label node b zone=a"}},
		{"the nearest term", terms(term(onARM64) + "," + term("{key: spot, operator: DoesNotExist}")),
			[]*Node{node(t, "a", "amd64", "spot: x", "")}, []string{"node affinity spot DoesNotExist", "kubectl label node a spot- "}},
		{"an alias", "nodeSelector: {kubernetes.io/arch: x86_64}", solo, []string{"Nodes are labelled amd64, never x86_64."}},
		{"a sick node", "", []*Node{node(t, "a", "amd64", "", "taints: [{key: node.kubernetes.io/not-ready, effect: NoSchedule}]")}, []string{"kubectl describe node a"}},
		{"a node that is gone", "nodeName: old", solo, []string{"the node old, which is not among them"}},
		{"a name that a shell would run", "", []*Node{node(t, "a;\n  id", "amd64", "", "unschedulable: true")}, []string{"kubectl uncordon 'a; id'"}},
	} {
		refusal := pod(t, c.spec, false).Explain(c.nodes)
		got := refusal.Reason + "\n" + refusal.Remedy.String() + "\n"
		for _, want := range c.want {
			if !strings.Contains(got, want) {
				t.Errorf("%s: no %q in\n%s", c.name, want, got)
			}
		}
	}
}

// A pod has an obstacle on a node exactly when it does not fit, and a platform
// that it does not admit has no node that fits.
func TestExplanationsAgreeWithFits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	requirement := func() string {
		return fmt.Sprintf("{key: %s, operator: %s}", pick("kubernetes.io/arch", "zone", "size"),
			pick("In, values: [amd64, a]", "NotIn, values: [arm64, b]", "Exists", "DoesNotExist", "Gt, values: ['2']", "In"))
	}
	fitted := 0
	for range 2000 {
		n := node(t, pick("n1", "n2"), pick("amd64", "arm64"), pick("", "zone: a", "zone: b, size: '3'"),
			pick("", "", "unschedulable: true", "taints: [{key: a, effect: NoSchedule}]", "taints: [{key: a, effect: NoExecute}]"))
		spec := pick("", "", "nodeSelector: {zone: a}, ", "nodeName: n1, ", "os: {name: windows}, ") + pick("", "tolerations: [{key: a}], ") +
			pick("", terms(term(requirement())), terms(term(requirement()+","+requirement())+","+pick("{}", byName, term(requirement()))))
		p := pod(t, spec, random.IntN(2) == 0)
		fits := len(p.Fits([]*Node{n})) == 1
		if obstacles := p.obstacles(n); fits != (len(obstacles) == 0) || fits && !p.Admits(n.Platform) {
			t.Fatalf("%s on %v: fits is %v, admits is %v, obstacles are %v", spec, n.object, fits, p.Admits(n.Platform), obstacles)
		}
		if fits {
			fitted++
		}
	}
	if fitted < 200 || fitted > 1800 {
		t.Errorf("%d of 2000 fit, which tests little", fitted)
	}
}

func BenchmarkFits5000Nodes(b *testing.B) {
	nodes := make([]*Node, 5000)
	for i := range nodes {
		nodes[i] = node(b, fmt.Sprint("n", i), "amd64", "zone: a", "taints: [{key: a, effect: NoSchedule}]")
	}
	p := pod(b, "tolerations: [{key: a}], "+terms(term(onAMD64+","+inZone)), false)
	for b.Loop() {
		p.Fits(nodes)
	}
}
