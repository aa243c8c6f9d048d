package main

// The scripts in testdata/script drive the real command line, in parallel. Run
// one with
//
//	go test ./cmd/archcheck -run TestScripts/NAME [-v] [-update]
//
// where -update rewrites the files that a failing cmp compares with. Each script
// has its own home folder, cache, Docker config and registry, $REG, and can
// reach nothing but loopback. These commands are added to testscript's own.
//
// Running:
//
//	exits CODE ARG...   run archcheck ARG... and require exactly this exit code
//	expand PATH...      replace $REG and other upper-case variables in files or folders
//	login [-wrong] [HOST]   put the account, or a wrong password, in the Docker config
//	logout              empty the Docker config
//
// Registries. -auth is hub, ghcr, basic or open. -tls writes the certificate to $VAR_CA.
//
//	registry [-auth KIND] [-tls] [-referrers] [-first-scope] [-tag-page N] [-latency D] VAR
//	                    start another, or replace REG
//	registry -profile NAME [-quota N] VAR   the same, as a hosted registry
//	fault [-reg HOST] [-times N] REGEXP STATUS|drop|stall ['Header: value']...
//	fault [-reg HOST] -clear
//	[!] requests [-reg HOST] [-count N] [-max N] REGEXP
//	requests [-reg HOST] -clear
//	[!] writes [-reg HOST]   something was written since the last requests -clear
//
// Both match lines such as "GET /v2/acme/app/manifests/1.0 stranger", whose last
// word is "maintainer" for a request with credentials. Fixtures make no requests.
//
// Fixtures. A REF is acme/app:1.0 or acme/app@DIGEST in $REG, or starts with
// another registry's host. -as VAR sets a variable to the digest published.
//
//	publish [IMAGE FLAGS] [-attest] REF [PLATFORM...]   an index; amd64 and arm64 by default
//	image [IMAGE FLAGS] REF PLATFORM    a lone manifest; the tag may be left out
//	index [-docker] [-attest] REF ENTRY...
//	                    ENTRY is a tag or digest in that repository, with =PLATFORM to
//	                    override its config's, or = for none; an index becomes a nested one
//	manifest REF MEDIATYPE FILE         bytes served as they are
//	referrer REF [ARTIFACTTYPE]         attach an artifact
//	chart REF DIR                       a Helm chart, with the tag as its version
//	tag REF TAG                         give it another tag, or move one
//	private REPO...                     hide from strangers
//	gc REF [PLATFORM] tag|manifest|config|layer   delete, leaving what points at it
//	digest VAR REF [PLATFORM]           set a variable to a digest
//	[!] holds REF [PLATFORM...]         it exists, and has exactly these platforms, each whole
//
// IMAGE FLAGS: -docker, -label K=V, -env K=V, -entrypoint 'WORD...', -cmd 'WORD...',
// -layer DIR (repeatable; in place of the layer with /app), -layer-type MEDIATYPE,
// -binary ARCH (build /app for this one) and -build TEXT (change the digest).
//
// Reports. These read the JSON on stdout, or in the file given by -in FILE. A
// MATCH is PATH=VALUE or PATH~REGEXP. A PATH such as origins.setBy.key enters
// lists, unless it gives an index (origins.0.line) or asks for their length
// ('origins.#=2', in quotes, since # starts a comment). A list of strings also
// matches when joined by commas, and an absent field is empty.
//
//	[!] finding [-count N] MATCH...     a finding has all of these; a bare word is check=WORD
//	[!] listed [-count N] MATCH...      an entry of images does; a bare word is image=WORD
//	[!] skipped [-count N] MATCH...     an entry of skipped does; a bare word is what=WORD
//	[!] json MATCH...                   the report as a whole does
//	findings [CHECK...]                 the findings are exactly these, in any order
//
// To add a command, set scriptCommands["name"] in an init function of another
// test file. There, scriptRef turns a REF into a repository.

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

var updateScripts = flag.Bool("update", false, "rewrite the files in scripts that cmp finds different")

var scriptCommands = map[string]func(ts *testscript.TestScript, neg bool, args []string){
	"exits": scriptExits, "expand": scriptExpand, "login": scriptLogin, "logout": scriptLogout,

	"registry": scriptStartRegistry, "fault": scriptFault, "requests": scriptRequests, "writes": scriptWrites,

	"publish": scriptPublish, "image": scriptImage, "index": scriptIndex, "manifest": scriptManifest,
	"referrer": scriptReferrer, "chart": scriptChart, "tag": scriptTag, "private": scriptPrivate,
	"gc": scriptGC, "digest": scriptDigest, "holds": scriptHolds,

	"finding": scriptMatch("findings", "check"), "listed": scriptMatch("images", "image"),
	"skipped": scriptMatch("skipped", "what"), "json": scriptMatch("", "result"), "findings": scriptFindings,
}

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"archcheck": main})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                filepath.Join("testdata", "script"),
		Setup:              setUpScript,
		Cmds:               scriptCommands,
		UpdateScripts:      *updateScripts,
		RequireUniqueNames: true,
	})
}

