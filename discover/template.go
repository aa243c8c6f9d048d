package discover

import (
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

var parameterUse = regexp.MustCompile(`\$\{\{?(\w+)\}?\}`)

// template reads an OpenShift Template's objects with its parameters' defaults.
// An image that needs a parameter without one is not known, and is left out.
func (f *finder) template(object *yaml.Node) []Reference {
	return slices.DeleteFunc(f.object(templateObjects(object)), func(ref Reference) bool {
		return parameterUse.MatchString(ref.Origin.Written)
	})
}

func isOpenShiftTemplate(object *yaml.Node, kind string) bool {
	group, _, _ := strings.Cut(document.String(object, "apiVersion"), "/")
	ofOpenShift := group == "template.openshift.io" || !strings.Contains(group, ".")
	return kind == "Template" && ofOpenShift
}

// templateObjects returns the list of a Template's objects, with the defaults filled in.
func templateObjects(object *yaml.Node) *yaml.Node {
	defaults := map[string]string{}
	for _, parameter := range document.Items(object, "parameters") {
		if value := document.String(parameter, "value"); value != "" && len(value) < 1024 {
			defaults[document.String(parameter, "name")] = value
		}
	}
	objects := document.Get(object, "objects")
	if objects == nil {
		return &yaml.Node{}
	}
	return substitute(objects, defaults)
}

// substitute returns a copy of node with the parameters that have values filled in.
func substitute(node *yaml.Node, values map[string]string) *yaml.Node {
	filled := *node
	filled.Value = parameterUse.ReplaceAllStringFunc(node.Value, func(use string) string {
		if value, ok := values[parameterUse.FindStringSubmatch(use)[1]]; ok {
			return value
		}
		return use
	})
	filled.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		filled.Content[i] = substitute(child, values)
	}
	return &filled
}
