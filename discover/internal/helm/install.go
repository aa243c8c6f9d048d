package helm

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
)

// Install is a chart as a controller or kustomize installs it.
type Install struct {
	Chart  *Chart
	Config Config
	// At is the placed node that chooses the chart, and Version the one that chooses its version.
	At, Version                    *yaml.Node
	SkipTests, SkipHooks, SkipCRDs bool
	// IdleTests says that tests are rendered, but run only if they are Argo CD's hooks too.
	IdleTests bool
	// HooksBypass says that hooks do not go through post-renderers, as in Helm 3.
	HooksBypass bool
}

// Hooks returns the events for which an object is a hook, if any.
func Hooks(object *yaml.Node) string {
	return document.String(object, "metadata", "annotations", "helm.sh/hook")
}

func isTest(object *yaml.Node) bool {
	return !slices.ContainsFunc(strings.Split(Hooks(object), ","), func(hook string) bool { return !strings.HasPrefix(strings.TrimSpace(hook), "test") })
}

// Idles reports whether an object that is kept is never created.
func (i *Install) Idles(object *yaml.Node) bool {
	return i.IdleTests && isTest(object) && document.Get(object, "metadata", "annotations", "argocd.argoproj.io/hook") == nil
}

// Keeps reports whether one of the chart's manifests is installed.
func (i *Install) Keeps(m *Manifest) bool {
	switch {
	case i.SkipTests && isTest(m.Root), i.SkipHooks && Hooks(m.Root) != "":
		return false
	case i.SkipCRDs:
		return !strings.Contains(m.output.name, "/crds/") || strings.Contains(m.output.name, "/templates/")
	}
	return true
}

// FetchDependencies gets what the render will need, so that several charts can
// wait for their servers at once. The render reports what fails.
func (i *Install) FetchDependencies(ctx context.Context, remote *Remote) {
	r := &Release{chart: i.Chart, config: i.Config}
	r.config.Remote = remote
	if len(i.Chart.own.Metadata.Dependencies) > 0 {
		_ = r.resolve(ctx)
	}
}

// LoadWithin is [Load] for a chart whose file:// dependencies must lie under limit, unless that is empty.
func LoadWithin(disk document.Overlay, target, name, limit string) (*Chart, error) {
	c, err := Load(disk, target, name)
	if err == nil {
		c.limit = limit
	}
	return c, err
}

func (c *Chart) root() *Chart {
	for c.parent != nil {
		c = c.parent
	}
	return c
}

// Folders lists the folders that the chart and its dependencies were read from.
func (c *Chart) Folders() []string {
	var folders []string
	if c.folder != "" {
		folders = append(folders, c.folder)
	}
	for _, sub := range c.subs {
		folders = append(folders, sub.Folders()...)
	}
	return folders
}

// Title returns the chart's own name and version.
func (c *Chart) Title() string { return c.own.Name() + " " + c.Version() }

// OwnValues returns one of the chart's files as values.
func (c *Chart) OwnValues(name string) (Values, error) {
	name = path.Clean(name)
	if name == "values.yaml" {
		return Values{file: c.values}, nil
	}
	for _, file := range c.own.Raw {
		if file.Name == name {
			return ValuesFile(c.file(name), file.Data)
		}
	}
	return Values{}, fmt.Errorf("%s: %w", c.file(name), fs.ErrNotExist)
}

// DropDefaults makes the chart render as if it had no values.yaml.
func (c *Chart) DropDefaults() { c.values = &valuesFile{} }

// PlacedValues takes a placed map, or a placed string that holds one. No node gives no values.
func PlacedValues(node *yaml.Node) (Values, error) {
	switch {
	case document.IsNull(node):
		return Values{file: &valuesFile{}}, nil
	case node.Kind == yaml.ScalarNode:
		return ValuesText(place.File(node), node)
	}
	values, err := ValuesNode(place.File(node), node)
	if err == nil {
		values.file.placed = true
	}
	return values, err
}

// fileOf returns the file in which one of the values is written.
func (f *valuesFile) fileOf(node *yaml.Node) string {
	if f.placed {
		return place.File(node)
	}
	return f.name
}

// Reference returns the artifact that an oci:// address names, choosing among
// its tags as for a chart if it has none. Only tags that keep accepts are candidates.
func (r *Remote) Reference(ctx context.Context, address, constraint string, keep func(tag string) bool) (string, error) {
	ref, err := ParseOCI(address)
	if err != nil || ref.Tag != "" || ref.Digest != "" {
		return ref.String(), err
	}
	if r.Fetcher == nil {
		return "", ErrNoFetch
	}
	tags, err := r.tags.do(ref.Repository(), func() ([]string, error) { return r.Fetcher.Tags(ctx, ref.Repository()) })
	if err != nil {
		return "", err
	}
	tags = slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return !keep(tag) })
	i, err := Newest(tags, constraint)
	if err != nil {
		return "", err
	}
	return ref.WithTag(tags[i]).String(), nil
}