func setUpScript(env *testscript.Env) error {
	// The home folder is outside $WORK, which scripts give as a target.
	home, err := os.MkdirTemp("", "archcheck-home-")
	if err != nil {
		return err
	}
	env.Defer(func() { _ = os.RemoveAll(home) })
	reg, err := testregistry.Start(testregistry.Options{})
	if err != nil {
		return err
	}
	env.Defer(reg.Close)
	env.Values[scriptStateKey{}] = &scriptState{registries: map[string]*scriptHost{reg.Host: {Registry: reg}}}
	env.Vars = append(env.Vars, testregistry.Environ(home)...)
	env.Setenv("REG", reg.Host)
	return os.Mkdir(env.Getenv("DOCKER_CONFIG"), 0o700)
}

type scriptStateKey struct{}

type scriptState struct {
	registries map[string]*scriptHost
	logins     map[string]map[string]string
	signing    *scriptSigning
}

func stateOfScript(ts *testscript.TestScript) *scriptState {
	return ts.Value(scriptStateKey{}).(*scriptState)
}

// scriptArgs parses a command's flags and returns the rest, of which there must
// be at least least. It is for commands that cannot be negated.
func scriptArgs(ts *testscript.TestScript, neg bool, flags *flag.FlagSet, args []string, least int) []string {
	if neg {
		ts.Fatalf("this command cannot be negated")
	}
	if flags != nil {
		flags.SetOutput(io.Discard)
		ts.Check(flags.Parse(args))
		args = flags.Args()
	}
	if len(args) < least {
		ts.Fatalf("too few arguments; see script_test.go")
	}
	return args
}

func scriptExits(ts *testscript.TestScript, neg bool, args []string) {
	args = scriptArgs(ts, neg, nil, args, 1)
	want, err := strconv.Atoi(args[0])
	ts.Check(err)
	got := 0
	err = ts.Exec("archcheck", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		got = exit.ExitCode()
	} else {
		ts.Check(err)
	}
	if got != want {
		ts.Fatalf("exit code %d, want %d", got, want)
	}
	// The runtime also exits with 2.
	if goroutineDump.MatchString(ts.ReadFile("stderr")) {
		ts.Fatalf("archcheck crashed")
	}
}

var (
	goroutineDump  = regexp.MustCompile(`(?m)^goroutine \d+ .*\[running\]:$`)
	scriptVariable = regexp.MustCompile(`\$([A-Z][A-Z0-9_]*)|\$\{([A-Z][A-Z0-9_]*)\}`)
)

// scriptExpand leaves unset variables as they are, for Compose and Helm.
func scriptExpand(ts *testscript.TestScript, neg bool, args []string) {
	replace := func(text string) string {
		match := scriptVariable.FindStringSubmatch(text)
		if value := ts.Getenv(match[1] + match[2]); value != "" {
			return value
		}
		return text
	}
	for _, root := range scriptArgs(ts, neg, nil, args, 1) {
		ts.Check(filepath.WalkDir(ts.MkAbs(root), func(path string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.Type().IsRegular() {
				return err
			}
			return os.WriteFile(path, []byte(scriptVariable.ReplaceAllStringFunc(ts.ReadFile(path), replace)), 0o666)
		}))
	}
}

func scriptLogin(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	wrong := flags.Bool("wrong", false, "")
	host := append(scriptArgs(ts, neg, &flags, args, 0), ts.Getenv("REG"))[0]
	password := testregistry.Password
	if *wrong {
		password = "stale-password"
	}
	state := stateOfScript(ts)
	if state.logins == nil {
		state.logins = map[string]map[string]string{}
	}
	state.logins[host] = map[string]string{"auth": base64.StdEncoding.EncodeToString([]byte(testregistry.User + ":" + password))}
	config, err := json.Marshal(map[string]any{"auths": state.logins})
	ts.Check(err)
	ts.Check(os.WriteFile(filepath.Join(ts.Getenv("DOCKER_CONFIG"), "config.json"), config, 0o600))
}

func scriptLogout(ts *testscript.TestScript, neg bool, args []string) {
	scriptArgs(ts, neg, nil, args, 0)
	stateOfScript(ts).logins = nil
	ts.Check(os.RemoveAll(filepath.Join(ts.Getenv("DOCKER_CONFIG"), "config.json")))
}
