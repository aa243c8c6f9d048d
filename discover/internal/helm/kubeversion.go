package helm

import (
	"bytes"
	"context"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"

	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/internal/phrase"
)

const (
	// newestKube is the minor version of Kubernetes that the Helm library in use is built for.
	newestKube = 37
	// olderKube is about the oldest that hosted clusters still run.
	olderKube = newestKube - 7
)

// chooseKubeVersion takes the newest version that the chart allows, unless one is given.
func (r *Release) chooseKubeVersion() {
	if r.config.KubeVersion != "" {
		return
	}
	r.config.KubeVersion, r.assumedKube = fmt.Sprintf("v1.%d.0", newestKube), true
	allowed := r.tree.root.Metadata.KubeVersion
	for minor := newestKube; minor > 0 && allowed != ""; minor-- {
		version := fmt.Sprintf("v1.%d.0", minor)
		if chartutil.IsCompatibleRange(allowed, version) {
			r.config.KubeVersion = version
			if minor < newestKube {
				r.Notes = append(r.Notes, fmt.Sprintf("%s was rendered for Kubernetes %s, the newest that its kubeVersion allows.", r.chart.name, version))
			}
			return
		}
	}
}

// KubeVersionNote says which of the rendered images would be others on an older
// cluster. It is empty if there are none, or a version was given.
func (r *Release) KubeVersionNote(ctx context.Context, images []string) string {
	if !r.assumedKube || len(images) == 0 || !r.mentions("KubeVersion") {
		return ""
	}
	other := &Release{chart: r.chart, config: r.config}
	other.config.KubeVersion = r.otherKubeVersion()
	texts := other.renderMarked(ctx, nil)
	var changed []string
	for _, image := range images {
		differs := func(out output) bool { return hasOtherVersion(out.text, texts[out.name], image) }
		ref, err := imageref.Parse(image)
		if err == nil && !slices.Contains(changed, ref.String()) && slices.ContainsFunc(r.outputs, differs) {
			changed = append(changed, ref.String())
		}
	}
	if len(changed) == 0 {
		return ""
	}
	return fmt.Sprintf("The tags of these images depend on the cluster's version, and %s was rendered for Kubernetes %s only: %s. Check your own with --kube-version.",
		r.chart.name, r.config.KubeVersion, phrase.Some(changed, 4))
}

// otherKubeVersion returns an old version that the chart allows, with another patch number too.
func (r *Release) otherKubeVersion() string {
	allowed := r.tree.root.Metadata.KubeVersion
	for minor := olderKube; minor <= newestKube; minor++ {
		version := fmt.Sprintf("v1.%d.1", minor)
		if allowed == "" || chartutil.IsCompatibleRange(allowed, version) {
			return version
		}
	}
	return strings.TrimSuffix(r.config.KubeVersion, "0") + "1"
}

// hasOtherVersion reports whether a template that renders image as ours renders it otherwise as theirs.
func hasOtherVersion(ours, theirs, image string) bool {
	repository, tag := splitVersion(image)
	if !strings.Contains(ours, image) {
		// It is split over several fields.
		image, repository = tag, path.Base(repository)
	}
	stays := ours != theirs && strings.Contains(ours, repository) && strings.Contains(theirs, repository)
	return stays && hasWord(ours, image) && !hasWord(theirs, image)
}

// hasWord reports whether text has word, and no more of a version after it.
func hasWord(text, word string) bool {
	return word != "" && regexp.MustCompile(regexp.QuoteMeta(word)+`([^\w.-]|$)`).MatchString(text)
}

// mentions reports whether a word is in an enabled chart's templates, or in values that tpl may be given.
func (r *Release) mentions(word string) bool {
	for _, c := range r.tree.charts() {
		if slices.ContainsFunc(c.Templates, func(file *common.File) bool { return bytes.Contains(file.Data, []byte(word)) }) {
			return true
		}
	}
	return strings.Contains(fmt.Sprint(r.values), word)
}
