package helm

import (
	"fmt"
	"index/suffixarray"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	helm "helm.sh/helm/v4/pkg/chart/v2"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// Annotated returns the images that the enabled charts list in Chart.yaml. One
// that the values have replaced is a Guess, one whose condition or dependency is
// off has Via Optional, and the rest Declared. Rendered are the release's images.
func (r *Release) Annotated(rendered []string) []report.Origin {
	var origins []report.Origin
	for _, c := range r.tree.charts() {
		if len(c.Metadata.Annotations) == 0 {
			continue
		}
		from := r.tree.source(c)
		root := from.node("Chart.yaml")
		for _, key := range []string{"artifacthub.io/images", "helm.sh/images", "images"} {
			annotation := document.Get(root, "annotations", key)
			for _, entry := range entries(annotation) {
				// A subchart's list describes its defaults. Where a value sets the
				// image, its parent may have replaced it, and rendering knows best.
				if !c.IsRoot() && key != "helm.sh/images" && from.valuesName(entry.image) {
					continue
				}
				origin := report.Origin{Written: entry.image, Via: report.Declared, Field: key, File: from.file("Chart.yaml"), Line: annotation.Line}
				if annotation.Style&yaml.LiteralStyle != 0 {
					origin.Line += entry.line
				}
				off, replaced := r.isOff(c, entry), r.isReplaced(c, entry.image, rendered)
				switch {
				case off && replaced:
					continue
				case off:
					origin.Via = report.Optional
				case replaced:
					origin.Via = report.Guess
				}
				origins = append(origins, origin)
			}
		}
	}
	return origins
}

type entry struct {
	image, condition, dependency string
	line                         int
}

var imageLine = regexp.MustCompile(`^[\s-]*image:\s*["']?([^\s"']+)`)

// entries reads an annotation. Helm does not, so it may well not be valid YAML.
func entries(annotation *yaml.Node) []entry {
	var all []entry
	docs, err := document.Parse("", []byte(document.String(annotation)))
	if err != nil {
		for i, line := range strings.Split(annotation.Value, "\n") {
			if parts := imageLine.FindStringSubmatch(line); parts != nil {
				all = append(all, entry{image: parts[1], line: i + 1})
			}
		}
	}
	for _, doc := range docs {
		for _, item := range document.Items(doc) {
			image := item
			if document.IsMap(item) {
				image = document.Get(item, "image")
			}
			if text := strings.TrimSpace(document.String(image)); text != "" {
				all = append(all, entry{text, document.String(item, "condition"), document.String(item, "dependency"), image.Line})
			}
		}
	}
	return all
}

func (r *Release) isOff(c *helm.Chart, e entry) bool {
	for condition := range strings.SplitSeq(e.condition, ",") {
		if on, decides := dotted(scope(c), condition).in(r.values).(bool); decides {
			if !on {
				return true
			}
			break
		}
	}
	named := slices.DeleteFunc(slices.Clone(r.tree.source(c).own.Metadata.Dependencies), func(d *helm.Dependency) bool {
		return e.dependency != d.Name && e.dependency != valuesKey(d)
	})
	return len(named) > 0 && !slices.ContainsFunc(named, func(d *helm.Dependency) bool { return isEnabled(c, d) })
}

var (
	partKey     = regexp.MustCompile(`(?i)(image|name|tag|repo|repository|registry|hub|version|digest|sha|sha256)(override)?$`)
	registryKey = regexp.MustCompile(`(?i)(registry|hub|imagePrefix)(override)?$`)
)

// isReplaced reports whether the values that a chart was given put another image
// in the place of one that it lists, and that describes its defaults.
func (r *Release) isReplaced(c *helm.Chart, image string, rendered []string) bool {
	parsed, err := imageref.Parse(image)
	if err != nil || slices.Contains(rendered, image) || slices.Contains(rendered, parsed.String()) {
		return false
	}
	defaults := r.tree.source(c).values.values
	var own, others []keyPath // where the defaults name this image, and other images
	namedImages(defaults, nil, func(at keyPath, repository string) {
		if instrument.IsPart(image, repository) {
			own = append(own, at)
		} else {
			others = append(others, at)
		}
	})
	replaced := false
	mapLeaves(scope(c).in(r.values), nil, func(at keyPath, value any) any {
		if len(at) == 0 || value == nil || value == "" || value == at.in(defaults) {
			return nil
		}
		text := fmt.Sprint(value)
		switch {
		case instrument.IsPart(image, text), !partKey.MatchString(at.last()) && !at.isAmong(own):
		case at.isAmong(own), at[:len(at)-1].isAmong(own):
			replaced = true
		case len(own) > 0 && registryKey.MatchString(at.last()) && !at[:len(at)-1].isAmong(others):
			// A registry for the whole chart, or for the component around the image.
			replaced = replaced || at[0].key == "global" || slices.ContainsFunc(own, at[:len(at)-1].leadsTo)
		default:
			replaced = replaced || slices.ContainsFunc(rendered, func(other string) bool {
				return lastName(other) == lastName(image) && instrument.IsPart(other, text)
			})
		}
		return nil
	})
	return replaced
}

// splitVersion returns an image's repository as it is written, and its tag.
func splitVersion(image string) (repository, tag string) {
	repository, _, _ = strings.Cut(image, "@")
	if !imageref.HasVersion(repository) {
		return repository, ""
	}
	colon := strings.LastIndex(repository, ":")
	return repository[:colon], repository[colon+1:]
}

func lastName(image string) string {
	repository, _ := splitVersion(image)
	return path.Base(repository)
}

// scope returns the path of a chart's values within the top chart's.
func scope(c *helm.Chart) keyPath {
	if c.IsRoot() {
		return nil
	}
	return scope(c.Parent()).child(c.Name())
}

func dotted(at keyPath, keys string) keyPath {
	for key := range strings.SplitSeq(strings.TrimSpace(keys), ".") {
		at = at.child(key)
	}
	return at
}

// valuesName reports whether the chart's own values name an image's repository.
func (c *Chart) valuesName(image string) bool {
	found := false
	namedImages(c.values.values, nil, func(_ keyPath, repository string) { found = found || instrument.IsPart(image, repository) })
	return found
}

// Unrendered returns the keys of the values that name an image whose repository
// is in none of the rendered ones. It reads switched-off subcharts too.
func (r *Release) Unrendered(rendered []string) []string {
	separators := strings.NewReplacer(":", "/", "@", "/")
	all := suffixarray.New([]byte(separators.Replace("/" + strings.Join(rendered, "/ /") + "/")))
	keys := map[string]bool{}
	note := func(at keyPath, repository string) {
		if all.Lookup([]byte("/"+separators.Replace(repository)+"/"), 1) == nil {
			keys[at.String()] = true
		}
	}
	namedImages(r.values, nil, note)
	for _, c := range r.tree.charts() {
		from := r.tree.source(c)
		for _, d := range from.own.Metadata.Dependencies {
			for _, sub := range from.subs {
				if sub.own.Name() == d.Name && !isEnabled(c, d) {
					namedImages(sub.values.values, scope(c).child(valuesKey(d)), note)
				}
			}
		}
	}
	return slices.Sorted(maps.Keys(keys))
}

// namedImages finds the values that look like an image, and the repository of each.
func namedImages(value any, at keyPath, found func(at keyPath, repository string)) {
	underImage := func(at keyPath) bool {
		if len(at) > 1 && strings.EqualFold(at[len(at)-2].key, "images") {
			return true
		}
		return len(at) > 0 && strings.HasSuffix(strings.ToLower(at.last()), "image")
	}
	report := func(value any) bool {
		text, _ := value.(string)
		if _, err := imageref.Parse(text); err != nil {
			return false
		}
		repository, _ := splitVersion(text)
		found(at, repository)
		return true
	}
	switch value := value.(type) {
	case string:
		if underImage(at) && strings.ContainsAny(value, "/:") {
			report(value)
		}
	case []any:
		for i, item := range value {
			namedImages(item, at.item(i), found)
		}
	case map[string]any:
		_, tagged := value["tag"]
		_, placed := value["repository"]
		hasRepositoryAndImage := placed && value["image"] != nil
		holdsParts := underImage(at) || tagged || hasRepositoryAndImage
		if len(at) > 0 && holdsParts && slices.ContainsFunc([]any{value["image"], value["repository"], value["repo"]}, report) {
			value = maps.Clone(value)
			maps.DeleteFunc(value, func(_ string, field any) bool { _, isText := field.(string); return isText })
		} else if underImage(at) && report(value["name"]) {
			return
		}
		for key, field := range value {
			// Helm copies the globals into every subchart.
			if key != "global" || len(at) == 0 {
				namedImages(field, at.child(key), found)
			}
		}
	}
}
