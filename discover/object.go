package discover

import (
	"cmp"
	"encoding/base64"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// podPaths says where Kubernetes' own workloads keep their pod spec.
var podPaths = map[string][]string{
	"Pod":                   {"spec"},
	"PodTemplate":           {"template", "spec"},
	"Deployment":            {"spec", "template", "spec"},
	"StatefulSet":           {"spec", "template", "spec"},
	"DaemonSet":             {"spec", "template", "spec"},
	"ReplicaSet":            {"spec", "template", "spec"},
	"ReplicationController": {"spec", "template", "spec"},
	"Job":                   {"spec", "template", "spec"},
	"CronJob":               {"spec", "jobTemplate", "spec", "template", "spec"},
}

// object returns the references of a Kubernetes object or a list of them.
// Their origins have the lines of the parsed text, and no file. Release objects
// among them are not followed: [finder.recordRaw] does both.
func (f *finder) object(doc *yaml.Node) []Reference {
	var refs []Reference
	document.EachObject(doc, func(object *yaml.Node, kind string) {
		refs = append(refs, f.single(object, kind)...)
	})
	return refs
}

// link ties together the objects of one file or render, which are read next.
func (f *finder) link(docs []*yaml.Node) {
	var objects []*yaml.Node
	for _, doc := range docs {
		document.EachObject(doc, func(object *yaml.Node, _ string) { objects = append(objects, object) })
	}
	f.links = imagescan.Link(objects)
}

func (f *finder) single(object *yaml.Node, kind string) []Reference {
	owner := report.Origin{
		Kind:      kind,
		Name:      cmp.Or(document.String(object, "metadata", "name"), document.String(object, "metadata", "generateName")),
		Namespace: document.String(object, "metadata", "namespace"),
	}
	group, _, _ := strings.Cut(document.String(object, "apiVersion"), "/")
	builtIn := !strings.Contains(group, ".")
	switch {
	case kind == "CustomResourceDefinition":
		return schemaDefaults(document.Get(object, "spec"), owner)
	case builtIn && kind == "ServiceAccount":
		f.accounts.add(object)
		return nil
	case imagescan.HoldsNoImages(object), builtIn && kind == "Node", builtIn && isOldRevision(object, kind):
		return nil
	case kind == "RuntimeClass" && group == "node.k8s.io":
		f.classes.add(object)
		return nil
	case kind == "ClusterServiceVersion":
		return f.csv(object, owner)
	case builtIn && kind == "Secret":
		return secret(object, owner)
	case isOpenShiftTemplate(object, kind):
		return f.template(object)
	}
	known := f.known(object, kind)
	if path, ok := podPaths[kind]; ok && builtIn {
		known.Pods[document.Get(object, path...)] = true
	}
	skipTriggered(object, known)
	refs := references(imagescan.Scan(object, known), known, owner)
	markOwned(refs, object, kind)
	if gitops.IsRelease(object, kind) {
		// A repository in the values gets its tag from the chart, and that is not "latest".
		refs = slices.DeleteFunc(refs, func(ref Reference) bool {
			return ref.Origin.Via == report.Guess && !imageref.HasVersion(ref.Origin.Written)
		})
	}
	return refs
}

// known returns what holds for every object: the policy's imagePaths, and that
// records of the past and of the cluster's state are not references.
func (f *finder) known(object *yaml.Node, kind string) imagescan.Known {
	known := imagescan.Known{Pods: map[*yaml.Node]bool{}, Images: map[*yaml.Node]string{}, Skip: map[*yaml.Node]bool{}, Links: f.links}
	skip(known, document.Get(object, "status"), document.Get(object, "apiVersion"), document.Get(object, "metadata", "name"))
	for key, value := range document.Pairs(document.Get(object, "metadata", "annotations")) {
		if isRecord(key.Value) {
			skip(known, value)
		}
	}
	if f.opts.Policy != nil {
		for _, path := range f.opts.Policy.ImagePaths {
			if strings.EqualFold(path.Kind, kind) {
				for _, node := range follow(object, strings.TrimPrefix(path.Path, ".")) {
					known.Images[node] = path.Path
				}
			}
		}
	}
	return known
}

func skip(known imagescan.Known, nodes ...*yaml.Node) {
	for _, node := range nodes {
		// A node that has an anchor may also stand somewhere that counts.
		if node != nil && node.Anchor == "" {
			known.Skip[node] = true
		}
	}
}

// isRecord reports whether an annotation holds an earlier state of its object.
func isRecord(annotation string) bool {
	return slices.ContainsFunc([]string{"last-applied", "change-cause", "/original", "/applied", "last-handled", "config.kubernetes.io/"},
		func(mark string) bool { return strings.Contains(annotation, mark) })
}

// isOldRevision reports whether a dump's object is a Deployment's history.
func isOldRevision(object *yaml.Node, kind string) bool {
	return kind == "ReplicaSet" && document.String(object, "spec", "replicas") == "0" &&
		len(document.Items(object, "metadata", "ownerReferences")) > 0
}

// skipTriggered passes over the images that OpenShift fills in from an image
// stream: blank ones, and those of the containers that a trigger names.
func skipTriggered(object *yaml.Node, known imagescan.Known) {
	annotated := document.Get(object, "metadata", "annotations", "image.openshift.io/triggers") != nil
	named := follow(object, "spec.triggers.imageChangeParams.containerNames")
	pod := document.Get(object, "spec", "template", "spec")
	for _, container := range slices.Concat(document.Items(pod, "containers"), document.Items(pod, "initContainers")) {
		blank := annotated && strings.TrimSpace(document.String(container, "image")) == ""
		triggered := slices.ContainsFunc(named, func(name *yaml.Node) bool { return name.Value == document.String(container, "name") })
		if blank || triggered {
			skip(known, document.Get(container, "image"))
		}
	}
}

// follow returns the scalars and maps at a dotted path, entering the lists on the way.
// A key may itself hold dots, "*" is any key, and "[]" after a key is allowed.
func follow(node *yaml.Node, path string) []*yaml.Node {
	var found []*yaml.Node
	for _, item := range document.Items(node) {
		found = append(found, follow(item, path)...)
	}
	if path == "" && !document.IsList(node) {
		return []*yaml.Node{node}
	}
	for key, value := range document.Pairs(node) {
		rest, ok := strings.CutPrefix(path, key.Value)
		if !ok {
			rest, ok = strings.CutPrefix(path, "*")
		}
		rest = strings.TrimPrefix(strings.TrimPrefix(rest, "[]"), "[*]")
		if ok && (rest == "" || rest[0] == '.') {
			found = append(found, follow(value, strings.TrimPrefix(rest, "."))...)
		}
	}
	return found
}

// references turns what was found in owner into references.
func references(mentions []imagescan.Mention, known imagescan.Known, owner report.Origin) []Reference {
	refs := make([]Reference, 0, len(mentions))
	pods := map[*yaml.Node]*pod{}
	for _, m := range mentions {
		origin := owner
		origin.Written, origin.Line, origin.Field, origin.Via = m.Text, m.Line, m.Field, report.Indirect
		origin.Container = document.String(m.Container, "name")
		if m.Weak {
			origin.Via = report.Guess
		} else if m.Pod != nil && known.Pods[m.Pod] {
			origin.Via = report.Container
		}
		ref := newReference(origin)
		ref.Kubernetes, ref.Split = true, m.Split
		if m.Pod != nil {
			if pods[m.Pod] == nil {
				at := owner
				at.Line, at.Via = m.PodLine, origin.Via
				pods[m.Pod] = readPod(m.Pod, at, !known.Pods[m.Pod])
			}
			ref.Workload = pods[m.Pod].workload
			if m.Runs {
				ref.Container = pods[m.Pod].containers[m.Container]
			}
		}
		refs = append(refs, ref)
	}
	return refs
}

// secret reads a Secret's values, encoded or not, for what is plainly an image.
func secret(object *yaml.Node, owner report.Origin) []Reference {
	values := &yaml.Node{Kind: yaml.MappingNode}
	for key, value := range document.Pairs(document.Get(object, "data")) {
		if data, err := base64.StdEncoding.DecodeString(value.Value); err == nil {
			values.Content = append(values.Content, key, &yaml.Node{Kind: yaml.ScalarNode, Value: string(data), Line: value.Line})
		}
	}
	for key, value := range document.Pairs(document.Get(object, "stringData")) {
		values.Content = append(values.Content, key, value)
	}
	known := imagescan.Known{Secret: true}
	return references(imagescan.Scan(values, known), known, owner)
}

// schemaDefaults returns, as guesses, the tagged images that a CRD gives as the
// defaults of its fields. The rest of a CRD is description.
func schemaDefaults(node *yaml.Node, owner report.Origin) []Reference {
	var refs []Reference
	for _, item := range document.Items(node) {
		refs = append(refs, schemaDefaults(item, owner)...)
	}
	for key, value := range document.Pairs(node) {
		text := document.String(value, "default")
		if !strings.Contains(text, "/") || !strings.Contains(text, ":") || !strings.Contains(strings.ToLower(key.Value), "image") {
			refs = append(refs, schemaDefaults(value, owner)...)
			continue
		}
		origin := owner
		origin.Written, origin.Via, origin.Field, origin.Line = text, report.Guess, key.Value, document.Get(value, "default").Line
		if ref := newReference(origin); ref.Err == nil {
			ref.Kubernetes = true
			refs = append(refs, ref)
		}
	}
	return refs
}
