package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

// unportable-format fires when a required platform would pull a nested index, a
// schema 1 image, or a Docker manifest with OCI or zstd layers. It warns of more
// layers than Docker stacks, and in a deep run of owners that a user namespace lacks.
var unportableFormatCheck = definition{
	check: report.UnportableFormat,
	title: "some runtimes refuse it",
	content: func(s *subject) []finding {
		return append(unportableFormat(s), s.unpacking(report.UnportableFormat)...)
	},
	explains: Pulling,
	Explanation: report.Explanation{
		Cause: "Some runtimes in use cannot pull the image. containerd 2 and recent Docker refuse schema 1; CRI-O " +
			"and Podman refuse an index inside an index; and a Docker manifest may not list zstd or OCI layers. " +
			"It is a warning if the image has more than the 125 layers that Docker stacks or, with `--deep`, a file " +
			"whose owner is beyond 65535, which a rootless runtime or a user namespace cannot unpack.",
		Example: `
index
  linux/amd64 -> another index, holding an image and its attestation
  linux/arm64 -> another index`,
		Remedy: "`archcheck fix` flattens a nested index. For the rest, build and push again with a current tool, " +
			"using OCI media types throughout if the layers are zstd.",
		Repairable: true, Needs: needsRebuild, Why: faultInImage,
	},
}

func unportableFormat(s *subject) []finding {
	var findings []finding
	entries := s.entries()
	if slices.ContainsFunc(entries, func(e *inspect.Entry) bool { return e.Nested }) {
		steps := remedy.Say("Publish a flat index with `archcheck assemble`, and pin that.")
		if s.ref.Digest == "" {
			steps = remedy.Say("Flatten it, which changes no image:").Run(s.fixCommand()...)
		}
		findings = s.one(report.UnportableFormat, "the index holds other indexes, which CRI-O and Podman cannot pull", steps)
	}
	if slices.ContainsFunc(entries, func(e *inspect.Entry) bool { return types.MediaType(e.MediaType).IsSchema1() }) {
		findings = append(findings, s.one(report.UnportableFormat,
			"it is a Docker schema 1 image, which containerd 2 and Docker 28.2 no longer pull",
			remedy.Say("Use a newer release, or convert it: skopeo copy --format v2s2."))...)
	}
	// One builder setting is behind every platform's layers, so it is said once.
	for _, e := range entries {
		i := slices.IndexFunc(e.Layers, func(l inspect.Layer) bool {
			return strings.Contains(l.MediaType, "zstd") || strings.HasPrefix(l.MediaType, "application/vnd.oci.")
		})
		if e.MediaType == string(types.DockerManifestSchema2) && i >= 0 {
			return append(findings, s.finding(report.UnportableFormat, e.Platform, s.usesOn(e.Platform),
				fmt.Sprintf("a Docker manifest lists a layer of type %s, which CRI-O and Podman refuse", e.Layers[i].MediaType),
				remedy.Say("Build it again with OCI media types throughout (BuildKit: oci-mediatypes=true), or with gzip layers.")))
		}
	}
	return findings
}
