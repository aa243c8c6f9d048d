package check

import "github.com/archcheck/archcheck/report"

func cannotStart(s *subject) []finding {
	findings := startFindings{subject: s, check: report.CannotStart}
	for _, st := range s.starts() {
		if st.lacksCommand() {
			findings.add(st, "neither the image nor the container sets a command", "Set the container's command, or the image's ENTRYPOINT.", true)
		}
		for _, o := range st.Obstacles {
			if secondary := s.secondary(st.use); o.Check == report.CannotStart && (!secondary || !o.Absent) {
				findings.add(st, o.Message, o.Remedy, !o.Doubtful && !secondary && (!o.Absent || st.use.ownCommand()))
			}
		}
	}
	return findings.list()
}
