package policy

import (
	"fmt"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/testing/golden"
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
	for object, known := range map[*yaml.Node]fields{
		schema: d.policyFields(nil),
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
}

// The schema's two lists of checks are written from the catalogue, by
//
//	go test ./policy -run TestSchemaListsTheChecks -update
func TestSchemaListsTheChecks(t *testing.T) {
	var severities, ignorable []string
	for _, info := range report.Checks() {
		allowed := `{"$ref": "#/definitions/severity"}`
		switch {
		case info.Check == report.Unresolved:
			allowed = `{"enum": ["error", "warning"]}`
		case info.Check.Unchecked():
			allowed = `{"const": "error"}`
		default:
			ignorable = append(ignorable, fmt.Sprintf("%q", info.Check))
		}
		severities = append(severities, fmt.Sprintf("%q: %s", info.Check, allowed))
	}
	data, err := os.ReadFile(schemaFile)
	if err != nil {
		t.Fatal(err)
	}
	schema := strings.ReplaceAll(string(data), "\r\n", "\n")
	schema = replaceList(t, schema, `(?s)"checks": \{.*?"properties": \{\n( +)(.*?)\n +\}`, severities)
	schema = replaceList(t, schema, `(?s)"ignore": \{.*?"enum": \[\n( +)(.*?)\n +\]`, ignorable)
	golden.Compare(t, schemaFile, schema)
}

// replaceList puts items in the place of the pattern's second group. The first is their indent.
func replaceList(t *testing.T, text, pattern string, items []string) string {
	t.Helper()
	at := regexp.MustCompile(pattern).FindStringSubmatchIndex(text)
	if at == nil {
		t.Fatalf("%s has nothing like %s", schemaFile, pattern)
	}
	return text[:at[4]] + strings.Join(items, ",\n"+text[at[2]:at[3]]) + text[at[5]:]
}
