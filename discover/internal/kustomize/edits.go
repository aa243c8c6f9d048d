package kustomize

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
)

// Edits are what a controller writes into a kustomization before it builds it. The nodes are placed.
type Edits struct {
	// Resources are those of the kustomization that is generated, if the folder has none.
	Resources                         []*yaml.Node
	Namespace, NamePrefix, NameSuffix *yaml.Node
	Patches, Components               []*yaml.Node
	// Images take the place of the entries with the same name.
	Images []*yaml.Node
	// MergeImages keeps what such an entry says of the name or the version, unless the new one says so too.
	MergeImages bool
}

// Edit reads the kustomization in dir as if the edits were written in it.
func (l *Loader) Edit(ctx context.Context, dir string, e Edits) (*Kustomization, error) {
	dir = paths.Real(dir)
	k := &Kustomization{File: filepath.Join(dir, "kustomization.yaml"), sources: l.Sources, doc: place.Append(nil, "resources", e.Resources...)}
	if file := FileIn(dir); file != "" {
		var err error
		if k, err = l.parse(file); err != nil {
			return nil, err
		}
	}
	for key, value := range map[string]*yaml.Node{"namespace": e.Namespace, "namePrefix": e.NamePrefix, "nameSuffix": e.NameSuffix} {
		if document.String(value) != "" {
			k.doc = place.With(k.doc, key, value)
		}
	}
	k.imageKeys = map[*yaml.Node]string{}
	for i, image := range e.Images {
		k.setImage(i, image, e.MergeImages)
	}
	// Copies, since what is remote in them is about to be replaced.
	own := func(nodes []*yaml.Node) []*yaml.Node {
		return place.Copy(place.List(nodes...), func(*yaml.Node) {}).Content
	}
	k.doc = place.Append(place.Append(k.doc, "patches", own(e.Patches)...), "components", own(e.Components)...)
	return k, l.follow(ctx, k)
}

func (k *Kustomization) setImage(index int, image *yaml.Node, merge bool) {
	if !document.IsMap(image) {
		return
	}
	for key, value := range document.Pairs(image) {
		k.imageKeys[value] = fmt.Sprintf("images[%d].%s", index, key.Value)
	}
	images := slices.Clone(document.Items(k.doc, "images"))
	i := slices.IndexFunc(images, func(old *yaml.Node) bool { return document.String(old, "name") == document.String(image, "name") })
	if i < 0 {
		i, images = len(images), append(images, nil)
	}
	old := images[i]
	if merge && document.String(image, "newTag")+document.String(image, "digest") != "" {
		old = place.With(place.With(old, "newTag", nil), "digest", nil)
	}
	for key, value := range document.Pairs(image) {
		if value.Value == "*" { // as for `kustomize edit set image`
			image = place.With(image, key.Value, document.Get(old, key.Value))
		}
	}
	if merge {
		image = place.Merge(old, image)
	}
	images[i] = image
	k.doc = place.With(k.doc, "images", place.List(images...))
}
