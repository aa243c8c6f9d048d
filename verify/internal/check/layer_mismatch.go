package check

import (
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// layer-mismatch fires when manifest and config count their layers differently, one
// of them has another size than is listed, or a deep run finds a layer that does
// not match its diff_id or its size.
var layerMismatchCheck = definition{
	check:    report.LayerMismatch,
	title:    "layers and config disagree",
	content:  func(s *subject) []finding { return s.unpacking(report.LayerMismatch) },
	explains: Pulling,
	Explanation: report.Explanation{
		Cause: "The manifest and the config count their layers differently, or the length of either is not its listed `size`. " +
			"With `--deep`: a layer's content is not what its `diff_id` says, or its length is not its `size`. " +
			"containerd downloads such an image, and then refuses it.",
		Example: `
manifest  3 layers
config    2 diff_ids`,
		Remedy: "Build and push that platform again. Suspect any step that edits a manifest or a config after the build.",
		Needs:  needsRebuild, Why: faultInImage,
	},
}

// unpacking returns the findings of one check about what keeps a runtime from
// unpacking the entries that it would pull.
func (s *subject) unpacking(check report.Check) []finding {
	var findings []finding
	for _, e := range s.entries() {
		obstacles := e.Obstacles()
		for _, o := range s.opened {
			if o.entry == e {
				obstacles = append(obstacles, o.contents.Obstacles...)
			}
		}
		for _, o := range obstacles {
			if o.Check == check && e.Target() != "" {
				f := s.finding(check, e.Target(), s.usesOn(e.Target()), o.Message, remedy.Text(o.Remedy))
				f.advisory = f.advisory || o.Doubtful
				findings = append(findings, f)
			}
		}
	}
	return findings
}
