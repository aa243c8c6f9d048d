// Package api holds the test that keeps the exported Go API compatible.
package api

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const (
	module   = "github.com/archcheck/archcheck/"
	released = "testdata/released.txt"
)

var release = flag.Bool("release", false, "record today's API as released")

// Every line of the released API must still be there. Additions are free.
func TestReleasedAPIRemains(t *testing.T) {
	current := exported(t)
	if *release {
		if err := os.WriteFile(released, []byte(strings.Join(current, "\n")+"\n"), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	pinned, err := os.ReadFile(released)
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(pinned)) {
		if !slices.Contains(current, strings.TrimSpace(line)) {
			t.Errorf("released, but gone or changed: %s", line)
		}
	}
}

// exported describes the public packages, one sorted line for each name, field and method.
func exported(t *testing.T) []string {
	out, err := exec.Command("go", "list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Name}} {{.Export}}", module+"...").Output()
	if err != nil {
		t.Fatalf("go list: %v", err)
	}
	files := map[string]string{}
	var public []string
	for line := range strings.Lines(string(out)) {
		fields := strings.SplitN(strings.TrimRight(line, "\r\n"), " ", 3)
		path, name := fields[0], fields[1]
		files[path] = fields[2]
		if strings.HasPrefix(path, module) && name != "main" && !strings.Contains(path, "/internal/") {
			public = append(public, path)
		}
	}
	packages := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(files[path])
	})
	var lines []string
	for _, path := range public {
		pkg, err := packages.Import(path)
		if err != nil {
			t.Fatal(err)
		}
		for _, name := range pkg.Scope().Names() {
			if token.IsExported(name) {
				lines = append(lines, describe(pkg.Scope().Lookup(name))...)
			}
		}
	}
	slices.Sort(lines)
	return lines
}

func describe(object types.Object) []string {
	name := object.Pkg().Name() + "." + object.Name()
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf("const %s %s = %s", name, spell(object.Type()), object.Val().ExactString())}
	case *types.TypeName:
		return describeType(name, object.Type())
	default:
		return []string{name + " " + spell(object.Type())}
	}
}

func describeType(name string, typ types.Type) []string {
	var lines []string
	if fields, ok := typ.Underlying().(*types.Struct); ok {
		lines = append(lines, "type "+name+" struct")
		for i := range fields.NumFields() {
			if field := fields.Field(i); field.Exported() {
				lines = append(lines, strings.TrimSpace(fmt.Sprintf("field %s.%s %s %s", name, field.Name(), spell(field.Type()), fields.Tag(i))))
			}
		}
	} else {
		lines = append(lines, "type "+name+" "+spell(typ.Underlying()))
	}
	if types.Comparable(typ) {
		lines = append(lines, "comparable "+name)
	}
	for receiver, of := range map[string]types.Type{name: typ, "*" + name: types.NewPointer(typ)} {
		for method := range types.NewMethodSet(of).Methods() {
			if method.Obj().Exported() {
				lines = append(lines, fmt.Sprintf("method %s.%s %s", receiver, method.Obj().Name(), spell(method.Type())))
			}
		}
	}
	return lines
}

// spell writes a type without the names of parameters, which callers do not depend on.
func spell(typ types.Type) string {
	if signature, ok := typ.(*types.Signature); ok {
		typ = types.NewSignatureType(nil, nil, nil, unnamed(signature.Params()), unnamed(signature.Results()), signature.Variadic())
	}
	return types.TypeString(typ, (*types.Package).Name)
}

func unnamed(tuple *types.Tuple) *types.Tuple {
	var vars []*types.Var
	for v := range tuple.Variables() {
		vars = append(vars, types.NewParam(token.NoPos, nil, "", v.Type()))
	}
	return types.NewTuple(vars...)
}
