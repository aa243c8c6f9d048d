package policy

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"github.com/archcheck/archcheck/report"
)

const fixture = "testdata/v1/policy.yaml"

// loadText loads text as p.yaml, from a working folder that also holds the file k.
func loadText(t *testing.T, text string) (*Policy, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	write(t, "k", "")
	write(t, "p.yaml", text)
	return Load("p.yaml")
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestVersion1LoadsForEver(t *testing.T) {
	beside := func(name string) string { return filepath.Join("testdata", "v1", name) }
	want := &Policy{
		File:        fixture,
		Platforms:   []report.Platform{"linux/amd64", "linux/arm/v7", "linux/arm64"},
		Visibility:  report.Public,
		Registries:  []string{"ghcr.io/acme", "registry.k8s.io"},
		Deep:        true,
		Checks:      map[report.Check]report.Severity{"short-name": Off, "stale-digest": report.Error, "not-private": report.Warning},
		ExtraImages: []ExtraImage{{Image: "ghcr.io/acme/installer:1.4.0", Line: 9}},
		ImagePaths:  []ImagePath{{Kind: "Database", Path: "spec.engine.ref"}},
		Profiles:    []Profile{{Name: "ha", Values: []string{beside("values-ha.yaml")}, Set: []string{"metrics.enabled=true"}, Line: 13}},
		Rules: []Rule{
			{
				Match: "ghcr.io/acme/enterprise-*", Platforms: []report.Platform{"linux/amd64"}, Visibility: report.Private,
				Signature: &Signature{Key: beside("cosign.pub"), SkipTlog: true}, Line: 15,
			},
			{
				Match: "registry.k8s.io/**", Line: 19,
				Signature: &Signature{Identity: "release@example.com", Issuer: "https://issuer.example.com", TrustedRoot: beside("trusted_root.json")},
			},
			{
				Match: "docker.io/library/legacy", Ignore: []report.Check{"platform-missing"}, Reason: "replaced in 2.0",
				Until: time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC), Line: 24,
			},
		},
	}
	if got, err := Load(fixture); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %+v, %v\nwant %+v", got, err, want)
	}
}

