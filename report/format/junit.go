package format

import (
	"bytes"
	"cmp"
	"encoding/xml"
	"strings"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

type junitCounts struct {
	Name     string `xml:"name,attr"`
	Tests    int    `xml:"tests,attr"`
	Failures int    `xml:"failures,attr"`
	Errors   int    `xml:"errors,attr"`
}

type junitReport struct {
	XMLName xml.Name `xml:"testsuites"`
	junitCounts
	Suite junitSuite `xml:"testsuite"`
}

type junitSuite struct {
	junitCounts
	Cases []junitCase `xml:"testcase"`
	Out   string      `xml:"system-out"`
}

type junitCase struct {
	Name    string        `xml:"name,attr"`
	Class   string        `xml:"classname,attr"`
	File    string        `xml:"file,attr,omitempty"`
	Line    int           `xml:"line,attr,omitempty"`
	Failure *junitProblem `xml:"failure"`
	Error   *junitProblem `xml:"error"`
	Out     string        `xml:"system-out,omitempty"`
}

type junitProblem struct {
	Type    string `xml:"type,attr"`
	Message string `xml:"message,attr"`
	Text    string `xml:",chardata"`
}

// writeJUnit prints a test case for each image, and for each other subject of a
// finding. An image keeps its name whether it passes or fails, so that a CI
// system can follow it from run to run.
func writeJUnit(b *bytes.Buffer, r *report.Report, opts Options) error {
	var names []string
	origins, findings := map[string][]report.Origin{}, map[string][]report.Finding{}
	for _, image := range r.Images {
		if image.Image != "" { // or its finding goes by the workload's name
			names, origins[image.Image] = append(names, image.Image), image.Origins
		}
	}
	for _, f := range r.Findings {
		name := subject(f)
		if _, known := origins[name]; !known {
			names, origins[name] = append(names, name), f.Origins
		}
		findings[name] = append(findings[name], f)
	}
	word, rest := verdict(r, opts.FailOn)
	suite := junitSuite{
		junitCounts: junitCounts{Name: "archcheck", Tests: len(names)},
		Out:         strings.Join(append(plainRemarks(r), word+": "+rest), "\n"),
	}
	for _, name := range names {
		c := junitCaseOf(name, origins[name], findings[name], opts.FailOn)
		if c.Failure != nil {
			suite.Failures++
		}
		if c.Error != nil {
			suite.Errors++
		}
		suite.Cases = append(suite.Cases, c)
	}
	if r.Result == report.Incomplete && suite.Errors == 0 { // under --strict, which no finding shows
		problem := &junitProblem{Type: "skipped", Message: rest, Text: suite.Out}
		suite.Cases = append(suite.Cases, junitCase{Name: "skipped", Class: "archcheck", Error: problem})
		suite.Tests, suite.Errors = suite.Tests+1, 1
	}
	data, err := xml.MarshalIndent(junitReport{junitCounts: suite.junitCounts, Suite: suite}, "", "  ")
	b.WriteString(xml.Header + string(data) + "\n")
	return err
}

// junitCaseOf gives a case one outcome, since readers show only one: a failure,
// else an error if it went unchecked. Other findings are its output.
func junitCaseOf(name string, origins []report.Origin, findings []report.Finding, failOn report.Severity) junitCase {
	at := primary(report.Finding{Origins: origins})
	c := junitCase{Name: cmp.Or(terminal.Clean(name), "release"), Class: "archcheck", File: terminal.Clean(at.File), Line: at.Line}
	byLevel := map[level][]report.Finding{}
	for _, f := range findings {
		l := statusOf(f, failOn).level
		byLevel[l] = append(byLevel[l], f)
	}
	problem := func(findings []report.Finding) *junitProblem {
		first := findings[0]
		return &junitProblem{Type: terminal.Clean(string(first.Check)), Message: terminal.Clean(first.Message), Text: junitText(findings)}
	}
	if len(byLevel[failed]) > 0 {
		c.Failure = problem(append(byLevel[failed], byLevel[unknown]...))
	} else if len(byLevel[unknown]) > 0 {
		c.Error = problem(byLevel[unknown])
	}
	c.Out = junitText(append(byLevel[warned], byLevel[waived]...))
	return c
}

func junitText(findings []report.Finding) string {
	texts := make([]string, len(findings))
	for i, f := range findings {
		texts[i] = terminal.Clean(string(f.Severity)+" "+string(f.Check)+": ") + plainFinding(f)
	}
	return strings.Join(texts, "\n\n")
}
