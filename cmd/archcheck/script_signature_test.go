package main

// Script commands for signatures:
//
//	keygen NAME...      write NAME.pub, and NAME.key with the password in $COSIGN_PASSWORD
//	sigstore [-down]    stand in for the public Sigstore, and write its trusted_root.json
//	[!] sigstore -asked it has been sent a request
//	sign [-bundle] [-log] [-attest] [-subject DIGEST] REF SIGNER
//	                    sign as cosign does. SIGNER is a NAME, or an identity with an @,
//	                    whose issuer is https://issuer.example

import (
	"errors"
	"flag"
	"os"
	"path/filepath"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"

	testsigstore "github.com/archcheck/archcheck/internal/testing/sigstore"
)

func init() {
	scriptCommands["keygen"] = scriptKeygen
	scriptCommands["sigstore"] = scriptSigstore
	scriptCommands["sign"] = scriptSign
}

// scriptSigning is a script's Sigstore, and its keys by name.
type scriptSigning struct {
	*testsigstore.Sigstore
	keys map[string]testsigstore.Key
}

func signingOfScript(ts *testscript.TestScript) *scriptSigning {
	state := stateOfScript(ts)
	if state.signing == nil {
		state.signing = &scriptSigning{testsigstore.Start(), map[string]testsigstore.Key{}}
		ts.Defer(state.signing.Close)
	}
	return state.signing
}

func scriptKeygen(ts *testscript.TestScript, neg bool, args []string) {
	for _, name := range scriptArgs(ts, neg, nil, args, 1) {
		key := testsigstore.NewKey()
		signingOfScript(ts).keys[name] = key
		ts.Check(os.WriteFile(ts.MkAbs(name+".pub"), key.PublicPEM(), 0o666))
		ts.Check(os.WriteFile(ts.MkAbs(name+".key"), key.PrivatePEM(ts.Getenv("COSIGN_PASSWORD")), 0o600))
	}
}

func scriptSigstore(ts *testscript.TestScript, neg bool, args []string) {
	var flags flag.FlagSet
	down, asked := flags.Bool("down", false, ""), flags.Bool("asked", false, "")
	scriptArgs(ts, false, &flags, args, 0)
	sigstore := signingOfScript(ts)
	if *asked {
		if n := sigstore.Requests.Load(); (n > 0) == neg {
			ts.Fatalf("Sigstore got %d requests", n)
		}
		return
	}
	sigstore.TUFDown.Store(*down)
	root := filepath.Join(ts.Getenv("HOME"), "tuf-root.json")
	ts.Check(errors.Join(os.WriteFile(root, sigstore.TUFRoot, 0o666), os.WriteFile(ts.MkAbs("trusted_root.json"), sigstore.TrustedRoot, 0o666)))
	ts.Setenv("TUF_MIRROR", sigstore.URL)
	ts.Setenv("TUF_ROOT_JSON", root)
}

func scriptSign(ts *testscript.TestScript, neg bool, args []string) {
	var (
		flags   flag.FlagSet
		signing testsigstore.Signing
	)
	flags.BoolVar(&signing.Bundle, "bundle", false, "")
	flags.BoolVar(&signing.Log, "log", false, "")
	flags.StringVar(&signing.Subject, "subject", "", "")
	attest := flags.Bool("attest", false, "")
	args = scriptArgs(ts, neg, &flags, args, 2)
	if *attest {
		signing.Bundle, signing.Predicate = true, "https://slsa.dev/provenance/v1"
	}
	sigstore := signingOfScript(ts)
	if strings.Contains(args[1], "@") {
		signing.Identity, signing.Issuer = args[1], "https://issuer.example"
	} else if signing.Key = sigstore.keys[args[1]]; signing.Key.PrivateKey == nil {
		ts.Fatalf("no key is named %s", args[1])
	}
	repo, ref := scriptRef(ts, args[0])
	sigstore.Sign(repo, ref, signing)
}
