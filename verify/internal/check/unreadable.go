package check

import "github.com/archcheck/archcheck/report"

// unreadable fires when discovery could not read or build a part of a folder.
// [unread] makes its findings.
var unreadableCheck = definition{
	check: report.Unreadable,
	title: "cannot be read",
	Explanation: report.Explanation{
		Cause: "A file, chart or kustomization in a folder cannot be read or built, so its images are unknown. The " +
			"rest of the folder is checked, and the exit code is 2. This check cannot be switched off or waived.",
		Example: `
charts/api fails to render: database.password is required`,
		Remedy: "Mend it. If a chart needs values, give it a profile in the policy. If it is no part of the release, " +
			"add its path to the policy's `exclude`.",
		Needs: needsEdit, Why: "it could not be read",
	},
}
