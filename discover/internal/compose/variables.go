package compose

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/compose-spec/compose-go/v2/template"
	"go.yaml.in/yaml/v3"
)

// Variable says where a variable got its value. File is empty if that was the
// environment, which wins over files as it does in Compose.
type Variable struct {
	Name  string
	File  string
	Line  int
	Unset bool

	value string
}

// environment holds the variables of .env files.
type environment map[string]Variable

// under adds to e the variables of other, which win.
func (e environment) under(other environment) environment {
	maps.Copy(e, other)
	return e
}

func (e environment) lookup(name string) Variable {
	if value, ok := os.LookupEnv(name); ok {
		return Variable{Name: name, value: value}
	}
	if v, ok := e[name]; ok {
		return v
	}
	return Variable{Name: name, Unset: true}
}

// fill substitutes variables. Text that needs one that is unset stays as it is.
func (e environment) fill(text string) (string, []Variable) {
	if !strings.Contains(text, "$") {
		return text, nil
	}
	var used []Variable
	filled, err := template.SubstituteWithOptions(text, func(name string) (string, bool) {
		v := e.lookup(name)
		if !slices.Contains(used, v) {
			used = append(used, v)
		}
		return v.value, !v.Unset
	}, template.WithoutLogging)
	if err != nil {
		return text, used
	}
	return filled, used
}

// fillAll returns a copy of node with its variables substituted.
func (e environment) fillAll(node *yaml.Node) *yaml.Node {
	filled := *node
	filled.Value, _ = e.fill(node.Value)
	filled.Content = make([]*yaml.Node, len(node.Content))
	for i, child := range node.Content {
		filled.Content[i] = e.fillAll(child)
	}
	return &filled
}
