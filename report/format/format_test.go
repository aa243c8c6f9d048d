package format

import (
	"encoding/json"
	"encoding/xml"
	"fmt"
	"io"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/internal/testing/golden"
	"github.com/archcheck/archcheck/report"
)

const (
	amd64 report.Platform = "linux/amd64"
	arm64 report.Platform = "linux/arm64"
	armv7 report.Platform = "linux/arm/v7"

	pinned = "registry.example.com/platform/ingress/kube-webhook-certgen:v1.4.4@sha256:a9f03b34a3cbfbb26d103a14046ab2c5130a80c3d69d526ff8063d2b37b9fd3f"
)

// release returns a report with every kind of row and finding.
func release() *report.Report {
	all := []report.Platform{amd64, armv7, arm64}
	r := &report.Report{SchemaVersion: report.SchemaVersion, Notes: []string{"2 components are switched off in the values; --optional checks them too"}}
	add := func(name, object string, has []report.Platform, findings ...report.Finding) *report.Image {
		origins := []report.Origin{{Written: name, Via: report.Container, Kind: "Deployment", Name: object, Container: "main", File: "chart/templates/" + object + ".yaml", Line: 31}}
		r.Images = append(r.Images, report.Image{Image: name, Platforms: has, Required: all, Origins: origins})
		for _, f := range findings {
			f.Image, f.Origins = name, origins
			r.Findings = append(r.Findings, f)
		}
		return &r.Images[len(r.Images)-1]
	}
	missing := func(p report.Platform) report.Finding {
		return report.Finding{
			Check: report.PlatformMissing, Severity: report.Error, Platform: p, Message: "it has no " + string(p) + " image: it is a lone linux/arm64 image",
			PlatformAt: len("it has no "),
			Remedy: "The builds exist under sibling tags. Add them to the index, which keeps what it already has:\n" +
				"  archcheck assemble ghcr.io/acme/operator:0.1.0-amd64 ghcr.io/acme/operator:0.1.0-armv7 --tag ghcr.io/acme/operator:0.1.0",
		}
	}
	add("ghcr.io/acme/operator:0.1.0", "operator", []report.Platform{arm64}, missing(amd64), missing(armv7)).Origins[0].SetBy = []report.Setting{
		{File: "chart/values.yaml", Line: 4, Key: "image.repository"}, {File: "--set", Key: "image.tag"},
	}
	add("ghcr.io/acme/web:2.0", "web", []report.Platform{amd64, "linux/arm/v6", arm64})
	add("ghcr.io/acme/agent:2.0", "agent", all, report.Finding{Check: report.BinaryMismatch, Severity: report.Error, Platform: arm64, Message: "/agent is built for amd64", Remedy: "Build it for arm64."})
	add("ghcr.io/acme/new:2.0", "new", nil, report.Finding{Check: report.NotPublic, Severity: report.Error, Message: "it is private or missing", Remedy: "Make it public, or set `visibility: any`."})
	add("quay.io/acme/slow:1", "slow", nil, report.Finding{Check: report.Unreachable, Severity: report.Error, Message: "quay.io answered 503", Remedy: "Run again."})
	add(pinned, "release-ingress-admission-create-certificate", all, report.Finding{Check: report.StaleDigest, Severity: report.Warning, Message: "the tag now points elsewhere", Remedy: "Update the digest."})
	waived := missing(arm64)
	waived.Severity, waived.Message, waived.Reason, waived.Remedy = report.Ignored, "the image has only linux/amd64", "replaced in 2.0", "Build it."
	waived.PlatformAt = 0
	add("docker.io/library/legacy:1", "legacy", []report.Platform{amd64}, waived).Required = []report.Platform{amd64, arm64}
	r.Findings = append(r.Findings, report.Finding{
		Check: report.Unschedulable, Severity: report.Warning, Platform: armv7, Message: "its nodeSelector admits no such node", Remedy: "Remove the selector.",
		Origins: []report.Origin{{Via: report.Container, Kind: "DaemonSet", Name: "node agent", Namespace: "ops", File: "my chart/ds.yaml", Line: 9}},
	})
	r.Skipped = []report.Skip{{Image: "ghcr.io/acme/web:2.0", What: "visibility", Why: "a staging copy was asked"}}
	r.Sort()
	r.Judge(report.Error)
	return r
}

