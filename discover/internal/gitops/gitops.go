// Package gitops works out what Flux, Argo CD and the Helm controller of k3s
// would deploy for an object of theirs. It fetches and loads, and leaves
// rendering and building to its caller.
package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
)

// kind is an object's API group and kind.
type kind struct{ group, name string }

const fluxSources = "source.toolkit.fluxcd.io"

var (
	helmRelease       = kind{"helm.toolkit.fluxcd.io", "HelmRelease"}
	fluxKustomization = kind{"kustomize.toolkit.fluxcd.io", "Kustomization"}
	artifactGenerator = kind{"source.extensions.fluxcd.io", "ArtifactGenerator"}
	resourceSet       = kind{"fluxcd.controlplane.io", "ResourceSet"}
	application       = kind{"argoproj.io", "Application"}
	applicationSet    = kind{"argoproj.io", "ApplicationSet"}
	k3sChart          = kind{"helm.cattle.io", "HelmChart"}
	k3sChartConfig    = kind{"helm.cattle.io", "HelmChartConfig"}
	externalSecret    = kind{"external-secrets.io", "ExternalSecret"}
	configMap         = kind{"", "ConfigMap"}
	secret            = kind{"", "Secret"}

	releaseKinds = []kind{helmRelease, fluxKustomization, resourceSet, application, applicationSet, k3sChart}
	otherKinds   = []kind{artifactGenerator, k3sChartConfig, externalSecret, configMap, secret}
)

func kindOf(doc *yaml.Node, name string) kind {
	group, _, versioned := strings.Cut(document.String(doc, "apiVersion"), "/")
	if !versioned {
		group = ""
	}
	return kind{group, name}
}

// Object is a release object, or one that a release object may name.
type Object struct {
	// Namespace may be the one that its parent gives it, and then WrittenNamespace is empty.
	Name, Namespace, WrittenNamespace string
	// Doc returns it placed. That takes work, which most ConfigMaps are spared.
	Doc func() *yaml.Node
	// Home is the real path of the file, chart or kustomization among the targets that leads to it.
	Home string
	// Render tells apart the renders of one Home: a chart's defaults, its profiles and its switches.
	Render int
	// Parent is the release object that deploys it, if any.
	Parent *Object

	kind      kind
	isRelease bool
}

// NewObject returns the object in doc, or nil if releases have no use for it.
func NewObject(doc *yaml.Node, kindName string, placed func() *yaml.Node) *Object {
	k, isRelease := kindOf(doc, kindName), IsRelease(doc, kindName)
	if !isRelease && k.group != fluxSources && !slices.Contains(otherKinds, k) {
		return nil
	}
	namespace := document.String(doc, "metadata", "namespace")
	return &Object{Name: document.String(doc, "metadata", "name"), Namespace: namespace, WrittenNamespace: namespace, Doc: sync.OnceValue(placed), kind: k, isRelease: isRelease}
}

// IsRelease reports whether doc makes a controller deploy something.
func IsRelease(doc *yaml.Node, kindName string) bool {
	k := kindOf(doc, kindName)
	if slices.Contains(releaseKinds, k) || otherTools[k] != "" {
		return document.Get(doc, "spec") != nil
	}
	_, isMisnamed := meant(doc, k)
	return isMisnamed
}

// Kind returns the object's kind.
func (o *Object) Kind() string { return o.kind.name }

// IsRelease reports whether it makes a controller deploy something.
func (o *Object) IsRelease() bool { return o.isRelease }

// IsChart reports whether it is a release of a chart and nothing else.
func (o *Object) IsChart() bool { return o.kind == helmRelease || o.kind == k3sChart }

func (o *Object) String() string {
	return o.Kind() + " " + strings.TrimPrefix(o.Namespace+"/"+o.Name, "/")
}

// Depth is the number of release objects that lead to it.
func (o *Object) Depth() int {
	if o.Parent == nil {
		return 0
	}
	return 1 + o.Parent.Depth()
}

// Spec returns its placed spec.
func (o *Object) Spec() *yaml.Node { return document.Get(o.Doc(), "spec") }

// Plan is what one release object deploys.
type Plan struct {
	// Deployments has one for each source. Of an object that several give, the last one's counts.
	Deployments []Deployment
	// Errs are the reasons that some or all of it cannot be followed. Most are of type [*place.Gap].
	Errs []error
	// Files and Objects are the real paths and the objects that values and settings were taken from.
	Files   []string
	Objects []*Object
	// Unseen are the Secrets and ConfigMaps that it names and that could not be read, but that it may do without.
	Unseen []*place.Gap
	// Opaque says that one of them holds a whole values file, which could set anything.
	Opaque bool
}

