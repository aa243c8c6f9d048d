package gate_test

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/archcheck/archcheck/gate"
	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/report"
)

func open(t *testing.T, text string) error {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("app.yaml", []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	client, err := inspect.NewClient(inspect.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	_, err = gate.Open(t.Context(), []string{"app.yaml"}, gate.Options{Client: client})
	return err
}

func TestNoImagesIsAnError(t *testing.T) {
	if err := open(t, "apiVersion: v1\nkind: Namespace\nmetadata: {name: a}\n"); !errors.Is(err, gate.ErrNoImages) {
		t.Errorf("got %v", err)
	}
}

func TestErrorHasFileAndLine(t *testing.T) {
	err := open(t, "apiVersion: v1\nkind: Pod\nspec: a: b\n")
	fault, ok := errors.AsType[*report.FileError](err)
	if !ok || filepath.Base(fault.File) != "app.yaml" || fault.Line != 3 {
		t.Errorf("got %v", err)
	}
}
