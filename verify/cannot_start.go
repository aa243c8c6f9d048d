package verify

import "github.com/archcheck/archcheck/report"

func cannotStart(s *subject) []finding {
	findings := startFindings{subject: s, check: report.CannotStart}
	for _, st := range s.starts() {
		if st.NoCommand && st.use.Container != nil && st.use.ownCommand() {
			findings.add(st, "neither the image nor the container sets a command", "Set the container's command, or the image's ENTRYPOINT.", true)
		}
		for _, o := range st.Obstacles {
			if o.Check == report.CannotStart && !(o.Absent && s.secondary(st.use)) {
				findings.add(st, o.Message, o.Remedy, !o.Doubtful && (!o.Absent || st.use.ownCommand()))
			}
		}
	}
	return findings.list()
}