func render(t *testing.T, format Format, r *report.Report, opts Options) string {
	t.Helper()
	var b strings.Builder
	if err := Write(&b, format, r, opts); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

func TestGolden(t *testing.T) {
	for file, format := range map[string]Format{"txt": Text, "json": JSON, "xml": JUnit, "md": Markdown, "github": GitHub} {
		golden.Compare(t, "testdata/release."+file, render(t, format, release(), Options{}))
	}
	golden.Compare(t, "testdata/release-80.txt", render(t, Text, release(), Options{Width: 80}))

	log := sarifOf(release(), Options{Version: "1.2.3"})
	log.Runs[0].Tool.Driver.Rules = log.Runs[0].Tool.Driver.Rules[:1] // the manual has its own test
	var b strings.Builder
	if err := terminal.WriteJSON(&b, log); err != nil {
		t.Fatal(err)
	}
	golden.Compare(t, "testdata/release.sarif", b.String())

	list := &report.Report{Images: release().Images}
	golden.Compare(t, "testdata/list-80.txt", render(t, Text, list, Options{Width: 80}))
	golden.Compare(t, "testdata/list.md", render(t, Markdown, list, Options{}))
}

func TestManyPlatformsFitATerminal(t *testing.T) {
	r := &report.Report{Result: report.Fail, Images: []report.Image{{Image: pinned, Platforms: []report.Platform{amd64}, Required: []report.Platform{amd64}}}}
	r.Images = append(r.Images, report.Image{Image: "docker.io/library/auto:latest", Required: []report.Platform{amd64}})
	for _, p := range []report.Platform{armv7, arm64, "linux/ppc64le", "linux/s390x", "windows/amd64"} {
		r.Images[0].Required = append(r.Images[0].Required, p)
		r.Findings = append(r.Findings, report.Finding{
			Check: report.PlatformMissing, Severity: report.Error, Image: pinned, Platform: p, Message: "it has no " + string(p) + " image", Remedy: "Build it.",
			PlatformAt: len("it has no "),
		})
	}
	golden.Compare(t, "testdata/wide-80.txt", render(t, Text, r, Options{Width: 80}))
}

// repository returns the report on forty charts, with faults and repeats.
func repository() *report.Report {
	r := &report.Report{}
	for i := range 40 {
		written := fmt.Sprintf("acme-platform-engineering/observability/service%d:1.4.0", i)
		file := fmt.Sprintf("charts/c%d/templates/app.yaml", i)
		image := report.Image{
			Image: "docker.io/" + written, Platforms: []report.Platform{amd64, arm64}, Required: []report.Platform{amd64, arm64},
			Origins: []report.Origin{{Written: written, Via: report.Container, File: file, Line: 12}},
		}
		f := report.Finding{Image: image.Image, Origins: image.Origins, Severity: report.Error}
		switch {
		case i%15 == 3:
			f.Check, f.Platform, f.Message, f.Remedy = report.PlatformMissing, arm64, "it has no linux/arm64 image", "Build it."
		case i < 8:
			f.Check, f.Severity, f.Reason = report.NotPublic, report.Ignored, "in the baseline"
		case i > 33:
			f.Check, f.Severity, f.Message, f.Remedy = report.ShortName, report.Warning, written+" names no registry", "Write the full name."
		}
		if f.Check != "" {
			r.Findings = append(r.Findings, f)
		}
		r.Images = append(r.Images, image)
		r.Notes = append(r.Notes, fmt.Sprintf("The values of charts/c%d name images that were not rendered. Add --optional, or a profile in the policy.", i))
	}
	r.Sort()
	r.Judge(report.Error)
	return r
}

func TestLongReport(t *testing.T) {
	golden.Compare(t, "testdata/repository-80.txt", render(t, Text, repository(), Options{Width: 80}))
}

func TestLastScreenHasEveryFailedCheck(t *testing.T) {
	r, checks := &report.Report{Result: report.Fail}, report.Checks()[:8]
	for _, info := range checks {
		for i := range 30 {
			r.Findings = append(r.Findings, report.Finding{Check: info.Check, Severity: report.Error, Image: fmt.Sprint("ghcr.io/acme/app:", i)})
		}
	}
	lines := strings.Split(render(t, Text, r, Options{Width: 80}), "\n")
	screen := strings.Join(lines[len(lines)-screenLines:], "\n")
	for _, info := range checks {
		if !strings.Contains(screen, " 30 "+string(info.Check)) {
			t.Errorf("%s is not on the last screen:\n%s", info.Check, screen)
		}
	}
}

func TestColourChangesNothingElse(t *testing.T) {
	coloured := render(t, Text, release(), Options{Width: 80, Color: true})
	plain := regexp.MustCompile("\x1b\\[[0-9;]*m").ReplaceAllString(coloured, "")
	if plain == coloured || plain != render(t, Text, release(), Options{Width: 80}) {
		t.Errorf("got:\n%s", coloured)
	}
}

func TestListNeverReadsAsPass(t *testing.T) {
	for _, format := range []Format{SARIF, JUnit, GitHub} {
		if Write(io.Discard, format, &report.Report{}, Options{}) == nil {
			t.Errorf("%s printed a list of images", format)
		}
	}
}

func TestVerdict(t *testing.T) {
	for _, test := range []struct {
		keep   report.Check
		deep   bool
		failOn report.Severity
		want   string
		junit  string
	}{
		{"", false, report.Error, "PASS: 7 images, no findings. Binaries were not opened: --deep does that.", `failures="0" errors="0"`},
		{"", true, report.Error, "PASS: 7 images, no findings.", `failures="0" errors="0"`},
		{report.StaleDigest, true, report.Error, "PASS: 7 images, 1 warning.", `failures="0" errors="0"`},
		{report.StaleDigest, true, report.Warning, "FAIL: 7 images, 1 warning. Warnings fail under --fail-on warning.", `failures="1" errors="0"`},
		{report.Unreachable, false, report.Warning, "INCOMPLETE: 7 images, 1 could not be checked.", `failures="0" errors="1"`},
		{report.PlatformMissing, false, report.Error, "FAIL: 7 images, 1 error, 1 ignored.", `failures="1" errors="0"`},
	} {
		r, opts := release(), Options{FailOn: test.failOn}
		r.Deep, r.Findings = test.deep, slices.DeleteFunc(r.Findings, func(f report.Finding) bool { return f.Check != test.keep })
		r.Judge(test.failOn)
		if got := render(t, Text, r, opts); !strings.HasSuffix(got, "\n"+test.want+"\n") {
			t.Errorf("want %s, got:\n%s", test.want, got)
		}
		if got := render(t, JUnit, r, opts); !strings.Contains(got, test.junit) {
			t.Errorf("%s: want %s, got:\n%s", test.want, test.junit, got)
		}
	}
}

func TestEmptyReference(t *testing.T) {
	origins := []report.Origin{{Kind: "Pod", Name: "app"}}
	r := &report.Report{
		Result: report.Fail, Images: []report.Image{{Origins: origins}},
		Findings: []report.Finding{{Check: report.BadReference, Severity: report.Error, Origins: origins}},
	}
	for format, want := range map[Format]string{Text: "FAIL    (empty)  (bad-reference)", JUnit: `tests="1" failures="1"`} {
		if got := render(t, format, r, Options{}); !strings.Contains(got, want) {
			t.Errorf("want %s in:\n%s", want, got)
		}
	}
}

func TestFingerprints(t *testing.T) {
	prints := func(r *report.Report) (all []string) {
		for _, result := range sarifOf(r, Options{}).Runs[0].Results {
			all = append(all, result.Fingerprints["archcheckFinding/v1"])
		}
		return all
	}
	moved := release()
	for i := range moved.Findings {
		moved.Findings[i].Message += " in other words"
		moved.Findings[i].Origins[0].Line += 7
	}
	if before, after := prints(release()), prints(moved); !slices.Equal(before, after) {
		t.Errorf("moving lines changed %v to %v", before, after)
	}
	moved.Findings = append(moved.Findings, moved.Findings[0])
	if all := slices.Sorted(slices.Values(prints(moved))); len(slices.Compact(all)) != len(counted(moved.Findings)) {
		t.Errorf("fingerprints repeat: %v", all)
	}
}

func TestSARIFLocations(t *testing.T) {
	for file, want := range map[string]string{
		"a b/c#d%.yaml": "a%20b/c%23d%25.yaml", "../up.yaml": "../up.yaml", "ghcr.io/a:1": "ghcr.io/a%3A1",
	} {
		if got := sarifAt(file, 0).Physical.Artifact.URI; got != want {
			t.Errorf("%s: got %s, want %s", file, got, want)
		}
	}
	result := sarifResultOf(report.Finding{Origins: []report.Origin{{File: "compose.yaml", Line: 3, SetBy: []report.Setting{
		{File: "environment", Key: "TAG"}, {File: "--set", Key: "tag"}, {File: ".env", Line: 2, Key: "REGISTRY"},
	}}}})
	if len(result.Related) != 1 || result.Related[0].Physical.Artifact.URI != ".env" {
		t.Errorf("only .env is a file, but got %+v", result.Related)
	}
}

// fill puts text in every string under v, fields added later included, but for
// the enumerations that archcheck itself chooses.
func fill(v reflect.Value, text string) {
	switch v.Kind() {
	case reflect.String:
		if v.Type() == reflect.TypeFor[string]() || v.Type() == reflect.TypeFor[report.Platform]() {
			v.SetString(text)
		}
	case reflect.Struct:
		for i := range v.NumField() {
			fill(v.Field(i), text)
		}
	case reflect.Slice:
		for i := range v.Len() {
			fill(v.Index(i), text)
		}
	default:
	}
}

func TestInputStaysText(t *testing.T) {
	obeyed := regexp.MustCompile(`(?m)^\s*::(boo|stop)|##\w*\[`)
	fenced := regexp.MustCompile("(?s)\n(```+)\n.*?\n```+\n")
	for _, text := range []string{
		"a\x1b[2J\x00\a\b\x7f\u009b\u202e\u2028\xff\ufffe", "a\n::boo::x\r::boo::y\n  ::boo::z", "::boo::x", "   ::boo::x",
		strings.Repeat("word ::boo:: ", 30), "##[error]x ###[group] ##vso[task.complete]", "x%0A::boo::,line=1",
		"<b>x</b> ]]> <!-- &amp;", "![x](http://e) | `c` **b** @you", "x\n  ```\n  <b>", "# h", `\[x\](http://e)`, "",
	} {
		for _, listing := range []bool{false, true} {
			r := release()
			if fill(reflect.ValueOf(r).Elem(), text); listing {
				r.Result = ""
			}
			for _, format := range All() {
				if listing && format.needsVerdict() {
					continue
				}
				out := render(t, format, r, Options{Width: 60})
				if strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) }) || obeyed.MatchString(out) {
					t.Errorf("%s lets %q through:\n%s", format, text, out)
				}
				if format == Markdown && regexp.MustCompile(`<|[^\\]\]\(|\*\*b| @you|\n# h`).MatchString(fenced.ReplaceAllString(out, "")) {
					t.Errorf("markdown lets %q through:\n%s", text, out)
				}
				checkWellFormed(t, format, out, r)
			}
		}
	}
}

