package check

import (
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// cannot-start fires when a deep run follows a container's start to something
// that is absent or cannot be executed.
var cannotStartCheck = definition{
	check:    report.CannotStart,
	title:    "cannot start",
	content:  cannotStart,
	explains: Starting | Waiting | Blocked,
	Explanation: report.Explanation{
		Cause: "With `--deep`: the container's command is absent or not executable, or something that it needs is " +
			"absent: a script's interpreter, the dynamic loader, a shared library or a version of libc. Runtimes " +
			"report most of these as `no such file or directory`. Or its user is not in the image, may not open the " +
			"program, or lacks a capability that the file demands. Exec probes, hooks and healthchecks count too.",
		Example: `
FROM alpine:3.21          # has musl
COPY --from=build /app /  # linked against glibc`,
		Remedy: "Correct the `command` or the file's mode, link statically (`CGO_ENABLED=0`), or use a base image " +
			"that has what the finding names.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

func cannotStart(s *subject) []finding {
	findings := startFindings{subject: s, check: report.CannotStart}
	for _, st := range s.starts() {
		if st.lacksCommand() {
			findings.add(st, "neither the image nor the container sets a command", remedy.Say("Set the container's command, or the image's ENTRYPOINT."), true)
		}
		for _, o := range st.Obstacles {
			if o.Check != report.CannotStart {
				continue
			}
			secondary := s.secondary(st.use)
			if secondary && o.Absent {
				continue
			}
			mayBeSupplied := o.Absent && !st.use.ownCommand()
			certain := !o.Doubtful && !secondary && !mayBeSupplied
			findings.add(st, o.Message, remedy.Text(o.Remedy), certain)
		}
	}
	return findings.list()
}
