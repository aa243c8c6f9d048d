package inspect

import (
	"fmt"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/inspect/internal/layer"
	"github.com/archcheck/archcheck/internal/oci"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/oci/platform"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

const (
	// maxLayers is the depth beyond which Docker answers "max depth exceeded":
	// https://github.com/moby/moby/blob/v28.0.0/layer/layer_store.go
	maxLayers = 125
	// maxOwner is the last ID that a user namespace maps by default:
	// https://kubernetes.io/docs/concepts/workloads/pods/user-namespaces/
	maxOwner = 65535

	rebuildLayers = "Build and push this platform again. Suspect any step that edits a manifest or a config after the build."
)

// Obstacles returns what would keep a runtime from unpacking the entry, as far
// as its manifest and config tell. [Contents.Obstacles] has what its layers tell.
func (e Entry) Obstacles() []Obstacle {
	var obstacles []Obstacle
	if !e.unpacks() {
		return nil
	}
	if listed := len(e.Config.DiffIDs); listed != len(e.Layers) {
		obstacles = append(obstacles, Obstacle{
			Check: report.LayerMismatch, Remedy: rebuildLayers,
			Message: fmt.Sprintf("the manifest of its %s image lists %s, and the config %d", e.Target(), phrase.Count(len(e.Layers), "layer"), listed),
		})
	}
	// Docker pulls these, and containerd does not: https://github.com/containerd/containerd/issues/2401
	if s := e.wrongManifestSize; s != nil {
		obstacles = append(obstacles, Obstacle{
			Check: report.LayerMismatch, Remedy: "The image needs no new build. Write the index again: `archcheck assemble NAME --tag NAME` corrects its sizes.",
			Message: fmt.Sprintf("the index gives the wrong size for its %s manifest, which has %d bytes, not %d", e.Target(), s.actual, s.listed),
		})
	}
	if s := e.wrongConfigSize; s != nil {
		obstacles = append(obstacles, Obstacle{
			Check: report.LayerMismatch, Remedy: rebuildLayers,
			Message: fmt.Sprintf("the manifest of its %s image gives the wrong size for the config, which has %d bytes, not %d", e.Target(), s.actual, s.listed),
		})
	}
	if len(e.Layers) > maxLayers {
		obstacles = append(obstacles, Obstacle{
			Check: report.UnportableFormat, Doubtful: true,
			Message: fmt.Sprintf("its %s image has %d layers, and Docker unpacks at most %d", e.Target(), len(e.Layers), maxLayers),
			Remedy:  "Build each release from a base image, and not from the release before it, or join some of the build's steps.",
		})
	}
	return obstacles
}

// unpacks reports whether the entry was read, and its layers make a file system.
// Those of a Wasm image do not, and schema 1 gives none.
func (e Entry) unpacks() bool {
	notArchive := func(l Layer) bool { return !strings.Contains(l.MediaType, ".tar") }
	return !e.Data && platform.Arch(e.Target()) != "wasm" && e.Config != nil && e.Layers != nil && !oci.IsSchema1(e.MediaType) && !slices.ContainsFunc(e.Layers, notArchive)
}

// layerObstacles holds the layers that were read, by digest, to the entry's manifest and config.
func layerObstacles(e *Entry, read map[string]*layer.Summary) []Obstacle {
	var differing, missized []string
	var highest layer.Owned
	paired := e.unpacks() && len(e.Config.DiffIDs) == len(e.Layers)
	for i, l := range e.Layers {
		summary := read[l.Digest]
		if summary == nil {
			continue
		}
		if paired && e.Config.DiffIDs[i] != summary.DiffID() && !strings.HasPrefix(e.Config.DiffIDs[i], "sha512:") {
			differing = append(differing, imageref.ShortDigest(l.Digest))
		}
		if e.unpacks() && l.Size != summary.Size() {
			missized = append(missized, fmt.Sprintf("%s has %d bytes, not %d", imageref.ShortDigest(l.Digest), summary.Size(), l.Size))
		}
		if owned := summary.HighestID(); owned.ID > highest.ID {
			highest = owned
		}
	}
	var obstacles []Obstacle
	if differing != nil {
		obstacles = append(obstacles, Obstacle{
			Check: report.LayerMismatch, Remedy: rebuildLayers,
			Message: fmt.Sprintf("in its %s image, the config's diff_ids do not match %s: %s", e.Target(), phrase.Count(len(differing), "layer"), phrase.Some(differing, 4)),
		})
	}
	// containerd refuses such a layer, in Fetch:
	// https://github.com/containerd/containerd/blob/v2.0.0/core/remotes/handlers.go
	if missized != nil {
		obstacles = append(obstacles, Obstacle{
			Check: report.LayerMismatch, Remedy: rebuildLayers,
			Message: fmt.Sprintf("the manifest of its %s image gives the wrong size for %s: %s", e.Target(), phrase.Count(len(missized), "layer"), phrase.Some(missized, 2)),
		})
	}
	if highest.ID > maxOwner {
		obstacles = append(obstacles, Obstacle{
			Check: report.UnportableFormat, Doubtful: true,
			Message: fmt.Sprintf("in its %s image, %s belongs to ID %d, which rootless runtimes and pods with hostUsers: false cannot unpack", e.Target(), highest.Path, highest.ID),
			Remedy:  fmt.Sprintf("Give the files an owner and a group up to %d in the step that adds them, with COPY --chown or tar --no-same-owner. A later chown leaves the layer as it is.", maxOwner),
		})
	}
	return obstacles
}
