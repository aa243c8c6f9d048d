package gitops

import (
	"regexp"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/internal/spelling"
)

// otherTools are the release objects that are known, and are not followed.
var otherTools = map[kind]string{
	{"addons.cluster.x-k8s.io", "HelmChartProxy"}: "Cluster API",
	{"fleet.cattle.io", "GitRepo"}:                "Fleet",
	{"fleet.cattle.io", "HelmOp"}:                 "Fleet",
	{"helm.crossplane.io", "Release"}:             "Crossplane",
	{"helm.m.crossplane.io", "Release"}:           "Crossplane",
	{"helm.k0sproject.io", "Chart"}:               "k0s",
	{"kappctrl.k14s.io", "App"}:                   "kapp-controller",
}

// marks are the fields by which a spec shows its kind, whatever the object says of itself.
var marks = []struct {
	kind kind
	keys []string
}{
	{helmRelease, []string{"chart"}},
	{helmRelease, []string{"chartRef"}},
	{fluxKustomization, []string{"sourceRef"}},
	{application, []string{"source", "repoURL"}},
	{application, []string{"sources"}},
	{applicationSet, []string{"generators"}},
	{k3sChart, []string{"chart"}},
	{k3sChart, []string{"chartContent"}},
}

// meant returns the release object that doc looks like, though its kind or its group is wrong.
func meant(doc *yaml.Node, k kind) (kind, bool) {
	isFluxChart := k.group == fluxSources && k.name == "HelmChart"
	if k.name == "" || isFluxChart {
		return kind{}, false
	}
	for _, mark := range marks {
		if document.Get(document.Get(doc, "spec"), mark.keys...) == nil {
			continue
		}
		// With both wrong, it is more likely another project's.
		_, isNear := spelling.Near(k.name, []string{mark.kind.name})
		misspeltKind := isNear && k.group == mark.kind.group
		if k.name == mark.kind.name || misspeltKind {
			return mark.kind, true
		}
	}
	return kind{}, false
}

// unfollowed says why a release object of none of the kinds that are followed is not.
func unfollowed(o *Object) error {
	if tool := otherTools[o.kind]; tool != "" {
		return place.GapAt(o.Doc(), renderIt, "releases of %s are not followed", tool)
	}
	k, _ := meant(o.Doc(), o.kind)
	return place.GapAt(o.Doc(), remedy.Say("If that was meant, correct its apiVersion and kind.").Then(renderIt),
		"it looks like a release object, but is followed only as kind %s in the group %s", k.name, k.group)
}

// imageKey matches the values of a chart that choose an image.
var imageKey = regexp.MustCompile(`(?i)(image|repository|registry|\btag|digest)["']?\s*:`)

// Stray returns the gap for a HelmChartConfig that chooses an image for a chart that is not known, or else nil.
func (r *Resolver) Stray(o *Object) error {
	if o.kind != k3sChartConfig {
		return nil
	}
	chart := reference{objectKey{k3sChart, o.Name}, o.Namespace, o.Doc()}
	values, _ := yaml.Marshal(document.Value(o.Spec())) // plain data
	if !imageKey.Match(values) || slices.ContainsFunc(r.objects[chart.objectKey], chart.fits) {
		return nil
	}
	steps := remedy.Say("Add that HelmChart to the targets, with the chart's repo and version if the cluster brings it along.")
	return place.GapAt(o.Doc(), steps, "its values choose an image, and %s %s", chart, isAbsent)
}
