package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/internal/kube/cluster"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

// ReadNodes reads what "kubectl get nodes" prints as YAML or JSON, for
// [verify.Options]. The path "-" is stdin.
func ReadNodes(path string, stdin io.Reader) ([]corev1.Node, error) {
	return cluster.ReadNodes(path, stdin)
}

// ClusterOptions say where nodes and pods are read from.
type ClusterOptions struct {
	// Dumps are files that hold what "kubectl get nodes,pods" prints. "-" is the
	// Stdin of [Options.Discover]. Without any, the API server is asked.
	Dumps []string
	// The rest are kubectl's flags of the same names.
	Kubeconfig, Context, Namespace string
	AllNamespaces                  bool
}

// Cluster is the nodes and pods of a cluster at one moment.
type Cluster struct {
	opts     verify.Options
	snapshot *cluster.Snapshot
	// fault is set in place of snapshot if the API server did not answer.
	fault *cluster.Error
}

// OpenCluster reads a cluster, and changes nothing there. Having no pods is an
// error. An API server that fails is not: [Cluster.Diagnose] reports it.
func OpenCluster(ctx context.Context, from ClusterOptions, opts Options) (*Cluster, error) {
	if opts.Client == nil {
		return nil, errNoClient
	}
	near := "."
	if len(from.Dumps) > 0 {
		near = from.Dumps[0]
	}
	p, err := opts.loadPolicy(opts.policyFile(near))
	if err != nil {
		return nil, err
	}
	c := &Cluster{opts: opts.verify(p)}
	if len(from.Dumps) > 0 {
		c.snapshot, err = from.readDumps(ctx, opts.Discover.Stdin)
	} else {
		c.snapshot, err = from.readLive(ctx)
	}
	if err != nil && !errors.As(err, &c.fault) {
		return nil, err
	}
	return c, nil
}

// Deep reports whether [Cluster.Diagnose] may read layers.
func (c *Cluster) Deep() bool { return c.opts.Policy.Deep }

// Diagnose explains why pods do not run, as [verify.Diagnose] describes.
func (c *Cluster) Diagnose(ctx context.Context) (*report.Report, error) {
	if c.fault != nil {
		r := &report.Report{SchemaVersion: report.SchemaVersion, Findings: []report.Finding{{
			Check: report.Unreachable, Severity: report.Error, Message: c.fault.Error(), Remedy: c.fault.Remedy(),
		}}}
		r.Sort()
		r.Judge(c.opts.FailOn)
		return r, nil
	}
	opts := c.opts
	if opts.Nodes == nil {
		opts.Nodes = c.snapshot.Nodes
	}
	pods := make([]verify.Pod, len(c.snapshot.Pods))
	for i, pod := range c.snapshot.Pods {
		pods[i] = verify.Pod(pod)
	}
	r, err := verify.Diagnose(ctx, pods, opts)
	if err != nil {
		return nil, err
	}
	r.Notes = append(r.Notes, c.snapshot.Notes...)
	return r, nil
}

func (o ClusterOptions) readDumps(ctx context.Context, stdin io.Reader) (*cluster.Snapshot, error) {
	if stdin == nil && slices.Contains(o.Dumps, "-") {
		return nil, errors.New("-: there is no standard input to read")
	}
	where := strings.Join(o.Dumps, ", ")
	if where == "-" {
		where = "standard input"
	}
	snapshot, err := promptly(ctx, where, func() (*cluster.Snapshot, error) { return cluster.ReadDump(o.Dumps, stdin) })
	if err != nil {
		return nil, err
	}
	if o.Namespace != "" && !o.AllNamespaces {
		elsewhere := func(p cluster.Pod) bool { return cmp.Or(p.Object.Namespace, "default") != o.Namespace }
		snapshot.Pods = slices.DeleteFunc(snapshot.Pods, elsewhere)
		where = "the namespace " + o.Namespace + " of " + where
	}
	if len(snapshot.Pods) == 0 {
		return nil, fmt.Errorf("no pods in %s: diagnose reads what kubectl get nodes,pods -A -o yaml prints", where)
	}
	return snapshot, nil
}

func (o ClusterOptions) readLive(ctx context.Context) (*cluster.Snapshot, error) {
	client, err := cluster.NewClient(cluster.Options{Kubeconfig: o.Kubeconfig, Context: o.Context, Namespace: o.Namespace, AllNamespaces: o.AllNamespaces})
	if err != nil {
		return nil, err
	}
	snapshot, err := client.Read(ctx)
	switch {
	case err != nil:
		return nil, err
	case len(snapshot.Pods) == 0 && client.Namespace != "":
		return nil, fmt.Errorf("no pods in the namespace %s: choose another with -n, or all with -A", client.Namespace)
	case len(snapshot.Pods) == 0:
		return nil, errors.New("no pods in the cluster")
	case client.Namespace != "" && o.Namespace == "":
		snapshot.Notes = append(snapshot.Notes, "Only the namespace "+client.Namespace+" was read: -A reads all.")
	}
	return snapshot, nil
}
