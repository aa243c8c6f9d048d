package main

// These tests keep the manual and the help true to the program.

import (
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mattn/go-shellwords"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

const checkout = "../.."

var (
	fencedBlock = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")
	inlineCode  = regexp.MustCompile("`([^`]+)`")
	// invocation finds archcheck where a shell would run it.
	invocation = regexp.MustCompile(`(?m)(?:^\s*(?:\$ |- |(?:- )?run: )?|[|&;(] ?)(?:\w+=\S+ )*(?:helm |\S*bin/)?archcheck ([^\n]*)`)
	// versionLine tells what archcheck version prints from a command.
	versionLine = regexp.MustCompile(`^(v?\d|devel$)`)
	// shellTail is what follows a command's own arguments.
	shellTail = regexp.MustCompile(`\s+(#|\d?>|<).*|\)$`)
)

// pages returns the text of each Markdown page, by its path.
func pages(t *testing.T) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		paths, _ := filepath.Glob(filepath.Join(checkout, pattern))
		for _, path := range paths {
			data, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			all[filepath.ToSlash(path)] = strings.ReplaceAll(string(data), "\r\n", "\n")
		}
	}
	if len(all) == 0 {
		t.Fatal("found no pages")
	}
	return all
}

// blocks returns a page's fenced blocks in some languages.
func blocks(page string, languages ...string) (found []string) {
	for _, block := range fencedBlock.FindAllStringSubmatch(page, -1) {
		if slices.Contains(languages, block[1]) {
			found = append(found, block[2])
		}
	}
	return found
}

// parseCommand reads arguments as archcheck would, without running anything. A
// mention in a sentence may leave out arguments, and the value of its last flag.
func parseCommand(line string, mention bool) error {
	words, err := shellwords.Parse(shellTail.ReplaceAllString(line, ""))
	if err != nil || len(words) > 0 && versionLine.MatchString(words[0]) {
		return err
	}
	root := newRoot()
	cmd, args, err := root.Find(words)
	if err != nil {
		return err
	}
	cmd.InitDefaultHelpFlag()
	cmd.InitDefaultVersionFlag()
	if mention {
		return cmd.Flags().ParseAll(append(args, "value"), func(*pflag.Flag, string) error { return nil })
	}
	if err := cmd.ParseFlags(args); err != nil || cmd.Flags().Changed("help") {
		return err
	}
	return cmd.ValidateArgs(cmd.Flags().Args())
}

func checkCommands(t *testing.T, where, script string, mention bool) (count int) {
	t.Helper()
	for _, match := range invocation.FindAllStringSubmatch(strings.ReplaceAll(script, "\\\n", " "), -1) {
		count++
		if err := parseCommand(match[1], mention); err != nil {
			t.Errorf("%s: archcheck %s: %v", where, match[1], err)
		}
	}
	return count
}

func TestEveryHelpHasExamplesThatParse(t *testing.T) {
	root := newRoot()
	for _, cmd := range append([]*cobra.Command{root}, root.Commands()...) {
		examples := cmd.Example
		if cmd.IsAdditionalHelpTopicCommand() {
			_, examples, _ = strings.Cut(cmd.Long, "Examples:")
		}
		if checkCommands(t, cmd.CommandPath()+" --help", examples, false) == 0 {
			t.Errorf("%s has no example", cmd.CommandPath())
		}
	}
	for _, line := range []string{"verfy chart/", "verify --platform amd64 chart/", "verify", "verify -o xml chart/"} {
		if parseCommand(line, false) == nil {
			t.Errorf("the mistake in archcheck %s went unnoticed", line)
		}
	}
}

func TestDocsCommandsParse(t *testing.T) {
	count := 0
	for path, page := range pages(t) {
		for _, block := range blocks(page, "sh", "bash", "shell", "console", "yaml") {
			count += checkCommands(t, path, block, false)
		}
		for _, block := range blocks(page, "text", "") {
			count += checkCommands(t, path, block, true)
		}
		for _, code := range inlineCode.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
			count += checkCommands(t, path, strings.ReplaceAll(code[1], "\n", " "), true)
		}
	}
	if count < 20 {
		t.Errorf("found only %d commands", count)
	}
}

