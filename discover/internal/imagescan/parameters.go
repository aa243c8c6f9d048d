package imagescan

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
)

// parameters are a pipeline's, by the name under which its steps use them.
type parameters map[string]parameter

type parameter struct {
	value string
	// given says that a caller passed the value, which then outranks a default.
	given bool
}

// parameterUse matches $(params.x), $(params["x"]) and {{inputs.parameters.x}}.
var parameterUse = regexp.MustCompile(`\$\((?:inputs\.)?(params[-\w."'\[\]]+)\)|\{\{\s*([-\w.]+)\s*\}\}`)

var bracketsToDots = strings.NewReplacer(`["`, ".", `['`, ".", `"]`, "", `']`, "")

// with returns the parameters that hold inside a map, which may declare or pass some.
func (p parameters) with(node *yaml.Node) parameters {
	inner := parameters{}
	for _, item := range document.Items(node, "params") {
		name := "params." + document.String(item, "name")
		if value := document.Get(item, "value"); value != nil {
			inner[name] = parameter{p.fill(document.String(value)), true}
		} else if value := document.String(item, "default"); value != "" && !p[name].given {
			inner[name] = parameter{value: value}
		}
	}
	// A workflow's arguments are global, and are also the inputs of its first template.
	if document.Get(node, "templates") != nil {
		for _, item := range document.Items(node, "arguments", "parameters") {
			name, argument := document.String(item, "name"), parameter{value: valueOrDefault(item)}
			inner["workflow.parameters."+name], inner[document.String(node, "entrypoint")+" "+name] = argument, argument
		}
	}
	for _, item := range document.Items(node, "inputs", "parameters") {
		name := document.String(item, "name")
		passed := p[document.String(node, "name")+" "+name].value
		inner["inputs.parameters."+name] = parameter{value: cmp.Or(passed, p.fill(valueOrDefault(item)))}
	}
	if len(inner) == 0 {
		return p
	}
	all := parameters{}
	maps.Copy(all, p)
	maps.Copy(all, inner)
	return all
}

// calls returns, for each template that the steps or tasks of a workflow run, the
// parameters with which each runs it. It returns nil for any other map.
func (p parameters) calls(workflow *yaml.Node) map[*yaml.Node][]parameters {
	templates := document.Items(workflow, "templates")
	if len(templates) == 0 {
		return nil
	}
	calls, byName := map[*yaml.Node][]parameters{}, map[string]*yaml.Node{}
	for _, template := range templates {
		byName[document.String(template, "name")] = template
	}
	calls[byName[document.String(workflow, "entrypoint")]] = []parameters{p}
	for _, caller := range templates {
		own, steps := p.with(caller), slices.Clone(document.Items(caller, "dag", "tasks"))
		for _, parallel := range document.Items(caller, "steps") {
			steps = append(steps, document.Items(parallel)...)
		}
		for _, step := range steps {
			name, passed := document.String(step, "template"), parameters{}
			maps.Copy(passed, p)
			for _, item := range document.Items(step, "arguments", "parameters") {
				// The default stands in for a value that is known only when the workflow runs.
				if value := own.fill(document.String(item, "value")); !strings.Contains(value, "{{") {
					passed[name+" "+document.String(item, "name")] = parameter{value: value}
				}
			}
			calls[byName[name]] = append(calls[byName[name]], passed)
		}
	}
	return calls
}

func valueOrDefault(item *yaml.Node) string {
	return cmp.Or(document.String(item, "value"), document.String(item, "default"))
}

// fill replaces each parameter in text that has a value, if that could be part of a reference.
func (p parameters) fill(text string) string {
	if len(p) == 0 || len(text) > maxReference {
		return text
	}
	return parameterUse.ReplaceAllStringFunc(text, func(use string) string {
		match := parameterUse.FindStringSubmatch(use)
		value := p[bracketsToDots.Replace(match[1]+match[2])].value
		if value == "" || len(value) > maxReference {
			return use
		}
		return value
	})
}
