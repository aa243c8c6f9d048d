package discover

import (
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/report"
)

// catalog is what the file-based catalogs read so far say about their channels.
// A channel may be in another file than its bundles, so they are judged last.
type catalog struct {
	// heads holds, for each package that has channels, the bundles that head one.
	heads   map[string]map[string]bool
	bundles []catalogBundle
}

// catalogBundle is a bundle, and the range of its references in the result.
type catalogBundle struct {
	pkg, name  string
	start, end int
}

func isCatalogEntry(doc *yaml.Node) bool {
	return strings.HasPrefix(document.String(doc, "schema")+document.String(doc, "Schema"), "olm.")
}

func (f *finder) catalogEntry(file string, doc *yaml.Node) error {
	pkg := document.String(doc, "package")
	switch document.String(doc, "schema") + document.String(doc, "Schema") {
	case "olm.channel":
		f.catalog.addChannel(pkg, document.Items(doc, "entries"))
	case "olm.bundle":
		refs, err := f.bundle(doc)
		if err != nil {
			return &document.Error{File: file, Line: doc.Line, Err: err}
		}
		start := len(f.result.References)
		f.add(file, refs...)
		f.catalog.bundles = append(f.catalog.bundles, catalogBundle{pkg, document.String(doc, "name"), start, len(f.result.References)})
	case "olm.template.basic":
		for _, entry := range document.Items(doc, "entries") {
			if err := f.catalogEntry(file, entry); err != nil {
				return err
			}
		}
	case "olm.semver":
		for _, channel := range document.Pairs(doc) {
			for _, image := range slices.Concat(follow(channel, "Bundles.Image"), follow(channel, "bundles.image")) {
				ref := newReference(report.Origin{Written: image.Value, Via: report.Indirect, Kind: "olm.semver", Field: "image", Line: image.Line})
				ref.Data, ref.Direct, ref.Kubernetes = true, true, true
				f.add(file, ref)
			}
		}
	}
	return nil
}

func (c *catalog) addChannel(pkg string, entries []*yaml.Node) {
	if len(entries) == 0 {
		return
	}
	replaced := map[string]bool{}
	for _, entry := range entries {
		replaced[document.String(entry, "replaces")] = true
		for _, skipped := range document.Items(entry, "skips") {
			replaced[skipped.Value] = true
		}
	}
	if c.heads == nil {
		c.heads = map[string]map[string]bool{}
	}
	if c.heads[pkg] == nil {
		c.heads[pkg] = map[string]bool{}
	}
	// A channel that runs in a circle has no head; then nothing in it is excused.
	headless := !slices.ContainsFunc(entries, func(entry *yaml.Node) bool { return !replaced[document.String(entry, "name")] })
	for _, entry := range entries {
		if name := document.String(entry, "name"); headless || !replaced[name] {
			c.heads[pkg][name] = true
		}
	}
}

// markSuperseded marks the references of the bundles that head no channel, and
// forgets the catalog.
func (c *catalog) markSuperseded(refs []Reference) {
	for _, bundle := range c.bundles {
		if heads := c.heads[bundle.pkg]; heads != nil && bundle.name != "" && !heads[bundle.name] {
			for i := bundle.start; i < bundle.end; i++ {
				refs[i].Superseded, refs[i].Direct = true, false
			}
		}
	}
	*c = catalog{}
}

// bundle reads an olm.bundle: its own image, relatedImages, and its CSV or the summary of it.
func (f *finder) bundle(doc *yaml.Node) ([]Reference, error) {
	owner := report.Origin{Kind: "olm.bundle", Name: document.String(doc, "name")}
	operator := &Operator{Origin: owner, Unlabelled: true}
	operator.Origin.Line = doc.Line
	var refs []Reference
	for _, property := range document.Items(doc, "properties") {
		value := document.Get(property, "value")
		switch document.String(property, "type") {
		case "olm.csv.metadata":
			operator = newOperator(value, owner)
			refs = append(refs, f.csvAnnotations(document.Get(value, "annotations"), owner)...)
		case "olm.bundle.object":
			found, csv, err := f.bundleObject(document.Get(value, "data"), owner)
			if err != nil {
				return nil, err
			}
			refs = append(refs, found...)
			if csv != nil {
				operator = csv
			}
		}
	}
	image := document.Get(doc, "image")
	inlined := len(operator.RelatedImages) > 0
	for _, ref := range relatedImages(document.Items(doc, "relatedImages"), owner) {
		if ref.Origin.Written != "" && ref.Origin.Written == document.String(image) {
			continue
		}
		refs = append(refs, ref)
		if !inlined || !slices.Contains(operator.RelatedImages, ref.Image) {
			operator.RelatedImages = append(operator.RelatedImages, ref.Image)
		}
	}
	for i := range refs {
		refs[i].Operator = operator
	}
	if owner.Written = document.String(image); owner.Written != "" {
		owner.Via, owner.Field, owner.Line = report.Indirect, "image", image.Line
		ref := newReference(owner)
		ref.Data, ref.Kubernetes, ref.Operator = true, true, operator
		// Where the catalog does not say what the bundle deploys, only the bundle can.
		ref.Direct = !slices.ContainsFunc(refs, func(r Reference) bool {
			isRelated := r.Origin.Field == "relatedImages" && r.Image != ""
			return r.Origin.Via == report.Container || isRelated
		})
		refs = append(refs, ref)
	}
	return refs, nil
}

// bundleObject reads a manifest that a catalog holds in base64, all on one line.
func (f *finder) bundleObject(data *yaml.Node, owner report.Origin) (refs []Reference, operator *Operator, err error) {
	text, err := base64.StdEncoding.DecodeString(document.String(data))
	if err != nil {
		return nil, nil, errors.New("an olm.bundle.object is not valid base64")
	}
	docs, err := document.Parse("an olm.bundle.object", text)
	for _, doc := range docs {
		refs = append(refs, f.object(doc)...)
		if document.String(doc, "kind") == "ClusterServiceVersion" {
			operator = newOperator(document.Get(doc, "metadata"), owner)
			operator.Origin.Line = data.Line
			for _, ref := range relatedImages(document.Items(doc, "spec", "relatedImages"), owner) {
				operator.RelatedImages = append(operator.RelatedImages, ref.Image)
			}
		}
	}
	for i := range refs {
		refs[i].Origin.Line = data.Line
		if refs[i].Workload != nil {
			refs[i].Workload.Origin.Line = data.Line
		}
	}
	return refs, operator, err
}
