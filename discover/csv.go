package discover

import (
	"cmp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// csv reads a ClusterServiceVersion: its deployments, relatedImages and annotations.
func (f *finder) csv(object *yaml.Node, owner report.Origin) []Reference {
	known := f.known(object, owner.Kind)
	spec := document.Get(object, "spec")
	for _, deployment := range document.Items(spec, "install", "spec", "deployments") {
		known.Pods[document.Get(deployment, "spec", "template", "spec")] = true
	}
	for key, value := range document.Pairs(spec) {
		if key.Value != "install" && len(known.Images) == 0 {
			skip(known, value) // the rest describes the operator to people
		}
	}
	metadata := document.Get(object, "metadata")
	skip(known, metadata, document.Get(spec, "relatedImages"))

	operator := newOperator(metadata, owner)
	refs := references(imagescan.Scan(object, known), known, owner)
	for _, ref := range relatedImages(document.Items(spec, "relatedImages"), owner) {
		refs = append(refs, ref)
		operator.RelatedImages = append(operator.RelatedImages, ref.Image)
	}
	refs = append(refs, f.csvAnnotations(document.Get(metadata, "annotations"), owner)...)
	for i := range refs {
		refs[i].Operator = operator
	}
	return refs
}

// newOperator reads the labels in a CSV's metadata, or in a catalog's copy of it.
func newOperator(metadata *yaml.Node, owner report.Origin) *Operator {
	operator := &Operator{Origin: owner, Labels: map[string]string{}}
	key, labels := document.Entry(metadata, "labels")
	if key != nil {
		operator.Origin.Line = key.Line
	} else if metadata != nil {
		operator.Origin.Line = metadata.Line
	}
	for key, value := range document.Pairs(labels) {
		operator.Labels[key.Value] = document.String(value)
	}
	// OpenShift's annotation, and the list that it replaced in 4.14.
	annotations := document.Get(metadata, "annotations")
	promise := document.String(annotations, "features.operators.openshift.io/disconnected")
	features := strings.ToLower(document.String(annotations, "operators.openshift.io/infrastructure-features"))
	operator.Disconnected = strings.EqualFold(promise, "true")
	if promise == "" {
		operator.Disconnected = strings.Contains(features, "disconnected")
	}
	return operator
}

// relatedImages returns a reference for each entry, even an empty one: that stops the mirroring tools.
func relatedImages(items []*yaml.Node, owner report.Origin) []Reference {
	var refs []Reference
	for _, item := range items {
		image := item
		if document.IsMap(item) {
			if image = document.Get(item, "image"); image == nil {
				image = document.Get(item, "value") // as some early bundles have it
			}
		}
		owner.Written, owner.Via, owner.Field, owner.Line = document.String(image), report.Indirect, "relatedImages", cmp.Or(image, item).Line
		ref := newReference(owner)
		ref.Kubernetes = true
		refs = append(refs, ref)
	}
	return refs
}

// csvAnnotations reads a CSV's sample resources as examples. What the other
// annotations name, containerImage above all, is only shown to people and is
// often stale, so it is a guess.
func (f *finder) csvAnnotations(annotations *yaml.Node, owner report.Origin) []Reference {
	var refs []Reference
	for key, value := range document.Pairs(annotations) {
		via := report.Guess
		switch key.Value {
		case "alm-examples", "olm.examples", "operatorframework.io/initialization-resource":
			via = report.Example
		case "alm-examples-metadata", "olm.skipRange", "operatorframework.io/properties", "olm.properties":
			continue
		}
		if isRecord(key.Value) {
			continue
		}
		entry := &yaml.Node{Kind: yaml.MappingNode, Content: []*yaml.Node{key, value}}
		found := references(imagescan.Scan(entry, imagescan.Known{}), imagescan.Known{}, owner)
		if via == report.Example {
			found = f.examples(value, found)
		}
		for _, ref := range found {
			ref.Origin.Via, ref.Kubernetes, ref.Workload, ref.Container = via, via == report.Example, nil, nil
			ref.Split = false
			ref.Origin.Kind, ref.Origin.Name, ref.Origin.Namespace = owner.Kind, owner.Name, owner.Namespace
			refs = append(refs, ref)
		}
	}
	return refs
}

// examples reads sample resources as objects, so that the policy's imagePaths
// apply. If they do not parse, it returns what was found in them as text.
func (f *finder) examples(value *yaml.Node, asText []Reference) []Reference {
	docs, err := document.Parse("", []byte(value.Value))
	if err != nil {
		return asText
	}
	var refs []Reference
	for _, doc := range docs {
		for _, ref := range f.object(doc) {
			if value.Style&yaml.LiteralStyle == 0 {
				ref.Origin.Line = 0
			}
			ref.Origin.Line += value.Line
			if ref.Err == nil {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}
