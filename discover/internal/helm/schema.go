package helm

import (
	"bytes"
	"fmt"
	"net/url"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	helm "helm.sh/helm/v4/pkg/chart/v2"
)

const schemaURL = "file:///values.schema.json"

// validate holds values to the schemas of c and its subcharts. Helm's own
// validator would fetch what a schema refers to, from the network or the disk.
func (r *Release) validate(c *helm.Chart, values map[string]any) error {
	if len(c.Schema) > 0 {
		file := r.tree.source(c).file("values.schema.json")
		outside := &outsideSchemas{}
		schema, err := compileSchema(c.Schema, outside)
		switch {
		case err != nil && outside.asked:
			r.Notes = append(r.Notes, file+" refers to other schemas, which are not fetched, so the values were not held to it.")
		case err != nil:
			return fmt.Errorf("%s: %w", file, err)
		default:
			if err := schema.Validate(values); err != nil {
				_, faults, _ := strings.Cut(err.Error(), "\n")
				return fmt.Errorf("%s: the values do not meet the schema:\n%s", file, faults)
			}
		}
	}
	for _, sub := range c.Dependencies() {
		if values, ok := values[sub.Name()].(map[string]any); ok {
			if err := r.validate(sub, values); err != nil {
				return err
			}
		}
	}
	return nil
}

func compileSchema(data []byte, outside jsonschema.URLLoader) (*jsonschema.Schema, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(outside)
	if err := compiler.AddResource(schemaURL, doc); err != nil {
		return nil, err
	}
	return compiler.Compile(schemaURL)
}

// outsideSchemas refuses to load anything, and remembers having been asked.
type outsideSchemas struct{ asked bool }

func (o *outsideSchemas) Load(address string) (any, error) {
	if parsed, err := url.Parse(address); err == nil && parsed.Scheme == "urn" {
		return true, nil // as in Helm, it allows everything
	}
	o.asked = true
	return nil, fmt.Errorf("%s is not fetched", address)
}
