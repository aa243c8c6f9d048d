package main

import (
	"flag"
	"regexp"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"
	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// This file adds a command that does what a remedy says:
//
//	follow [-nth N] [-drops DIGEST] [-then TARGET] CHECK REF [VERIFY ARG...]
//
// It verifies REF, or the arguments if there are any, and runs the first or nth
// archcheck command in the remedy for CHECK. The words BUILD, DIGEST and DEST in
// it stand for the variables of those names. The same verify, or one of the
// target given, must then pass. REF must still list each image that it held,
// except the one given, which must still be in the registry.
func init() { scriptCommands["follow"] = scriptFollow }

var remedyPlaceholder = regexp.MustCompile(`\b(BUILD|DIGEST|DEST)\b`)

func scriptFollow(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	nth, drops, then := flags.Int("nth", 1, ""), flags.String("drops", "", ""), flags.String("then", "", "")
	args = scriptArgs(ts, neg, &flags, args, 2)
	repo, ref := scriptRef(ts, args[1])
	targets := args[2:]
	if len(targets) == 0 {
		targets = []string{repo.Ref(ref)}
	}
	verify := []string{"verify", "-o", "json", "--fail-on", "warning"}
	scriptExits(ts, false, slices.Concat([]string{"1"}, verify, targets))
	commands := remedyCommands(ts, args[0])
	if len(commands) < *nth {
		ts.Fatalf("the remedy for %s has %d commands", args[0], len(commands))
	}
	words, err := shellwords.Parse(remedyPlaceholder.ReplaceAllStringFunc(commands[*nth-1], ts.Getenv))
	ts.Check(err)
	before := imagesOf(repo, ref)
	scriptExits(ts, false, append([]string{"0"}, words[1:]...))
	if *then != "" {
		targets = []string{*then}
	}
	scriptExits(ts, false, slices.Concat([]string{"0"}, verify, targets))
	after := imagesOf(repo, ref)
	for _, image := range before {
		if listed := slices.Contains(after, image); listed == (image == *drops) || repo.Read(image) == nil {
			ts.Fatalf("%s held %v, and now holds %v", args[1], before, after)
		}
	}
}

// remedyCommands returns the archcheck commands that the first finding of check prints.
func remedyCommands(ts *testscript.TestScript, check string) (commands []string) {
	findings := scriptList(ts, "stdout", "findings")
	i := slices.IndexFunc(findings, func(f any) bool { return jsonMatches(ts, f, "check", check) })
	if i < 0 {
		ts.Fatalf("there is no %s finding", check)
	}
	for line := range strings.Lines(jsonValues(findings[i], []string{"remedy"})[0]) {
		if strings.HasPrefix(line, "  archcheck ") {
			commands = append(commands, strings.TrimSpace(line))
		}
	}
	return commands
}

// imagesOf returns the digests of the manifests at or below ref that the registry has.
func imagesOf(repo *testregistry.Repo, ref string) (digests []string) {
	doc := repo.Read(ref)
	switch {
	case doc == nil:
	case len(doc.Manifests) > 0:
		for _, child := range doc.Manifests {
			digests = append(digests, imagesOf(repo, child.Digest.String())...)
		}
	case strings.Contains(ref, ":"):
		return []string{ref}
	default:
		return []string{repo.Digest(ref)}
	}
	return digests
}
