package imagescan

import (
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

func isContainers(key string, value *yaml.Node) bool {
	return document.IsList(value) && len(value.Content) > 0 && document.IsMap(value.Content[0]) &&
		(key == "containers" || key == "initContainers" || key == "ephemeralContainers")
}

// container reads a container's image, and what its other fields mention.
func (s *scanner) container(node, pod *yaml.Node, at place) {
	if !document.IsMap(node) {
		return
	}
	whole := at.key.text == "spec"
	at.container, at.key, at.among = node, name{}, false
	image := document.Get(node, "image")
	at.off, at.step, at.imagePath = at.off || s.unused[node] || isSwitchedOff(node), false, ""
	if s.known.Pods[pod] {
		at.off = false
	}
	m := Mention{Text: at.parameters.fill(document.String(image)), Line: node.Line, Runs: true, Pod: pod, value: image}
	if image != nil {
		m.Line = document.LineAt(image, 0)
	}
	if s.known.Pods[pod] && document.IsMap(image) && len(image.Content) == 2 && document.IsMap(image.Content[0]) && len(image.Content[0].Content) == 2 {
		m.Text = "{{ " + image.Content[0].Content[0].Value + " }}" // an unrendered template, which YAML reads as two maps
	}
	_, known := s.known.Images[image]
	isPart := !versioned(m.Text) && hasVersionField(node)
	taken := true
	switch {
	case s.known.Skip[image]:
	case s.known.Pods[pod], known && m.Text != "" && !isPart:
		s.emit(at, m)
	case m.Text == "", isPart, !versioned(m.Text) && at.embedded > 0 && !at.object:
		taken = false // a controller fills it in, or it is made of several fields
	case parses(m.Text):
		s.emit(at, m)
	case s.reportsBroken(m.Text, at):
		m.Weak = !whole && !strings.Contains(m.Text, "/") // may be a marker for the controller
		s.emit(at, m)
	}

	var fields []field
	var parts map[string]bool
	at.vars, parts = variables(node, s.known.Links.vars[node])
	for key, value := range document.Pairs(node) {
		alreadyRead := value == image && taken
		if key.Value != "name" && !alreadyRead {
			fields = append(fields, field{readName(key.Value), value})
		}
	}
	first := len(s.found)
	s.fields(fields, at)
	kept := s.found[:first]
	for _, m := range s.found[first:] {
		if m.value == image && image != nil && m.Pod == nil && !at.off {
			m.Field, m.Runs, m.Pod, m.PodLine = "", true, pod, at.line(pod.Line)
		}
		// A variable that others build on is a part of a reference, not one itself.
		whole := !m.Weak && versioned(m.Text)
		if !parts[m.Field] || whole {
			kept = append(kept, m)
		}
	}
	s.found = kept
}

func hasVersionField(node *yaml.Node) bool {
	return document.String(node, "tag") != "" || document.String(node, "imageTag") != "" || document.String(node, "version") != ""
}

// isStep reports whether a map that is in no pod spec is a container all the
// same, as the steps of pipelines are. Its image is pulled as it is written. A
// command is no sign of that, since operators add a tag to the image beside one.
func isStep(node *yaml.Node, key name) bool {
	has := func(keys ...string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return document.Get(node, key) != nil })
	}
	if !has("image") || has("tag", "imageTag", "version") {
		return false
	}
	return stepKeys[key.text] || has("script")
}

var stepKeys = set("container script steps sidecars stepTemplate")

// filledInLater reports whether a custom resource's text is a pattern or a
// template for its controller, rather than a broken reference.
func filledInLater(text string) bool {
	if strings.Contains(text, "<no value>") || strings.Contains(text, "<nil>") {
		return false
	}
	return strings.TrimSpace(text) == "" || strings.ContainsAny(text, "*?|!<(") || strings.Contains(text, "{{")
}

// volumes reads the images that a pod mounts.
func (s *scanner) volumes(list, pod *yaml.Node, at place) {
	for _, volume := range list.Content {
		image := document.Get(volume, "image", "reference")
		text := document.String(image)
		isImage := s.known.Pods[pod] || parses(text)
		if text != "" && isImage {
			weak := !s.known.Pods[pod] && !versioned(text)
			s.emit(at, Mention{Text: text, Line: image.Line, Field: "volumes." + document.String(volume, "name"), Pod: pod, Weak: weak})
		} else {
			s.walk(volume, at.under(readName("volumes")))
		}
	}
}

// placeBeside gives a map's own image the placement that is written beside
// it, which is how custom resources describe the pod that they stand for.
func (s *scanner) placeBeside(node *yaml.Node, first int, at place) {
	placed := document.IsMap(document.Get(node, "nodeSelector")) || document.Get(node, "affinity", "nodeAffinity") != nil
	if first == len(s.found) || !placed || at.off {
		return
	}
	own := []*yaml.Node{document.Get(node, "repository"), document.Get(node, "container", "image"), document.Get(node, "script", "image")}
	if image := document.Get(node, "image"); image != nil {
		own = append(append(own, image), image.Content...)
	}
	for i := first; i < len(s.found); i++ {
		m := &s.found[i]
		if m.Pod == nil && m.value != nil && slices.Contains(own, m.value) {
			m.Pod, m.PodLine = node, at.line(node.Line)
		}
	}
}

var variableUse = regexp.MustCompile(`\$\$|\$\([-\w.]+\)`)

// maxExpansion bounds a value once its variables are expanded, since each
// variable can double the one before.
const maxExpansion = 4096

// variables returns a container's literal variables over its linked ones, expanded as the kubelet
// does, and the names of those that are used as part of a longer value.
func variables(container *yaml.Node, linked map[string]string) (vars map[string]string, parts map[string]bool) {
	vars, parts = map[string]string{}, map[string]bool{}
	maps.Copy(vars, linked)
	note := func(text string) {
		if !strings.Contains(text, "$(") {
			return
		}
		for _, at := range variableUse.FindAllStringIndex(text, -1) {
			beforePart := at[1] < len(text) && strings.ContainsRune("/:@-$", rune(text[at[1]]))
			afterSlash := at[0] > 0 && text[at[0]-1] == '/'
			joined := beforePart || afterSlash
			if joined && at[1]-at[0] > 2 {
				parts[text[at[0]+2:at[1]-1]] = true
			}
		}
	}
	for _, item := range document.Items(container, "env") {
		if value := document.Get(item, "value"); value != nil {
			note(value.Value)
			vars[document.String(item, "name")] = expand(document.String(value), vars)
		}
	}
	for _, key := range []string{"command", "args"} {
		for _, item := range document.Items(container, key) {
			note(item.Value)
		}
	}
	return vars, parts
}

func expand(text string, vars map[string]string) string {
	if len(vars) == 0 || !strings.Contains(text, "$(") {
		return text
	}
	room := maxExpansion
	return variableUse.ReplaceAllStringFunc(text, func(use string) string {
		value, ok := vars[strings.TrimSuffix(use[2:], ")")]
		if !ok || use == "$$" || len(value) > room || strings.Contains(value, "\n") {
			return use
		}
		room -= len(value)
		return value
	})
}
