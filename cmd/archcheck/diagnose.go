package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/internal/kube/cluster"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
	"github.com/archcheck/archcheck/verify"
)

type diagnoseFlags struct {
	cluster      cluster.Options
	requirements requirementFlags
	policyFile   string
	registry     registryFlags
	out          outputFlags
}

func newDiagnose() *cobra.Command {
	var f diagnoseFlags
	cmd := &cobra.Command{
		Use:   "diagnose [DUMP...]",
		Short: "Explain why a cluster's pods do not run",
		Long: `For each pod that is Pending, cannot pull or is crash-looping, name its owner
and the culprit: a platform that its node needs, a private, absent or
placeholder image, a taint or a selector, or with --deep a wrong binary.

A DUMP is what "kubectl get nodes,pods -A -o yaml" prints, in a file or on
standard input (-). Given none, archcheck lists the nodes and pods of the
current kubeconfig's cluster. It changes nothing there.`,
		Example: `  archcheck diagnose -A
  archcheck diagnose --context edge -n monitoring --deep
  kubectl get nodes,pods -A -o yaml | archcheck diagnose -`,
		RunE: f.run,
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.cluster.Kubeconfig, "kubeconfig", "", "kubeconfig `FILE` (default: $KUBECONFIG, or ~/.kube/config)")
	flags.StringVar(&f.cluster.Context, "context", "", "`NAME` of the kubeconfig's context (default: its current one)")
	flags.StringVarP(&f.cluster.Namespace, "namespace", "n", "", "only the pods of `NAMESPACE` (default: the context's, or all of a dump)")
	flags.BoolVarP(&f.cluster.AllNamespaces, "all-namespaces", "A", false, "the pods of every namespace")
	f.requirements.register(cmd)
	flags.Lookup("platforms").Usage = "`PLATFORMS` of the nodes, where they are not known or need a variant (linux/arm/v6)"
	flags.Lookup("nodes").Usage = "read the nodes from `FILE`, for a dump that has only pods"
	flags.Lookup("visibility").Usage = "any, if the nodes have credentials of their own (default: the policy's, or public)"
	flags.Lookup("unreleased").Hidden = true
	flags.StringVar(&f.policyFile, "policy", "", "policy `FILE`, for its deep and visibility (default: the nearest .archcheck.yaml)")
	f.registry.register(cmd)
	f.out.register(cmd)
	return cmd
}

func (f *diagnoseFlags) run(cmd *cobra.Command, dumps []string) error {
	switch {
	case len(dumps) > 0 && f.cluster.Kubeconfig+f.cluster.Context != "":
		return usageError(cmd, errors.New("give either a dump, or --kubeconfig and --context"))
	case len(f.requirements.unreleased) > 0:
		return usageError(cmd, errors.New("--unreleased does not apply to pods that are already deployed"))
	}
	opts, err := f.requirements.options(cmd, dumps)
	if err != nil {
		return err
	}
	if file := cmp.Or(f.policyFile, policy.Find(append(slices.Clip(dumps), ".")[0])); file != "" {
		if opts.Policy, err = policy.Load(file); err != nil {
			return err
		}
		if !cmd.Flags().Changed("deep") {
			opts.Deep = opts.Policy.Deep
		}
		opts.Policy.Deep = opts.Deep
	}
	if opts.Client, err = f.registry.client(cmd); err != nil {
		return err
	}
	defer opts.Client.Close()
	opts.Flags = f.registry.carried()
	timeout := defaultTimeout
	if opts.Deep {
		timeout = 0
	}
	ctx, cancel := f.registry.context(cmd, timeout)
	defer cancel()
	r, err := f.diagnose(ctx, cmd, dumps, opts)
	if err != nil {
		return err
	}
	if err := f.out.write(cmd, r, opts.FailOn); err != nil {
		return err
	}
	return exitFor(r.Result)
}

func (f *diagnoseFlags) diagnose(ctx context.Context, cmd *cobra.Command, dumps []string, opts verify.Options) (*report.Report, error) {
	progress := terminal.NewProgress(cmd.ErrOrStderr())
	defer progress.Clear()
	if !f.registry.verbose {
		opts.Progress = func(done, total int) { progress.Set(fmt.Sprintf("checked %d of %d images", done, total)) }
	}
	var snapshot *cluster.Snapshot
	var err error
	if len(dumps) > 0 {
		snapshot, err = f.readDumps(ctx, cmd, dumps)
	} else {
		snapshot, err = f.readCluster(ctx)
	}
	if fault, ok := errors.AsType[*cluster.Error](err); ok {
		r := &report.Report{SchemaVersion: report.SchemaVersion, Findings: []report.Finding{{
			Check: report.Unreachable, Severity: report.Error, Message: fault.Error(), Remedy: fault.Remedy(),
		}}}
		r.Sort()
		r.Judge(opts.FailOn)
		return r, nil
	} else if err != nil {
		return nil, err
	}
	if opts.Nodes == nil {
		opts.Nodes = snapshot.Nodes
	}
	pods := make([]verify.Pod, len(snapshot.Pods))
	for i, pod := range snapshot.Pods {
		pods[i] = verify.Pod(pod)
	}
	r, err := verify.Diagnose(ctx, pods, opts)
	if err == nil {
		r.Notes = append(r.Notes, snapshot.Notes...)
	}
	return r, err
}

// readDumps ends when ctx does, even if standard input stays open.
func (f *diagnoseFlags) readDumps(ctx context.Context, cmd *cobra.Command, dumps []string) (*cluster.Snapshot, error) {
	var snapshot *cluster.Snapshot
	done, where := make(chan error, 1), strings.Join(dumps, ", ")
	if where == "-" {
		where = "standard input"
	}
	go func() {
		var err error
		snapshot, err = cluster.ReadDump(dumps, cmd.InOrStdin())
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, &exitError{exitIncomplete, fmt.Errorf("reading %s: %w", where, context.Cause(ctx))}
	case err := <-done:
		if err != nil {
			return nil, err
		}
	}
	if only := f.cluster.Namespace; only != "" && !f.cluster.AllNamespaces {
		snapshot.Pods = slices.DeleteFunc(snapshot.Pods, func(p cluster.Pod) bool { return cmp.Or(p.Object.Namespace, "default") != only })
		where = "the namespace " + only + " of " + where
	}
	if len(snapshot.Pods) == 0 {
		return nil, fmt.Errorf("no pods in %s: diagnose reads what kubectl get nodes,pods -A -o yaml prints", where)
	}
	return snapshot, nil
}

func (f *diagnoseFlags) readCluster(ctx context.Context) (*cluster.Snapshot, error) {
	client, err := cluster.NewClient(f.cluster)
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
	case client.Namespace != "" && f.cluster.Namespace == "":
		snapshot.Notes = append(snapshot.Notes, "Only the namespace "+client.Namespace+" was read: -A reads all.")
	}
	return snapshot, nil
}
