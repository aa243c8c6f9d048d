package discover

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/report"
)

// The labels that mark bundle and catalog images.
const (
	bundleTypeLabel      = "operators.operatorframework.io.bundle.mediatype.v1"
	bundleManifestsLabel = "operators.operatorframework.io.bundle.manifests.v1"
	catalogLabel         = "operators.operatorframework.io.index.configs.v1"
)

// Open reads the contents of an OLM bundle or catalog image, given the labels
// of its config. For any other image it returns nil and no error. If the files
// cannot be fetched, the result says so in Unread. An origin's file is the
// image's name, "!/" and the path inside it.
func Open(ctx context.Context, image string, labels map[string]string, opts Options) (*Result, error) {
	folder := cmp.Or(labels[catalogLabel], labels[bundleManifestsLabel])
	if folder == "" && labels[bundleTypeLabel] != "" {
		folder = "manifests"
	}
	if folder == "" {
		return nil, nil
	}
	if opts.Fetcher == nil {
		return nil, fmt.Errorf("%s: there is no way to fetch its files", image)
	}
	f := &finder{opts: opts}
	files, err := opts.Fetcher.Files(ctx, image, strings.TrimPrefix(path.Clean("/"+folder), "/"))
	if err != nil {
		f.result.Unread = []Unread{{Name: image, Origin: report.Origin{Written: image, Via: report.Declared}, Err: err}}
		return &f.result, nil
	}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if err := f.text(image+"!/"+name, files[name]); err != nil {
			return nil, err
		}
	}
	f.finish()
	return &f.result, nil
}
