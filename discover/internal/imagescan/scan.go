// Package imagescan finds the images that a parsed document names. It knows pod
// specs, and otherwise weighs two things: what a value's key is called, and
// what the value looks like. It knows no products.
package imagescan

import (
	"maps"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// Mention is a place that names an image. Its Text need not parse: where only
// an image can stand, a malformed one is reported rather than dropped.
type Mention struct {
	Text string
	Line int
	// Field is the variable, flag or key that holds it; empty for a container's image.
	Field string
	// Weak marks a guess.
	Weak bool
	// Split marks a guess that was joined from several fields, and has a registry and a version.
	Split bool
	// Container is the container that runs it or mentions it, if any.
	Container *yaml.Node
	// Runs says that it is the image of Container.
	Runs bool
	// Pod is the pod spec that pulls it, or the map that says where it is placed.
	Pod     *yaml.Node
	PodLine int

	// value is the scalar that holds it, or its name.
	value *yaml.Node
}

// Known is what the caller knows of a document from its kind.
type Known struct {
	// Pods are complete pod specs, whose every container must have an image.
	Pods map[*yaml.Node]bool
	// Images are the nodes that hold an image, by the name of their field: each
	// is the image, one of its parts, or the map of them.
	Images map[*yaml.Node]string
	// Skip are nodes that hold none.
	Skip map[*yaml.Node]bool
	// Secret accepts only values whose key says "image", and none that are
	// malformed, so that a password is never taken for an image and shown.
	Secret bool
	Links  Links
}

// Scan returns the mentions in and under node.
func Scan(node *yaml.Node, known Known) []Mention {
	s := scanner{known: known, unused: unusedParts(node)}
	s.walk(node, place{})
	return s.found
}

// maxEmbedding is how many times a document may be nested in a string.
const maxEmbedding = 4

type scanner struct {
	known Known
	found []Mention
	// unused are the nodes that the document itself never has pulled.
	unused map[*yaml.Node]bool
	// anchors are the shared nodes of embedded documents that have been walked.
	anchors map[*yaml.Node]bool
}

// place is the context of a node.
type place struct {
	key name
	// among says that a key above this one speaks of images.
	among bool
	// produced says that it is the output of a build, which need not exist yet.
	produced bool
	// annotation says that it is one, which mostly records rather than asks.
	annotation bool
	// off says that it is in a part that is switched off, an example or a policy's test.
	off bool
	// imagePath is the field of [Known.Images] that the map around it is, if any.
	imagePath string
	// step says that the map around it is a container, though in no pod spec.
	step bool
	// object says that it is in a whole Kubernetes object inside a string.
	object bool
	// parameters are those of the pipeline around it.
	parameters parameters
	// calls are those of the outermost workflow around it.
	calls map[*yaml.Node][]parameters
	// registry and tag are the defaults that an enclosing map gives.
	registry, tag string
	container     *yaml.Node
	// vars are the container's variables, for $(NAME).
	vars map[string]string
	// embedded counts the strings that the node is inside. Its lines are then
	// counted from base, or are all base if fixed.
	embedded, base int
	fixed          bool
}

func (p place) line(line int) int {
	if p.fixed {
		return p.base
	}
	return p.base + line
}

// namesOutput reports whether the key is for what a build produces.
func (n name) namesOutput() bool {
	if len(n.words) == 0 || !producedWords[n.words[0]] {
		return false
	}
	return len(n.words) == 1 || isImageWord(n.words[1])
}

// under returns the place of the value of key.
func (p place) under(key name) place {
	// A key such as "default" or "v1" takes its meaning from the key above.
	passesOn := key.neutral || p.key.neutral
	inherited := p.among && passesOn
	p.among = !key.denies && (p.key.says >= mentions || inherited)
	p.produced = p.produced || key.namesOutput()
	p.annotation = p.key.text == "annotations"
	p.key = key
	return p
}

func (s *scanner) emit(at place, m Mention) {
	m.Line, m.Container = at.line(m.Line), at.container
	if s.isUnpulled(at, m) {
		m.Weak, m.Split, m.Runs, m.Pod = true, false, false, nil
	}
	if m.Pod != nil {
		m.PodLine = at.line(m.Pod.Line)
	}
	s.found = append(s.found, m)
}

// isUnpulled reports whether a mention stands where nothing is sure to pull it.
func (s *scanner) isUnpulled(at place, m Mention) bool {
	inKnownPod := m.Pod != nil && s.known.Pods[m.Pod]
	if s.known.Images[m.value] != "" || at.imagePath != "" || inKnownPod {
		return false
	}
	onlyBuilt := at.produced && !m.Runs
	onlyRecorded := at.annotation && at.key.says < names
	return at.off || onlyBuilt || onlyRecorded
}

func (s *scanner) walk(node *yaml.Node, at place) {
	if document.IsNull(node) || s.known.Skip[node] {
		return
	}
	at.off = at.off || s.unused[node]
	if at.embedded > 0 && node.Anchor != "" {
		// Each string has its own allowance of aliases, so together they have none.
		if s.anchors[node] {
			return
		}
		if s.anchors == nil {
			s.anchors = map[*yaml.Node]bool{}
		}
		s.anchors[node] = true
	}
	switch {
	case at.calls[node] != nil:
		s.template(node, at)
	case node.Kind == yaml.MappingNode:
		s.mapping(node, at)
	case node.Kind == yaml.SequenceNode:
		s.list(node, at)
	default:
		s.scalar(node, at)
	}
}

// template reads a workflow's template once for each call of it, and keeps what each call adds.
func (s *scanner) template(node *yaml.Node, at place) {
	first, seen := len(s.found), map[[2]string]bool{}
	for _, at.parameters = range at.calls[node] {
		s.mapping(node, at)
		added := slices.DeleteFunc(s.found[first:], func(m Mention) bool { return seen[[2]string{m.Text, m.Field}] })
		for _, m := range added {
			seen[[2]string{m.Text, m.Field}] = true
		}
		first += len(added)
		s.found = s.found[:first]
	}
}

// field is a named value: an entry of a map, a variable or a flag.
type field struct {
	key   name
	value *yaml.Node
}

func (s *scanner) mapping(node *yaml.Node, at place) {
	if at.embedded > 0 && HoldsNoImages(node) {
		return
	}
	at = at.withDefaults(node)
	// The entries of a ConfigMap need have nothing to do with each other.
	if !at.off && at.key.text != "data" {
		at.off = isSwitchedOff(node)
	}
	at.step = isStep(node, at.key)
	at.parameters = at.parameters.with(node)
	if at.calls == nil {
		at.calls = at.parameters.calls(node)
	}
	if at.imagePath = s.known.Images[node]; at.imagePath != "" {
		at.key = readName("image")
	}
	if at.embedded > 0 && document.String(node, "apiVersion") != "" && document.String(node, "kind") != "" {
		at.object = true
		maps.Copy(s.unused, unusedParts(node))
	}
	var fields []field
	for key, value := range document.Pairs(node) {
		switch {
		case s.known.Skip[value]:
		case isContainers(key.Value, value):
			in := at
			in.off = at.off || s.unused[value]
			for _, container := range value.Content {
				s.container(container, node, in)
			}
		case key.Value == "volumes" && document.IsList(value):
			s.volumes(value, node, at)
		case key.Value == "name" && document.String(node, "kind") == "DockerImage":
			fields = append(fields, field{readName("image"), value})
		case key.Value == "name" && strings.HasPrefix(document.String(node, "kind"), "ImageStream"):
			// It is written as an image is, but names an object in the cluster.
		default:
			fields = append(fields, field{s.known.Links.name(key.Value, value), value})
		}
	}
	first := len(s.found)
	s.fields(fields, at)
	s.placeBeside(node, first, at)
}

// fields reads values that stand side by side, and may be parts of one reference.
func (s *scanner) fields(fields []field, at place) {
	used := s.compose(fields, at)
	for _, f := range fields {
		switch {
		case used[f.value]:
		case !f.key.closed:
			s.walk(f.value, at.under(f.key))
		case len(s.known.Images) > 0:
			s.onlyKnown(f.value, at)
		}
	}
}

// onlyKnown finds the known images in a node that is otherwise not read.
func (s *scanner) onlyKnown(node *yaml.Node, at place) {
	if _, known := s.known.Images[node]; known {
		s.walk(node, at)
		return
	}
	for _, child := range node.Content {
		s.onlyKnown(child, at)
	}
}

// list reads name/value items as variables, and strings as a command line.
func (s *scanner) list(node *yaml.Node, at place) {
	var fields []field
	for i := 0; i < len(node.Content); i++ {
		item := node.Content[i]
		if key, value := variable(item); value != nil {
			fields = append(fields, field{readName(key), value})
			continue
		}
		flag, value, joined := strings.Cut(item.Value, "=")
		isAssignment := joined && isVariable(flag)
		switch {
		case !isFlag(flag) && !isAssignment:
			s.walk(item, at)
		case joined:
			part := *item
			part.Value = value
			fields = append(fields, field{readName(flag), &part})
		case i+1 < len(node.Content) && !strings.HasPrefix(node.Content[i+1].Value, "-"):
			i++
			fields = append(fields, field{readName(flag), node.Content[i]})
		}
	}
	s.fields(fields, at)
}

// variable reads an item of the form {name: X, value: Y}, as in env and params.
func variable(item *yaml.Node) (key string, value *yaml.Node) {
	key = document.String(item, "name")
	if key == "" || document.Get(item, "image") != nil {
		return "", nil
	}
	if value = document.Get(item, "value"); value == nil {
		value = document.Get(item, "default")
	}
	for k, other := range document.Pairs(item) {
		if other == value || k.Value == "name" {
			continue
		}
		mayHoldImage := other.Kind != yaml.ScalarNode || strings.Contains(other.Value, "/")
		if mayHoldImage && !readName(k.Value).prose {
			return "", nil // there is more to it than a variable
		}
	}
	return key, value
}

func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && word != "--" && !strings.ContainsAny(word, " \t\n:")
}

func isVariable(word string) bool {
	return word != "" && strings.Trim(word, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") == ""
}

// HoldsNoImages reports whether a Kubernetes object is of a kind that never
// causes a pull, whatever its fields look like.
func HoldsNoImages(object *yaml.Node) bool {
	group, _, _ := strings.Cut(document.String(object, "apiVersion"), "/")
	switch group {
	case "rbac.authorization.k8s.io", "scorecard.operatorframework.io", "events.k8s.io", "apiextensions.k8s.io":
		return true
	case "v1", "apps", "":
		switch document.String(object, "kind") {
		case "Node", "Event", "ControllerRevision", "Endpoints", "ServiceAccount":
			return true
		}
	}
	return false
}
