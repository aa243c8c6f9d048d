package check

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/archcheck/archcheck/inspect"
	"github.com/archcheck/archcheck/report"
)

func unportableFormat(s *subject) []finding {
	var findings []finding
	entries := s.entries()
	if slices.ContainsFunc(entries, func(e *inspect.Entry) bool { return e.Nested }) {
		remedy := "Publish a flat index with `archcheck assemble`, and pin that."
		if s.ref.Digest == "" {
			remedy = "Flatten it, which changes no image:\n" + s.fixCommand()
		}
		findings = s.one(report.UnportableFormat, "the index holds other indexes, which CRI-O and Podman cannot pull", remedy)
	}
	if slices.ContainsFunc(entries, func(e *inspect.Entry) bool { return types.MediaType(e.MediaType).IsSchema1() }) {
		findings = append(findings, s.one(report.UnportableFormat,
			"it is a Docker schema 1 image, which containerd 2 and Docker 28.2 no longer pull",
			"Use a newer release, or convert it: skopeo copy --format v2s2.")...)
	}
	// One builder setting is behind every platform's layers, so it is said once.
	for _, e := range entries {
		i := slices.IndexFunc(e.Layers, func(l inspect.Layer) bool {
			return strings.Contains(l.MediaType, "zstd") || strings.HasPrefix(l.MediaType, "application/vnd.oci.")
		})
		if e.MediaType == string(types.DockerManifestSchema2) && i >= 0 {
			return append(findings, s.finding(report.UnportableFormat, e.Platform, s.usesOn(e.Platform),
				fmt.Sprintf("a Docker manifest lists a layer of type %s, which CRI-O and Podman refuse", e.Layers[i].MediaType),
				"Build it again with OCI media types throughout (BuildKit: oci-mediatypes=true), or with gzip layers."))
		}
	}
	return findings
}