// A YAML block is a policy if it starts with a key that only a policy has.
var (
	policyStart = regexp.MustCompile(`\A(?:#.*\n)*(version: \d|platforms:|visibility:|registries:|deep:|checks:|extraImages:|imagePaths:|charts:|images:\s*(#.*\s*)?[-\[] ?\{?match)`)
	policyFiles = regexp.MustCompile(`[\w./-]+\.(yaml|pub|pem|json)\b`)
)

func TestDocsPoliciesLoad(t *testing.T) {
	count := 0
	for path, page := range pages(t) {
		for _, block := range slices.DeleteFunc(blocks(page, "yaml"), func(block string) bool { return !policyStart.MatchString(block) }) {
			count++
			file := filepath.Join(t.TempDir(), "policy")
			// The file stands in for every one that it names.
			if err := os.WriteFile(file, []byte(policyFiles.ReplaceAllString(block, "policy")), 0o600); err != nil {
				t.Fatal(err)
			}
			if _, err := policy.Load(file); err != nil {
				t.Errorf("%s: %v in:\n%s", path, err, block)
			}
		}
	}
	if count == 0 {
		t.Error("found no policies")
	}
}

func TestDocsLinksResolve(t *testing.T) {
	all := pages(t)
	link, heading := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`(?m)^#+ (.*)`)
	slug := func(heading string) string {
		return strings.ReplaceAll(regexp.MustCompile(`[^\w -]`).ReplaceAllString(strings.ToLower(heading), ""), " ", "-")
	}
	for path, page := range all {
		for _, match := range link.FindAllStringSubmatch(fencedBlock.ReplaceAllString(page, ""), -1) {
			target := path
			if match[1] != "" {
				target = filepath.ToSlash(filepath.Join(filepath.Dir(path), match[1]))
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			}
			if match[2] != "" && !slices.ContainsFunc(heading.FindAllStringSubmatch(all[target], -1), func(h []string) bool { return slug(h[1]) == match[2] }) {
				t.Errorf("%s: %s has no heading for #%s", path, target, match[2])
			}
		}
	}
}

func TestDocsNameEveryFieldAndVariable(t *testing.T) {
	all := pages(t)
	var fields func(reflect.Type)
	fields = func(typ reflect.Type) {
		for field := range typ.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if name == "-" {
				continue
			}
			if !strings.Contains(all[checkout+"/docs/output.md"], "`"+name+"`") {
				t.Errorf("docs/output.md does not name the JSON field %s", name)
			}
			if field.Type.Kind() == reflect.Slice && field.Type.Elem().Kind() == reflect.Struct {
				fields(field.Type.Elem())
			}
		}
	}
	fields(reflect.TypeFor[report.Report]())
	for _, flag := range pipelineFlags {
		if !strings.Contains(all[checkout+"/docs/recipes.md"], "`"+variableFor(flag)+"`") {
			t.Errorf("docs/recipes.md does not name %s", variableFor(flag))
		}
	}
}

// The reports in the README and in docs/output.md are excerpts of make demo. They
// may be wrapped otherwise, name another registry, and cut lines out with "…".
func TestDocsShowRealOutput(t *testing.T) {
	self, err := exec.LookPath("archcheck") // this test binary, which TestMain puts on PATH
	if err != nil {
		t.Fatal(err)
	}
	demo := exec.Command("go", "run", "./tools/demo", self, "testdata/demo")
	demo.Dir = checkout
	out, err := demo.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	varying := regexp.MustCompile(`(127\.0\.0\.1|localhost):\d+|ghcr\.io|[^\s(]*config\.json|sha256:[0-9a-f]+`)
	plain := func(text string) string {
		return strings.Join(strings.Fields(varying.ReplaceAllString(text, "*")), " ")
	}
	all := pages(t)
	for _, path := range []string{checkout + "/README.md", checkout + "/docs/output.md"} {
		for _, block := range blocks(all[path], "text", "console", "") {
			if !strings.Contains(block, "STATUS  ") {
				continue
			}
			rest := plain(string(out))
			for _, part := range regexp.MustCompile(`(?m)^\s*(…|\$ .*)$`).Split(block, -1) {
				var found bool
				if _, rest, found = strings.Cut(rest, plain(part)); !found {
					t.Fatalf("%s shows:\n%s\nbut make demo prints:\n%s", path, part, out)
				}
			}
		}
	}
}
