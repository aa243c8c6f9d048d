package report_test

import (
	"fmt"

	"github.com/archcheck/archcheck/report"
)

func ExampleReport_Judge() {
	r := report.Report{Findings: []report.Finding{
		{Check: report.StaleDigest, Severity: report.Warning},
		{Check: report.Unreachable, Severity: report.Error},
	}}
	r.Judge(report.Error)
	fmt.Println(r.Result)
	r.Judge(report.Warning)
	fmt.Println(r.Result)
	// Output:
	// incomplete
	// fail
}
