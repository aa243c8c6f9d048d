package main

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"

	"github.com/archcheck/archcheck/report"
)

func TestEveryCheckIsAssertedByAScript(t *testing.T) {
	files, err := filepath.Glob(filepath.Join("testdata", "script", "*.txtar"))
	if err != nil {
		t.Fatal(err)
	}
	var scripts []byte
	for _, file := range files {
		script, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		scripts = append(scripts, script...)
	}
	for _, info := range report.Checks() {
		asserted := regexp.MustCompile(`(?m)^findings?( .*)? ` + string(info.Check) + `( |$)`)
		if !asserted.Match(scripts) {
			t.Errorf("no script asserts a finding of %s", info.Check)
		}
	}
}
