package discover

import (
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/internal/document"
)

// largeText is the size from which a target is worth parsing twice, to save memory.
const largeText = 4 << 20

// dump reads a large text of nothing but Kubernetes objects, as kubectl prints of a
// cluster, one object at a time. If it is anything else, dump records nothing and
// returns false.
func (f *finder) dump(name string, text []byte) bool {
	if len(text) < largeText || !manifestStart.Match(text[:4096]) {
		return false
	}
	var configMaps []*yaml.Node
	objects, others := 0, 0
	apart := document.EachObjectApart(text, func(object *yaml.Node, kind string) {
		objects++
		if !isObject(object) || isCatalogEntry(object) || document.String(object, "kind") == "" {
			others++
		} else if kind == "ConfigMap" {
			configMaps = append(configMaps, object)
		}
	})
	if !apart || objects == 0 || others > 0 {
		return false
	}
	start := len(f.result.References)
	f.links = imagescan.Link(configMaps)
	document.EachObjectApart(text, func(object *yaml.Node, kind string) {
		if kind != "ConfigMap" {
			f.links.MoveTo(object)
			f.recordRaw(name, object)
		}
	})
	// These come last, since the variables that take their values say which are images.
	for _, configMap := range configMaps {
		f.recordRaw(name, configMap)
	}
	locate(f.result.References[start:], splitLines(text))
	return true
}
