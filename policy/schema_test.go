package policy

import (
	"maps"
	"os"
	"slices"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

const schemaFile = "../docs/policy.schema.json"

func parse(t *testing.T, text string) *yaml.Node {
	t.Helper()
	docs, err := document.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return docs[0]
}

func parseFile(t *testing.T, path string) *yaml.Node {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return parse(t, string(data))
}

func TestSchemaAgreesWithLoad(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	if err := schema.Validate(document.Value(parseFile(t, fixture))); err != nil {
		t.Error(err)
	}
	for text := range mistakes {
		if schema.Validate(document.Value(parse(t, text))) == nil {
			t.Errorf("the schema accepts %q", text)
		}
	}
}

func TestSchemaHasEveryName(t *testing.T) {
	schema, d := parseFile(t, schemaFile), &decoder{}
	checks, ignorable := fields{}, []string{}
	for _, info := range report.Checks() {
		if checks[string(info.Check)] = nil; info.Check != report.Unreachable {
			ignorable = append(ignorable, string(info.Check))
		}
	}
	for object, known := range map[*yaml.Node]fields{
		schema: d.policyFields(nil),
		document.Get(schema, "properties", "checks"):     checks,
		document.Get(schema, "definitions", "rule"):      d.ruleFields(nil),
		document.Get(schema, "definitions", "signature"): d.signatureFields(nil),
	} {
		var keys []string
		for key := range document.Pairs(document.Get(object, "properties")) {
			keys = append(keys, key.Value)
		}
		if slices.Sort(keys); !slices.Equal(keys, slices.Sorted(maps.Keys(known))) {
			t.Errorf("%s:%d has %v, want %v", schemaFile, object.Line, keys, slices.Sorted(maps.Keys(known)))
		}
	}
	var listed []string
	for _, item := range document.Items(schema, "definitions", "rule", "properties", "ignore", "items", "enum") {
		listed = append(listed, item.Value)
	}
	if !slices.Equal(listed, ignorable) {
		t.Errorf("%s lets a rule ignore %v, want %v", schemaFile, listed, ignorable)
	}
}