func TestSpellingsMeanTheSame(t *testing.T) {
	const plain = "deep: true\nchecks: {short-name: off}\nimages: [{match: a, platforms: [linux/arm64], ignore: [not-found], reason: '1.10', until: '2027-03-01'}]\n"
	want, err := loadText(t, plain)
	if err != nil {
		t.Fatal(err)
	}
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"CRLF and BOM": "\ufeff" + strings.ReplaceAll(plain, "\n", "\r\n"),
		"UTF-16":       wide,
		"unquoted":     strings.ReplaceAll(plain, "'", ""),
		"YAML 1.1":     strings.NewReplacer("true", "yes", "off", "false", "-01'", "-01T00:00:00Z'").Replace(plain),
		"aliases":      strings.Replace(plain, "linux/arm64", "AArch64, linux/arm64/v8", 1),
		"merge key":    strings.Replace(plain, "match: a", "<<: &base {match: b}, match: a", 1),
		"empty keys":   plain + "extraImages:\ncharts:\nversion: 1\n---\n",
	} {
		if got, err := loadText(t, text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

// mistakes have a shape that the JSON Schema refuses too.
var mistakes = map[string]string{
	"version: 1\nplatfrms: [amd64]":             `p.yaml:2: unknown key "platfrms" in the policy: did you mean "platforms"?`,
	"extra_images: []":                          `did you mean "extraImages"?`,
	"charts:\n  profile: []":                    `p.yaml:2: unknown key "profile" in charts: did you mean "profiles"?`,
	"images:\n- match: a\n  expires: 1":         `p.yaml:3: unknown key "expires" in an item of images: use one of `,
	"future: x\nversion: 2":                     "p.yaml:2: the policy has version 2, and this archcheck reads version 1: upgrade",
	"version: one":                              `unknown version "one"`,
	"- a":                                       "the policy must be a map",
	"platforms: amd64,arm64":                    "write platforms: [amd64,arm64]",
	"platforms: []":                             "platforms is empty",
	"registries:":                               "registries is empty",
	"registries: [https://ghcr.io]":             "without a scheme: ghcr.io",
	"registries: [ghcr.io/*]":                   "is a glob",
	"visibility: pubic":                         `did you mean "public"?`,
	"deep: 2":                                   "deep must be true or false",
	"checks: {shortname: off}":                  `did you mean "short-name"?`,
	"checks: {short-name: warn}":                `did you mean "warning"?`,
	"checks: {short-name: true}":                "unknown severity",
	"checks: [short-name]":                      "checks must be a map",
	"checks: {unreachable: off}":                "unreachable cannot be switched off",
	"checks: {unreachable: warning}":            "unreachable cannot be switched off",
	"extraImages: [{image: a}]":                 "must be a single value, not a map",
	"imagePaths: [{path: a}]":                   `needs the key "kind"`,
	"charts: {profiles: [{name: a, set: [b]}]}": "must be KEY=VALUE",
	"images: {match: a}":                        "images must be a list, not a map",
	"images: [~]":                               `needs the key "match"`,
	"images: [{match: a}]":                      "does nothing",
	"images: [{match: a, ignore: [not-found]}]": "has ignore but no reason",
	"images: [{match: a, object: Pod/a, platforms: [amd64]}]": "can only ignore unschedulable or olm-labels",
	"images: [{match: a, until: 2027-01-01}]":                 "has until but no ignore",
	"images: [{match: a, until: 01/02/2027}]":                 "YYYY-MM-DD",
	"images: [{match: a, ignore: [unreachable]}]":             "unreachable cannot be ignored",
	"images: [{match: a, signature: }]":                       "needs a key, or both",
	"images: [{match: a, signature: {identity: b}}]":          "needs a key, or both",
	"images: [{match: a, signature: {key: k, issuer: b}}]":    "not both",
	"images: [{match: a, signature: {key: k, tlog: skip}}]":   "tlog must be true or false",
}

// subtleMistakes are beyond a schema.
var subtleMistakes = map[string]string{
	"deep: true\n\ndeep: false":                  `p.yaml:3: duplicate key "deep": it is already set at line 1`,
	"deep: true\n---\ndeep: false":               "p.yaml:3: a policy is one YAML document",
	"platforms:\n- amd64\n- linux/amd46":         `p.yaml:3: unknown platform "linux/amd46"`,
	"deep: true\nplatforms: [a":                  "invalid YAML",
	"images:\n- match: **/app":                   `needs quotes: "**/app"`,
	"images: [{match: 'a[b'}]":                   "invalid glob",
	"images: [{match: ghcr.io/acme/}]":           `write "ghcr.io/acme/**"`,
	"images: [{match: a, until: 2027-02-30}]":    "YYYY-MM-DD",
	"images: [{match: a, until: 0001-01-01}]":    "YYYY-MM-DD",
	"images: [{match: a, signature: {key: no}}]": "no does not exist",
	"registries: ['ghcr.io, quay.io']":           "is not the start of an image's name",
	"extraImages: ['a:']":                        "is not an image reference",
	"imagePaths: [{kind: A, path: 'a[0].b'}]":    "keys joined by dots",
	"charts: {profiles: [{name: a}, {name: a}]}": "duplicate profile",
}

func TestMistakesAreNamed(t *testing.T) {
	for _, cases := range []map[string]string{mistakes, subtleMistakes} {
		for text, want := range cases {
			if _, err := loadText(t, text); err == nil || !strings.HasPrefix(err.Error(), "p.yaml:") || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %s", text, err, want)
			}
		}
	}
}

func TestFind(t *testing.T) {
	root := t.TempDir()
	for _, path := range []string{
		".archcheck.yaml", "cwd/.archcheck.yaml", "plain/chart/Chart.yaml",
		"bare/.git", "bare/chart/Chart.yaml",
		"repo/.git/HEAD", "repo/.archcheck.yaml", "repo/a/b/app.yaml", "repo/own/.archcheck.yml", "repo/own/app.yaml",
	} {
		write(t, filepath.Join(root, path), "")
	}
	t.Chdir(filepath.Join(root, "cwd"))
	for target, want := range map[string]string{
		"../repo/a/b":                   "../repo/.archcheck.yaml",
		"../repo/a/b/app.yaml":          "../repo/.archcheck.yaml",
		"../repo/own/app.yaml":          "../repo/own/.archcheck.yml",
		filepath.Join(root, "repo/own"): "../repo/own/.archcheck.yml",
		"../bare/chart":                 ".archcheck.yaml",
		"../plain/chart":                "../.archcheck.yaml",
		"ghcr.io/acme/app:1":            ".archcheck.yaml",
		"-":                             ".archcheck.yaml",
	} {
		if got := Find(target); filepath.ToSlash(got) != want {
			t.Errorf("Find(%s) = %s, want %s", target, got, want)
		}
	}
	t.Chdir(filepath.Join(root, "bare"))
	if got := Find("chart"); got != "" {
		t.Errorf("found %s, outside the repository", got)
	}
}
