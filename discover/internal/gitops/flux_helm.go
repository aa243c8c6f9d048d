package gitops

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
)

// helmRelease follows https://fluxcd.io/flux/components/helm/helmreleases/.
func (p *planner) helmRelease(ctx context.Context) error {
	spec := p.object.Spec()
	install := &helm.Install{
		At:        at(spec, "chart", "spec", "chart"),
		Config:    helm.Config{ReleaseName: fluxReleaseName(p.object), Namespace: cmp.Or(document.String(spec, "targetNamespace"), p.object.Namespace)},
		SkipTests: !isTrue(spec, "test", "enable"),
		SkipHooks: isTrue(spec, "install", "disableHooks") && isTrue(spec, "upgrade", "disableHooks"),
		SkipCRDs:  document.String(spec, "install", "crds") == "Skip" || isTrue(spec, "install", "skipCRDs"),
	}
	install.Config.SkipSchema = isTrue(spec, "install", "disableSchemaValidation")
	values := chartValues{p, install}
	if err := values.fluxChart(ctx); err != nil {
		return err
	}
	for _, node := range document.Items(spec, "valuesFrom") {
		err := values.addFrom(valuesReference{
			reference: referenceIn(p.object, node), key: cmp.Or(document.String(node, "valuesKey"), "values.yaml"),
			targetPath: document.String(node, "targetPath"), literal: isTrue(node, "literal"), optional: isTrue(node, "optional"),
		})
		if err != nil {
			return err
		}
	}
	if err := values.add(document.Get(spec, "values")); err != nil {
		return err
	}
	d := Deployment{Chart: install, Namespace: install.Config.Namespace}
	install.HooksBypass = document.String(spec, "postRenderStrategy") == "nohooks"
	for _, renderer := range document.Items(spec, "postRenderers") {
		k, err := p.postRenderer(ctx, document.Get(renderer, "kustomize"))
		if err != nil {
			return err
		}
		d.PostRenderers = append(d.PostRenderers, k)
	}
	p.Deployments = append(p.Deployments, d)
	return nil
}

func fluxReleaseName(o *Object) string {
	name := o.Name
	if target := document.String(o.Spec(), "targetNamespace"); target != "" {
		name = target + "-" + name
	}
	name = cmp.Or(document.String(o.Spec(), "releaseName"), name)
	if len(name) > 53 {
		sum := sha256.Sum256([]byte(name))
		return fmt.Sprintf("%s-%x", name[:40], sum[:6])
	}
	return name
}

func (p *planner) postRenderer(ctx context.Context, settings *yaml.Node) (*kustomize.Kustomization, error) {
	folder, err := p.Sources.Empty("postRenderers")
	if err != nil {
		return nil, err
	}
	edits := kustomize.Edits{Images: document.Items(settings, "images"), Patches: slices.Clone(document.Items(settings, "patches"))}
	// The forms of v2beta1 hold maps and lists, where kustomize wants text.
	asText := func(node *yaml.Node) *yaml.Node {
		text, _ := yaml.Marshal(document.Value(node)) // plain data
		return place.String(cmp.Or(node, settings), string(text))
	}
	for _, patch := range document.Items(settings, "patchesStrategicMerge") {
		edits.Patches = append(edits.Patches, place.With(nil, "patch", asText(patch)))
	}
	for _, patch := range document.Items(settings, "patchesJson6902") {
		edits.Patches = append(edits.Patches, place.With(patch, "patch", asText(document.Get(patch, "patch"))))
	}
	return p.loader().Edit(ctx, folder.Dir, edits)
}

// fluxChart loads the chart of a HelmRelease.
func (c chartValues) fluxChart(ctx context.Context) error {
	node := document.Get(c.object.Spec(), "chartRef")
	if node == nil {
		return c.fluxHelmChart(ctx, c.object, at(c.object.Spec(), "chart", "spec"))
	}
	c.install.At, c.install.Version = node, node
	ref := referenceIn(c.object, node)
	source, err := c.need(c.object, ref)
	if err != nil {
		return err
	}
	switch source.Kind() {
	case "HelmChart":
		return c.fluxHelmChart(ctx, source, at(source.Doc(), "spec"))
	case "OCIRepository":
		c.install.Version = at(source.Spec(), "ref", "digest", "semver", "tag")
		image, err := c.ociReference(ctx, node, source.Spec())
		if err == nil {
			c.install.Chart, err = c.pull(ctx, node, helm.Address{Repository: "oci://" + image})
		}
		if !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		// It was pushed by `flux push artifact`, and not by Helm.
	}
	t, _, err := c.fluxTree(ctx, c.object, ref)
	if err != nil {
		return err
	}
	c.install.Chart, err = c.chartIn(node, t.ChartFolder())
	return err
}

// fluxHelmChart loads the chart that the spec of a HelmChart, or of a HelmRelease's template for one, names.
func (c chartValues) fluxHelmChart(ctx context.Context, from *Object, spec *yaml.Node) error {
	name, ref := document.Get(spec, "chart"), referenceIn(from, document.Get(spec, "sourceRef"))
	if document.String(name) == "" {
		return place.GapAt(spec, mendIt, "it names no chart")
	}
	c.install.Version = cmp.Or(document.Get(spec, "version"), name)
	if ref.kind.name == "HelmRepository" {
		source, err := c.need(from, ref)
		if err != nil {
			return err
		}
		address := helm.Address{Repository: document.String(source.Spec(), "url"), Name: name.Value, Version: document.String(spec, "version")}
		if c.install.Chart, err = c.pull(ctx, name, address); err != nil {
			return err
		}
		return c.fluxValuesFiles(spec, nil)
	}
	t, _, err := c.fluxTree(ctx, from, ref)
	if err != nil {
		return err
	}
	path, err := c.path(t, t.Dir, name)
	if err != nil {
		return err
	}
	if c.install.Chart, err = c.chartIn(name, path); err != nil {
		return err
	}
	if len(c.install.Chart.Folders()) == 0 {
		c.Files, t = append(c.Files, path), nil
	}
	return c.fluxValuesFiles(spec, t)
}

// fluxValuesFiles puts valuesFiles in place of the chart's values.yaml. They are in t, or if that is nil, in the packaged chart.
func (c chartValues) fluxValuesFiles(spec *yaml.Node, t *tree.Tree) error {
	names := document.Items(spec, "valuesFiles")
	for _, name := range names {
		err := c.addNamed(t, "", name)
		ignored := errors.Is(err, fs.ErrNotExist) && isTrue(spec, "ignoreMissingValuesFiles")
		if err != nil && !ignored {
			return err
		}
	}
	if len(c.install.Config.Values) > 0 {
		c.install.Chart.DropDefaults()
	}
	if name := document.Get(spec, "valuesFile"); name != nil {
		return c.addNamed(t, "", name)
	}
	return nil
}

// addNamed takes the values file that a node names: in t, from its top or the folder from, or if t is nil, in the packaged chart.
func (c chartValues) addNamed(t *tree.Tree, from string, name *yaml.Node) error {
	if t == nil {
		values, err := c.install.Chart.OwnValues(name.Value)
		if err != nil {
			return place.GapAt(name, mendIt, "%w", err)
		}
		c.append(values)
		return nil
	}
	path, err := c.path(t, cmp.Or(from, t.Dir), name)
	if err != nil {
		return err
	}
	return c.addFile(path)
}
