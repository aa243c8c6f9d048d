package main

// A command for scripts about Git revisions:
//
//	commit DIR [TAG]    commit all that is in DIR, which becomes a repository

import (
	"github.com/rogpeppe/go-internal/testscript"

	"github.com/archcheck/archcheck/internal/testing/gitserver"
)

func init() {
	scriptCommands["commit"] = func(ts *testscript.TestScript, _ bool, args []string) {
		_, err := gitserver.Commit(ts.MkAbs(args[0]), append(args, "")[1])
		ts.Check(err)
	}
}
