package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// binary-mismatch fires when a deep run finds a program for another CPU: an
// error if the container starts it, and a warning if it is only on PATH.
var binaryMismatchCheck = definition{
	check:    report.BinaryMismatch,
	title:    "built for another CPU",
	content:  binaryMismatch,
	explains: Starting | Waiting | Blocked,
	Explanation: report.Explanation{
		Cause: "With `--deep`: the index and the config name the right platform, but a program inside is built for " +
			"another CPU, or for a higher variant of it. The container dies with `exec format error` or `illegal " +
			"instruction`. It is an error for a program that the container starts, and a warning for others on " +
			"its PATH, in an image volume, or that the start copies.",
		Example: `
ARG TARGETARCH=amd64    # the default hides the builder's value
RUN GOARCH=$TARGETARCH go build -o /manager .`,
		Remedy: "Declare `ARG TARGETARCH` without a default, and use it, with `TARGETVARIANT` for 32-bit ARM, in " +
			"every compile and download. Then build that platform again.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

func binaryMismatch(s *subject) []finding {
	findings := startFindings{subject: s, check: report.BinaryMismatch}
	// A fault of what is started accounts for the other programs with the same one.
	type cause struct{ platform, builtFor report.Platform }
	reported := map[cause]bool{}
	starts := s.starts()
	for _, st := range starts {
		for _, o := range st.Obstacles {
			if o.Check == report.BinaryMismatch {
				findings.add(st, o.Message, remedy.Text(o.Remedy), !o.Doubtful)
				reported[cause{st.platform, o.BuiltFor}] = true
			}
		}
	}
	for _, st := range starts {
		strays := slices.DeleteFunc(slices.Clone(st.Strays), func(f inspect.File) bool { return reported[cause{st.platform, f.BuiltFor}] })
		if len(strays) > 0 {
			findings.add(st, strayMessage(strays, st.platform), remedy.Say("If the container may run one, build or download it for %s: "+
				"a Dockerfile has the architecture in TARGETARCH. Otherwise remove it, or move it off PATH.", st.platform), false)
		}
	}
	return findings.list()
}

func strayMessage(strays []inspect.File, p report.Platform) string {
	if len(strays) == 1 {
		return fmt.Sprintf("%s is on PATH and is built for %s, not %s", strays[0].Name, strays[0].BuiltFor, p)
	}
	const shown = 8
	var names []string
	for _, f := range strays[:min(len(strays), shown)] {
		names = append(names, fmt.Sprintf("%s (%s)", f.Name, f.BuiltFor))
	}
	if len(strays) > shown {
		names = append(names, "and more, which `archcheck inspect --deep` lists")
	}
	return fmt.Sprintf("%d programs on PATH are not built for %s: %s", len(strays), p, strings.Join(names, ", "))
}