func checkWellFormed(t *testing.T, format Format, out string, r *report.Report) {
	t.Helper()
	switch format {
	case JSON:
		var back report.Report
		if err := json.Unmarshal([]byte(out), &back); err != nil || back.Notes[0] != strings.ToValidUTF8(r.Notes[0], "\ufffd") {
			t.Errorf("JSON does not give %q back: %v, %q", r.Notes, err, back.Notes)
		}
	case SARIF:
		if !json.Valid([]byte(out)) {
			t.Errorf("invalid SARIF:\n%s", out)
		}
		for _, result := range sarifOf(r, Options{}).Runs[0].Results {
			if strings.Contains(result.Message.Text, "](") {
				t.Errorf("a link in %s", result.Message.Text)
			}
		}
	case JUnit:
		if err := xml.Unmarshal([]byte(out), &junitReport{}); err != nil {
			t.Errorf("invalid XML: %v", err)
		}
	case GitHub:
		annotation := regexp.MustCompile(`(?m)^::(error|warning|notice) (file=[^,:]+,line=\d+,)?title=[^,:]+::`)
		if got := len(annotation.FindAllString(out, -1)); got != len(counted(r.Findings)) {
			t.Errorf("%d annotations for %d findings:\n%s", got, len(r.Findings), out)
		}
	case Text, Markdown:
	}
}
