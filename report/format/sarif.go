package format

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/internal/manual"
	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// The part of SARIF 2.1.0 that a report needs.
type (
	sarifLog struct {
		Schema  string     `json:"$schema"`
		Version string     `json:"version"`
		Runs    []sarifRun `json:"runs"`
	}
	sarifRun struct {
		Tool struct {
			Driver sarifDriver `json:"driver"`
		} `json:"tool"`
		Invocations []sarifInvocation `json:"invocations"`
		// ColumnKind is that of the fixes, which alone have columns.
		ColumnKind string        `json:"columnKind,omitempty"`
		Results    []sarifResult `json:"results"`
	}
	sarifDriver struct {
		Name    string      `json:"name"`
		Version string      `json:"version,omitempty"`
		Rules   []sarifRule `json:"rules"`
	}
	sarifRule struct {
		ID               string    `json:"id"`
		ShortDescription sarifText `json:"shortDescription"`
		FullDescription  sarifText `json:"fullDescription"`
		Help             sarifText `json:"help"`
		Default          struct {
			Level string `json:"level"`
		} `json:"defaultConfiguration"`
	}
	sarifText struct {
		Text     string `json:"text"`
		Markdown string `json:"markdown,omitempty"`
	}
	sarifInvocation struct {
		ExecutionSuccessful bool                `json:"executionSuccessful"`
		Notifications       []sarifNotification `json:"toolExecutionNotifications,omitempty"`
	}
	sarifNotification struct {
		Level   string    `json:"level"`
		Message sarifText `json:"message"`
	}
	sarifResult struct {
		RuleID       string            `json:"ruleId"`
		RuleIndex    int               `json:"ruleIndex"`
		Level        string            `json:"level"`
		Message      sarifText         `json:"message"`
		Locations    []sarifLocation   `json:"locations"`
		Related      []sarifLocation   `json:"relatedLocations,omitempty"`
		Fixes        []sarifFix        `json:"fixes,omitempty"`
		Fingerprints map[string]string `json:"partialFingerprints"`
		Properties   struct {
			Image    string          `json:"image,omitempty"`
			Platform report.Platform `json:"platform,omitempty"`
		} `json:"properties,omitzero"`
	}
	sarifLocation struct {
		ID       int `json:"id,omitempty"`
		Physical struct {
			Artifact struct {
				URI string `json:"uri"`
			} `json:"artifactLocation"`
			Region struct {
				StartLine int `json:"startLine"`
			} `json:"region,omitzero"`
		} `json:"physicalLocation"`
		Message sarifText `json:"message,omitzero"`
	}
)

// These keep a message from holding placeholders or links (sections
// 3.11.5 and 3.11.6 of the standard). A link is broken between its two halves,
// where no backslash in the text can mend it.
var (
	sarifBraces  = strings.NewReplacer("{", "{{", "}", "}}")
	sarifEscapes = strings.NewReplacer("{", "{{", "}", "}}", "](", `]\(`)
)

// maxRelated keeps a result within what code scanning accepts.
const maxRelated = 99

func sarifMessage(clean string) sarifText { return sarifText{Text: sarifEscapes.Replace(clean)} }

func sarifOf(r *report.Report, opts Options) sarifLog {
	run := sarifRun{Results: []sarifResult{}}
	run.Tool.Driver = sarifDriver{Name: "archcheck", Version: opts.Version}
	checks := report.Checks()
	for _, info := range checks {
		run.Tool.Driver.Rules = append(run.Tool.Driver.Rules, sarifRuleOf(info))
	}
	invocation := sarifInvocation{ExecutionSuccessful: r.Result != report.Incomplete && !slices.ContainsFunc(r.Findings, leavesUnchecked)}
	word, rest := verdict(r, opts.FailOn)
	for _, remark := range append(plainRemarks(r), word+": "+rest) {
		invocation.Notifications = append(invocation.Notifications, sarifNotification{"note", sarifMessage(remark)})
	}
	run.Invocations = []sarifInvocation{invocation}
	repeats := map[string]int{}
	// Code scanning opens an alert even for a result with a suppression:
	// https://github.com/github/codeql-action/issues/1230
	for _, f := range counted(r.Findings) {
		result := sarifResultOf(f)
		result.RuleIndex = slices.IndexFunc(checks, func(info report.CheckInfo) bool { return info.Check == f.Check })
		id := fingerprint(f)
		repeats[id]++
		result.Fingerprints = map[string]string{"archcheckFinding/v1": fmt.Sprintf("%s:%d", id, repeats[id])}
		run.Results = append(run.Results, result)
		if result.Fixes != nil {
			run.ColumnKind = "utf16CodeUnits"
		}
	}
	const schema = "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
	return sarifLog{Schema: schema, Version: "2.1.0", Runs: []sarifRun{run}}
}

func sarifRuleOf(info report.CheckInfo) sarifRule {
	entry := manual.For(info)
	rule := sarifRule{
		ID:               string(info.Check),
		ShortDescription: sarifMessage(info.Summary),
		FullDescription:  sarifMessage(entry.Cause),
		Help:             sarifMessage(entry.Text(terminal.Style{})),
	}
	rule.Help.Markdown = sarifBraces.Replace(entry.Markdown())
	rule.Default.Level = string(info.Severity)
	return rule
}

func sarifResultOf(f report.Finding) sarifResult {
	result := sarifResult{RuleID: string(f.Check), Level: string(f.Severity), Message: sarifMessage(plainFinding(f))}
	result.Properties.Image, result.Properties.Platform = f.Image, f.Platform
	result.Fixes = sarifFixesOf(f)
	// Code scanning refuses a whole upload if one result has no location, so an
	// image that is written in no file stands for itself.
	first := primary(f)
	result.Locations = []sarifLocation{sarifAt(cmp.Or(first.File, subject(f), "archcheck"), first.Line)}
	relate := func(file string, line int, what string) {
		isPrimary := file == first.File && line == first.Line
		if file == "" || isPrimary || len(result.Related) == maxRelated {
			return
		}
		location := sarifAt(file, line)
		location.ID, location.Message = len(result.Related)+1, sarifMessage(terminal.Clean(what))
		result.Related = append(result.Related, location)
	}
	for _, s := range settings(f.Origins) {
		if s.Line > 0 { // or it is a flag or a variable
			relate(s.File, s.Line, "Set by "+s.Key)
		}
	}
	for _, o := range distinctPlaces(f.Origins) {
		relate(o.File, o.Line, "Also named by "+cmp.Or(holder(o), "this line"))
	}
	return result
}

func sarifAt(file string, line int) sarifLocation {
	var location sarifLocation
	// A colon in the first segment of a relative reference would end a scheme.
	uri := strings.ReplaceAll((&url.URL{Path: file}).EscapedPath(), ":", "%3A")
	if filepath.IsAbs(file) {
		uri = (&url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(file, "/")}).String()
	}
	location.Physical.Artifact.URI = uri
	location.Physical.Region.StartLine = max(0, line)
	return location
}

// fingerprint identifies a finding by what it is about. It leaves out lines and
// wording, and the order of the origins, which follows their lines.
func fingerprint(f report.Finding) string {
	holders := make([]string, len(f.Origins))
	for i, o := range f.Origins {
		holders[i] = fmt.Sprintf("%q", []string{o.File, o.Kind, o.Namespace, o.Name, o.Container})
	}
	slices.Sort(holders)
	identity := append([]string{string(f.Check), f.Image, string(f.Platform)}, holders[:min(1, len(holders))]...)
	return fmt.Sprintf("%.16x", sha256.Sum256(fmt.Appendf(nil, "%q", identity)))
}
