package main

import (
	"cmp"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	testregistry "github.com/archcheck/archcheck/internal/testing/registry"
)

// scriptHost is one of a script's registries, with the faults set on it.
type scriptHost struct {
	*testregistry.Registry
	faults []testregistry.Fault
}

// scriptRegistry returns the registry at host, or for "" the one at $REG.
func scriptRegistry(ts *testscript.TestScript, host string) *scriptHost {
	reg := stateOfScript(ts).registries[cmp.Or(host, ts.Getenv("REG"))]
	if reg == nil {
		ts.Fatalf("no registry at %s", host)
	}
	return reg
}

// scriptRef splits [HOST/]PATH[:TAG|@DIGEST] into a repository and the rest.
func scriptRef(ts *testscript.TestScript, ref string) (repo *testregistry.Repo, tagOrDigest string) {
	host := ""
	if first, rest, ok := strings.Cut(ref, "/"); ok && strings.Contains(first, ":") {
		host, ref = first, rest
	}
	if i := strings.IndexAny(ref, ":@"); i >= 0 {
		ref, tagOrDigest = ref[:i], ref[i+1:]
	}
	return scriptRegistry(ts, host).Repo(ref), tagOrDigest
}

func scriptStartRegistry(ts *testscript.TestScript, neg bool, args []string) {
	var (
		flags   flag.FlagSet
		options testregistry.Options
	)
	flags.StringVar((*string)(&options.Auth), "auth", "", "")
	flags.StringVar((*string)(&options.Profile), "profile", "", "")
	flags.IntVar(&options.Quota, "quota", 0, "")
	flags.BoolVar(&options.TLS, "tls", false, "")
	flags.BoolVar(&options.Referrers, "referrers", false, "")
	flags.BoolVar(&options.FirstScopeOnly, "first-scope", false, "")
	flags.IntVar(&options.TagPage, "tag-page", 0, "")
	flags.DurationVar(&options.Latency, "latency", 0, "")
	variable := scriptArgs(ts, neg, &flags, args, 1)[0]
	reg, err := testregistry.Start(options)
	ts.Check(err)
	ts.Defer(reg.Close)
	stateOfScript(ts).registries[reg.Host] = &scriptHost{Registry: reg}
	ts.Setenv(variable, reg.Host)
	if options.TLS {
		file := filepath.Join(ts.Getenv("HOME"), variable+".pem")
		ts.Check(os.WriteFile(file, reg.CA(), 0o666))
		ts.Setenv(variable+"_CA", file)
	}
}

func scriptFault(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	host, times, reset := flags.String("reg", "", ""), flags.Int("times", 0, ""), flags.Bool("clear", false, "")
	args = scriptArgs(ts, neg, &flags, args, 0)
	reg := scriptRegistry(ts, *host)
	if *reset {
		reg.faults = nil
		reg.SetFault(nil)
		return
	}
	args = scriptArgs(ts, neg, nil, args, 2)
	answer := map[string]http.Handler{"drop": testregistry.Drop, "stall": testregistry.Stall}[args[1]]
	if answer == nil {
		status, err := strconv.Atoi(args[1])
		ts.Check(err)
		answer = testregistry.Status(status, args[2:]...)
	}
	reg.faults = append(reg.faults, testregistry.Fail(args[0], *times, answer))
	faults := reg.faults
	reg.SetFault(func(req testregistry.Request) http.Handler {
		for _, fault := range faults {
			if answer := fault(req); answer != nil {
				return answer
			}
		}
		return nil
	})
}

func scriptRequests(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	host, reset := flags.String("reg", "", ""), flags.Bool("clear", false, "")
	count, most := flags.Int("count", -1, ""), flags.Int("max", -1, "")
	args = scriptArgs(ts, false, &flags, args, 0)
	reg := scriptRegistry(ts, *host)
	if *reset {
		reg.ClearLog()
		return
	}
	pattern := scriptArgs(ts, false, nil, args, 1)[0]
	got := reg.Count(pattern)
	ok := got > 0
	if *count >= 0 || *most >= 0 {
		ok = got == *count || got <= *most
	}
	if ok == neg {
		reg.show(ts)
		ts.Fatalf("%d requests match %#q", got, pattern)
	}
}

func scriptWrites(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	host := flags.String("reg", "", "")
	scriptArgs(ts, false, &flags, args, 0)
	reg := scriptRegistry(ts, *host)
	if wrote := slices.ContainsFunc(reg.Requests(), testregistry.Request.Writes); wrote == neg {
		reg.show(ts)
		ts.Fatalf("something was written: %t", wrote)
	}
}

func (reg *scriptHost) show(ts *testscript.TestScript) {
	for _, req := range reg.Requests() {
		ts.Logf("%s", req)
	}
}
