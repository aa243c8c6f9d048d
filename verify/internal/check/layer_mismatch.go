package check

import "github.com/archcheck/archcheck/report"

// layer-mismatch fires when manifest and config count their layers differently,
// or a deep run finds a layer that is not its diff_id.
var layerMismatchCheck = definition{
	check:    report.LayerMismatch,
	title:    "layers and config disagree",
	explains: Pulling,
	Explanation: report.Explanation{
		Cause: "The manifest and the config count their layers differently or, with `--deep`, a layer's content is " +
			"not what its `diff_id` says. Runtimes download such an image, and then refuse to unpack it.",
		Example: `
manifest  3 layers
config    2 diff_ids`,
		Remedy: "Build and push that platform again. Suspect any step that edits a manifest or a config after the build.",
		Needs:  needsRebuild, Why: faultInImage,
	},
}