// Deployment is one of a chart, a kustomization, files of manifests, and placed objects.
type Deployment struct {
	Chart         *helm.Install
	PostRenderers []*kustomize.Kustomization

	Kustomization *kustomize.Kustomization
	// Variables are substituted in what the kustomization builds. They may be nil.
	Variables *Variables

	Files []string
	// IfEmpty, unless it is nil, is the error for Files that hold no object.
	IfEmpty error
	Objects []*yaml.Node

	// Namespace is that of the objects that have none.
	Namespace string
}

// Resolver follows release objects. Between calls of Add, it is safe for concurrent use.
type Resolver struct {
	Sources *tree.Set

	objects map[objectKey][]*Object
	// clusters has the folders in clusters/ that hold a release object.
	clusters map[string]bool
	unknown  sync.Map // *place.Gap, by placeholder
}

// planner makes the plan of one object.
type planner struct {
	*Resolver
	Plan
	object *Object
}

// Resolve fetches and loads what a release object names.
func (r *Resolver) Resolve(ctx context.Context, o *Object) *Plan {
	p := &planner{Resolver: r, object: o}
	var err error
	switch o.kind {
	case helmRelease:
		err = p.helmRelease(ctx)
	case fluxKustomization:
		err = p.fluxKustomization(ctx)
	case application:
		p.application(ctx)
	case applicationSet:
		p.applicationSet(ctx)
	case k3sChart:
		err = p.k3sChart(ctx)
	case resourceSet:
		err = place.GapAt(o.Doc(), remedy.Say("Check what it generates:").Show("flux-operator build resourceset -f FILE | archcheck verify -"), "its templates are not rendered")
	default:
		err = unfollowed(o)
	}
	p.fail(err)
	for _, d := range p.Deployments {
		if d.Chart != nil {
			d.Chart.Config.Partial = d.Chart.Config.Partial || len(p.Unseen) > 0
			d.Chart.FetchDependencies(ctx, r.Sources.Charts)
		}
	}
	return &p.Plan
}

func (p *planner) fail(err error) {
	if err != nil {
		p.Errs = append(p.Errs, err)
	}
}

func (p *planner) loader() *kustomize.Loader {
	return &kustomize.Loader{Sources: p.Sources, Home: p.object.Home}
}

// at returns the node at keys, or else the nearest above it, for a message to point at.
func at(node *yaml.Node, keys ...string) *yaml.Node {
	for _, key := range keys {
		node = cmp.Or(document.Get(node, key), node)
	}
	return node
}

func isTrue(node *yaml.Node, keys ...string) bool { return document.String(node, keys...) == "true" }

var mendIt = remedy.Say("Correct it: the controller would fail on it too.")

// fetchGap returns the gap for what a node names and could not be fetched.
func fetchGap(node *yaml.Node, err error) error {
	return place.GapAt(node, tree.Remedy(err), "%w", err)
}

// repository returns the files of a Git source that node names.
func (p *planner) repository(ctx context.Context, node *yaml.Node, g tree.Git) (*tree.Tree, error) {
	if err := p.known(g.URL, g.Revision, g.Range); err != nil {
		return nil, err
	}
	g.Home = p.object.Home
	t, err := p.Sources.Repository(ctx, g)
	if err != nil {
		return nil, fetchGap(node, err)
	}
	return t, nil
}

// path returns the real path of what a placed node names in a tree, from the folder from.
func (p *planner) path(t *tree.Tree, from string, name *yaml.Node) (string, error) {
	if err := p.known(name.Value); err != nil {
		return "", err
	}
	path, err := t.Path(from, name.Value)
	return path, pathGap(name, err)
}

// pathGap returns the gap for a tree's error about the path that node names, or nil for none.
func pathGap(node *yaml.Node, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, tree.ErrSubmodule):
		return place.GapAt(node, tree.Remedy(err), "%w", err)
	}
	return place.GapAt(node, remedy.Say("Correct the path, or say which folder the source is with --source URL=DIR."), "%w", err)
}

// pull gets the chart that node names from a repository or a registry.
func (p *planner) pull(ctx context.Context, node *yaml.Node, address helm.Address) (*helm.Chart, error) {
	if err := p.known(address.Repository, address.Name, address.Version); err != nil {
		return nil, err
	}
	archive, err := p.Sources.Charts.Get(ctx, address)
	if err != nil {
		what := strings.Join(strings.Fields("chart "+address.Name+" "+address.Version), " ")
		return nil, fetchGap(node, fmt.Errorf("%s at %s: %w", what, archive.Name, err))
	}
	return archive.Unpack()
}

// chartIn reads the chart at a real path, which node names.
func (p *planner) chartIn(node *yaml.Node, path string) (*helm.Chart, error) {
	c, err := p.Sources.Chart(path)
	if _, hasPlace := errors.AsType[*document.Error](err); err != nil && !hasPlace {
		return nil, place.GapAt(node, mendIt, "%w", err)
	}
	return c, err
}
