// Package verify holds a release to its requirements.
package verify

import "github.com/archcheck/archcheck/verify/internal/check"

// The types of package check.
type (
	Options = check.Options
	Pod     = check.Pod
)

// The functions of package check.
var (
	Run      = check.Run
	List     = check.List
	Diagnose = check.Diagnose
)
