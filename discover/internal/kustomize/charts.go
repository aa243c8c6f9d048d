package kustomize

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
)

// takeCharts turns k's helmCharts into charts to render, since the library would run helm.
// The rules are those of its HelmChartInflationGenerator.
func (l *Loader) takeCharts(ctx context.Context, k *Kustomization) error {
	entries := document.Items(k.doc, "helmCharts")
	for _, entry := range entries {
		folder, at, isRemote := k.chartSource(entry)
		install := &helm.Install{
			At: entry, Version: cmp.Or(document.Get(entry, "version"), entry),
			Config: helm.Config{
				// What `helm template` calls a release that is given no name.
				ReleaseName: cmp.Or(document.String(entry, "releaseName"), "release-name"),
				Namespace:   document.String(entry, "namespace"),
				KubeVersion: document.String(entry, "kubeVersion"),
			},
			SkipTests: document.String(entry, "skipTests") == "true",
			SkipHooks: document.String(entry, "skipHooks") == "true",
			SkipCRDs:  document.String(entry, "includeCRDs") != "true",
		}
		for _, version := range document.Items(entry, "apiVersions") {
			install.Config.APIVersions = append(install.Config.APIVersions, version.Value)
		}
		var err error
		if isRemote {
			archive, err := l.Sources.Charts.Get(ctx, at)
			if err == nil {
				install.Chart, err = archive.Unpack()
			}
			if err != nil {
				k.gaps = append(k.gaps, place.GapAt(entry, tree.Remedy(err), "chart %s: %s: %w", at.Name, archive.Name, err))
				continue
			}
		} else if install.Chart, err = l.localChart(k, place.String(entry, folder)); err != nil {
			return err
		}
		if install.Config.Values, err = l.chartValues(ctx, k, entry, install.Chart); err != nil {
			return err
		}
		k.charts = append(k.charts, install)
	}
	if len(entries) > 0 {
		k.doc, k.trimmed = place.With(place.With(k.doc, "helmCharts", nil), "helmGlobals", nil), true
	}
	return nil
}

// chartSource returns the folder that kustomize looks in for a chart, and where it pulls from if that is absent.
func (k *Kustomization) chartSource(entry *yaml.Node) (folder string, at helm.Address, isRemote bool) {
	at = helm.Address{Repository: document.String(entry, "repo"), Name: document.String(entry, "name"), Version: document.String(entry, "version")}
	folder = cmp.Or(document.String(k.doc, "helmGlobals", "chartHome"), "charts")
	if at.Repository != "" && at.Version != "" {
		folder = filepath.Join(folder, at.Name+"-"+at.Version)
	}
	folder = filepath.Join(folder, at.Name)
	if at.Version == "" && document.String(entry, "devel") == "true" {
		at.Version = ">0.0.0-0"
	}
	_, err := os.Stat(k.path(folder))
	return folder, at, err != nil && at.Repository != "" && at.Name != ""
}

func (l *Loader) localChart(k *Kustomization, folder *yaml.Node) (*helm.Chart, error) {
	if err := k.confine(folder); err != nil {
		return nil, err
	}
	if _, err := os.Stat(filepath.Join(k.path(folder.Value), "Chart.yaml")); err != nil {
		return nil, faultAt(folder, "there is no chart in %s, and no repo to pull it from", filepath.ToSlash(folder.Value))
	}
	return l.Sources.Chart(k.path(folder.Value))
}

func (l *Loader) chartValues(ctx context.Context, k *Kustomization, entry *yaml.Node, chart *helm.Chart) ([]helm.Values, error) {
	file, err := chart.OwnValues("values.yaml")
	if name := document.Get(entry, "valuesFile"); document.String(name) != "" {
		file, err = l.valuesFile(ctx, k, name)
	}
	if err != nil {
		return nil, err
	}
	inline, err := helm.PlacedValues(document.Get(entry, "valuesInline"))
	if err != nil {
		return nil, err
	}
	all := []helm.Values{file, inline}
	switch merge := document.Get(entry, "valuesMerge"); document.String(merge) {
	case "", "override":
	case "merge":
		slices.Reverse(all)
	case "replace":
		if values := document.Get(entry, "valuesInline"); values != nil && len(values.Content) > 0 {
			all = all[1:]
		}
	default:
		return nil, faultAt(merge, "valuesMerge must be merge, override or replace")
	}
	for _, name := range document.Items(entry, "additionalValuesFiles") {
		values, err := l.valuesFile(ctx, k, name)
		if err != nil {
			return nil, err
		}
		all = append(all, values)
	}
	return all, nil
}

func (l *Loader) valuesFile(ctx context.Context, k *Kustomization, name *yaml.Node) (helm.Values, error) {
	path, err := k.path(name.Value), k.confine(name)
	if isWeb(name.Value) {
		if path, err = l.fetch(ctx, "", name.Value); err != nil {
			err = place.GapAt(name, tree.Remedy(err), "%w", err)
		}
	}
	if err != nil {
		return helm.Values{}, err
	}
	data, err := l.Sources.Disk.Bytes(path)
	if os.IsNotExist(err) {
		return helm.Values{}, faultAt(name, "%s: no such file", name.Value)
	} else if err != nil {
		return helm.Values{}, err
	}
	k.read = append(k.read, path)
	return helm.ValuesFile(l.Sources.Name(path), data)
}

// inflation is the helmCharts of one build. A chart without a namespace takes that of the
// nearest kustomization on the way to it, so one in a base may be rendered for several.
type inflation struct {
	charts []*helm.Install
	// uses has a kustomization's charts for each time that kustomize comes to it, in order.
	uses   map[*Kustomization][][]*helm.Install
	copies map[chartIn]*helm.Install
}

type chartIn struct {
	chart     *helm.Install
	namespace string
}

// Charts lists the helmCharts of k and those that it uses, which [Kustomization.Build] needs rendered.
func (k *Kustomization) Charts() []*helm.Install { return k.inflation().charts }

func (k *Kustomization) inflation() *inflation {
	if k.inflated == nil {
		k.inflated = &inflation{uses: map[*Kustomization][][]*helm.Install{}, copies: map[chartIn]*helm.Install{}}
		k.inflated.add(k, "")
	}
	return k.inflated
}

func (f *inflation) add(k *Kustomization, namespace string) {
	namespace = cmp.Or(document.String(k.doc, "namespace"), namespace)
	var charts []*helm.Install
	for _, chart := range k.charts {
		key := chartIn{chart, cmp.Or(chart.Config.Namespace, namespace)}
		if f.copies[key] == nil {
			copied := *chart
			copied.Config.Namespace = key.namespace
			f.copies[key], f.charts = &copied, append(f.charts, &copied)
		}
		charts = append(charts, f.copies[key])
	}
	if len(charts) > 0 || len(f.uses[k]) == 0 {
		f.uses[k] = append(f.uses[k], charts)
	}
	for _, other := range slices.Concat(k.bases, k.components, k.plugins) {
		f.add(other, namespace)
	}
}
