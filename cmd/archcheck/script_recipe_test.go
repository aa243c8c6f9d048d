package main

import (
	"os"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
	"go.yaml.in/yaml/v3"
)

// "gitlab-job FILE" writes the script of the manual's GitLab job, for sh.
func init() {
	scriptCommands["gitlab-job"] = func(ts *testscript.TestScript, neg bool, args []string) {
		page, err := os.ReadFile("../../docs/recipes.md")
		ts.Check(err)
		_, recipe, _ := strings.Cut(string(page), "# .gitlab-ci.yml\n")
		recipe, _, _ = strings.Cut(recipe, "```")
		var jobs struct{ Archcheck struct{ Script []string } }
		ts.Check(yaml.Unmarshal([]byte(recipe), &jobs))
		file := ts.MkAbs(scriptArgs(ts, neg, nil, args, 1)[0])
		ts.Check(os.WriteFile(file, []byte(strings.Join(jobs.Archcheck.Script, "\n")), 0o666))
	}
}
