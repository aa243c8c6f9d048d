// Package print shows plans and images to a person. Reports are printed by
// report/format. Every string that comes from an input is treated as untrusted.
package print

import (
	"cmp"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/archcheck/archcheck/internal/print/terminal"
	"github.com/archcheck/archcheck/report"
)

// The kinds of entry in an index.
const (
	kindImage       = "image"
	kindAttestation = "attestation"
	kindArtifact    = "artifact"
)

// entryLabel names an entry by its platform, or by its kind if it is no image.
func entryLabel(kind string, platform report.Platform, osVersion string) string {
	if kind != kindImage {
		return kind
	}
	return strings.TrimSpace(cmp.Or(string(platform), "no platform") + " " + osVersion)
}

func mediaTypeName(mediaType string) string {
	switch types.MediaType(mediaType) {
	case types.OCIImageIndex:
		return "OCI index"
	case types.DockerManifestList:
		return "Docker manifest list"
	case types.OCIManifestSchema1:
		return "lone OCI manifest"
	case types.DockerManifestSchema2:
		return "lone Docker manifest"
	case types.DockerManifestSchema1:
		return "Docker schema 1 manifest"
	}
	return terminal.Clean(cmp.Or(mediaType, "lone manifest"))
}
