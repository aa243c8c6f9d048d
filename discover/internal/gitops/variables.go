package gitops

import (
	"regexp"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/envsubst"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// Variables are those of a Flux Kustomization's postBuild. A nil Variables substitutes nothing.
type Variables struct {
	resolver *Resolver
	at       *yaml.Node
	values   map[string]*yaml.Node // placed
	// absent are the objects that could hold any other variable. Required says that one of them must exist.
	absent   []string
	why      string
	required bool
}

func (p *planner) variables(postBuild *yaml.Node) (*Variables, error) {
	v := &Variables{resolver: p.Resolver, at: postBuild, values: map[string]*yaml.Node{}}
	for _, node := range document.Items(postBuild, "substituteFrom") {
		ref := referenceIn(p.object, node)
		o, err := p.find(p.object, ref)
		if err != nil {
			return nil, err
		}
		if o == nil {
			v.at, v.absent, v.required = node, append(v.absent, ref.String()), v.required || !isTrue(node, "optional")
			v.why = p.absence(ref)
			p.Unseen = append(p.Unseen, place.GapAt(node, stateIt, "%s, which %s", ref, v.why))
			continue
		}
		for name, value := range data(o) {
			if encrypted.MatchString(value.Value) {
				value = place.String(value, p.standIn(place.GapAt(node, defineIt, "the variable %s, which is encrypted in %s", name, ref)))
			}
			v.values[name] = value
		}
	}
	for name, value := range document.Pairs(document.Get(postBuild, "substitute")) {
		v.values[name.Value] = value
	}
	if len(v.values)+len(v.absent) == 0 && document.String(postBuild, "substituteStrategy") != "Always" {
		return nil, nil
	}
	return v, nil
}

var defineIt = remedy.Say("Define it under postBuild.substitute. Or add a ConfigMap or Secret that has it, in plain text, to the targets.")

const substituteSwitch = "kustomize.toolkit.fluxcd.io/substitute"

func (v *Variables) skips(object *yaml.Node) bool {
	return v == nil || document.String(object, "metadata", "labels", substituteSwitch) == "disabled" ||
		document.String(object, "metadata", "annotations", substituteSwitch) == "disabled"
}

// Apply returns an object with its variables substituted. Flux does that on the
// object's text; here it is done on each value, so that lines are kept. A placed
// value that is one variable is placed where that is defined.
func (v *Variables) Apply(object *yaml.Node) *yaml.Node {
	if object == nil || v.skips(object) {
		return object
	}
	return place.Copy(object, func(n *yaml.Node) {
		text, names := v.expand(n.Value)
		if text == n.Value {
			return
		}
		unquoted, _ := yaml.Marshal(n.Value)
		isPlain := strings.TrimSpace(string(unquoted)) == n.Value
		if len(names) == 1 && place.File(n) != "" && v.values[names[0]].Value == text {
			place.Set(n, place.File(v.values[names[0]]), v.values[names[0]].Line)
			n.Style = 0
		}
		n.Value = text
		if !isPlain {
			return
		}
		// Quotes that were not needed are gone after a build, so YAML types what the variable gave.
		docs, _ := document.Parse("", []byte("value: "+text))
		if len(docs) == 1 && document.Get(docs[0], "value") != nil {
			*n = *place.Copy(document.Get(docs[0], "value"), func(typed *yaml.Node) { place.Set(typed, place.File(n), n.Line) })
		}
	})
}

// expand returns text with its variables substituted, and the names of those that are defined.
func (v *Variables) expand(text string) (expanded string, names []string) {
	if !strings.Contains(text, "${") {
		return text, nil
	}
	unknown := ""
	expanded, err := envsubst.Eval(text, func(name string) (string, bool) {
		value := ""
		switch {
		case v.values[name] != nil:
			names, value = append(names, name), strings.ReplaceAll(v.values[name].Value, "\n", "")
		case !v.required && hasDefault(text, name):
		case len(v.absent) > 0:
			value = v.resolver.standIn(place.GapAt(v.at, defineIt, "the variable %s, which would come from %s, and that %s", name, phrase.List(v.absent), v.why))
		default:
			value = v.resolver.standIn(place.GapAt(v.at, defineIt, "the variable %s, which is not defined", name))
		}
		if placeholder.MatchString(value) {
			unknown = value
		}
		return value, true
	})
	if err != nil {
		return text, nil
	}
	if unknown != "" && !placeholder.MatchString(expanded) {
		expanded += unknown // a function such as ${v:0:7} cut it
	}
	return expanded, names
}

func hasDefault(text, name string) bool {
	return regexp.MustCompile(`\$\{` + regexp.QuoteMeta(name) + `:?[-=]`).MatchString(text)
}

// Settings returns the variables that went into an image, given the object before substitution.
func (v *Variables) Settings(object *yaml.Node, image string) []report.Setting {
	if v.skips(object) {
		return nil
	}
	var settings []report.Setting
	place.Copy(object, func(n *yaml.Node) {
		text, names := v.expand(n.Value)
		for _, name := range names {
			s := place.Setting(v.values[name], name)
			if strings.Contains(text, image) && strings.Contains(image, v.values[name].Value) && !slices.Contains(settings, s) {
				settings = append(settings, s)
			}
		}
	})
	return settings
}
