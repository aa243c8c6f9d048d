package main

import (
	"errors"

	"github.com/spf13/cobra"

	"github.com/archcheck/archcheck/gate"
)

type diagnoseFlags struct {
	gateFlags
	cluster gate.ClusterOptions
	out     outputFlags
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
	flags.StringVar(&f.targets.policyFile, "policy", "", "policy `FILE`, for its deep and visibility (default: the nearest .archcheck.yaml)")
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
	s, err := f.start(cmd, dumps, defaultTimeout)
	if err != nil {
		return err
	}
	defer s.close()
	f.cluster.Dumps = dumps
	cluster, err := gate.OpenCluster(s.ctx, f.cluster, s.opts)
	if err != nil {
		return s.readError(err)
	}
	if cluster.Deep() {
		s.prepareForLayers()
	}
	r, err := cluster.Diagnose(s.ctx)
	if err != nil {
		return err
	}
	return s.finish(&f.out, r)
}
