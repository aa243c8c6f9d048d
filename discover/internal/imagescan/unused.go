package imagescan

import (
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// isSwitchedOff reports whether a map says that its component is not deployed.
func isSwitchedOff(node *yaml.Node) bool {
	is := func(key, value string) bool { return strings.EqualFold(document.String(node, key), value) }
	return is("enabled", "false") || is("enable", "false") || is("disabled", "true")
}

var (
	// _example, config.example.yaml and sample-config, but not example.com.
	exampleKey = regexp.MustCompile(`(?i)(^|[._-])(example|sample)s?($|[_-]|\.(ya?ml|json|toml|ini|conf|cfg|txt)$)`)
	// Kinds of policy that admit or refuse objects, or report on them, and change none.
	validatingKind = regexp.MustCompile(`Validating|AdmissionPolicy|ConstraintTemplate|ImagePolicy|PolicyException|PolicyReport`)
	// Keys under which any other policy says what it applies to, or demands.
	testKeys = set(`match matchConditions matchConstraints exclude preconditions conditions
		validate validations deny assert verifyImages`)
	// A key in brackets is a condition within a patch: https://kyverno.io/docs/policy-types/cluster-policy/mutate/
	conditionKey = regexp.MustCompile(`^[=<X]?\(.*\)$`)
)

// unusedParts returns the nodes of a Kubernetes object that show or test
// images: a ConfigMap's examples, and what an admission policy matches or forbids.
func unusedParts(object *yaml.Node) map[*yaml.Node]bool {
	parts := map[*yaml.Node]bool{}
	kind := document.String(object, "kind")
	mutates := strings.Contains(kind, "Mutating") || document.String(object, "spec", "mutating") == "true"
	switch {
	case kind == "ConfigMap":
		for key, value := range document.Pairs(document.Get(object, "data")) {
			if exampleKey.MatchString(key.Value) && readName(key.Value).says == silent {
				parts[value] = true
			}
		}
	case validatingKind.MatchString(kind) && !mutates, strings.HasPrefix(document.String(object, "apiVersion"), "constraints."):
		for _, value := range document.Pairs(object) {
			parts[value] = true
		}
	case strings.Contains(kind, "Policy"):
		addTests(object, parts)
	}
	return parts
}

func addTests(node *yaml.Node, parts map[*yaml.Node]bool) {
	for _, item := range document.Items(node) {
		addTests(item, parts)
	}
	for key, value := range document.Pairs(node) {
		// A node that has an anchor may also stand somewhere that counts.
		isTest := testKeys[key.Value] || conditionKey.MatchString(key.Value)
		if isTest && value.Anchor == "" {
			parts[value] = true
		} else {
			addTests(value, parts)
		}
	}
}
