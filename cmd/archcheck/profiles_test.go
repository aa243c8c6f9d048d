package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// TestProfiles runs the scripts in testdata/profiles once for each hosted registry
// that the test registry imitates, whose name is in $PROFILE.
func TestProfiles(t *testing.T) {
	for _, profile := range testregistry.Profiles {
		t.Run(string(profile), func(t *testing.T) {
			t.Parallel()
			testscript.Run(t, testscript.Params{
				Dir:  filepath.Join("testdata", "profiles"),
				Cmds: scriptCommands,
				Setup: func(env *testscript.Env) error {
					env.Setenv("PROFILE", string(profile))
					return setUpScript(env)
				},
			})
		})
	}
}

// "releases REPO COUNT PLATFORM..." publishes the tags 1.0, 1.1 and so on.
// "list-tags FILE REPO" writes the full name of each of its tags.
// "digest-tag VAR" turns the digest in a variable into the tag sha256-HEX.
func init() {
	scriptCommands["digest-tag"] = func(ts *testscript.TestScript, neg bool, args []string) {
		variable := scriptArgs(ts, neg, nil, args, 1)[0]
		ts.Setenv(variable, strings.Replace(ts.Getenv(variable), ":", "-", 1))
	}
	scriptCommands["list-tags"] = func(ts *testscript.TestScript, neg bool, args []string) {
		args = scriptArgs(ts, neg, nil, args, 2)
		repo, _ := scriptRef(ts, args[1])
		var list []byte
		for _, tag := range repo.Tags() {
			list = fmt.Appendln(list, repo.Ref(tag))
		}
		ts.Check(os.WriteFile(ts.MkAbs(args[0]), list, 0o666))
	}
	scriptCommands["releases"] = func(ts *testscript.TestScript, neg bool, args []string) {
		args = scriptArgs(ts, neg, nil, args, 3)
		count, err := strconv.Atoi(args[1])
		ts.Check(err)
		repo, _ := scriptRef(ts, args[0])
		for minor := range count {
			repo.Release(fmt.Sprint("1.", minor), args[2:]...)
		}
	}
}
