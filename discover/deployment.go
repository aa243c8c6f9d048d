package discover

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/phrase"
	"github.com/archcheck/archcheck/report"
)

// deploy records what a release object deploys, as a part of its own.
func (w *follower) deploy(ctx context.Context, o *gitops.Object, plan *gitops.Plan) {
	p := w.enter("")
	p.optional = w.partOf[o].optional
	var objects []object
	namespace := ""
	for _, d := range plan.Deployments {
		more, used, err := w.deployment(ctx, o, d)
		if err != nil {
			plan.Errs = append(plan.Errs, err)
			continue
		}
		w.markDeployed(used)
		if d.Objects == nil {
			objects = withoutRepeats(objects, more)
		}
		objects, namespace = append(objects, more...), d.Namespace
	}
	for _, err := range plan.Errs {
		w.unresolved(o, err)
	}
	if len(plan.Errs) == 0 {
		w.markDeployed(plan.Files)
		for _, replaced := range append(plan.Objects, o) {
			w.replaced[replaced] = true
		}
	}
	for i := range objects {
		w.screen(o, plan, &objects[i])
	}
	for _, gap := range plan.Unseen {
		isReported := func(u Unread) bool { return u.Origin.File == gap.File && u.Origin.Line == gap.Line }
		if len(plan.Errs) == 0 && !slices.ContainsFunc(w.result.Unread[p.unread:], isReported) {
			w.unseen = append(w.unseen, fmt.Sprintf("%s (%s)", gitops.Masked(gap.Error()), phrase.Position(gap.File, gap.Line)))
		}
	}
	for _, ref := range allReferences(objects) {
		if p.optional && isPulled(ref.Origin.Via) {
			ref.Origin.Via = report.Optional
		}
	}
	w.record(objects)
	if plan.Opaque {
		w.skipValues(objects)
	}
	for _, child := range p.objects {
		child.Home, child.Render, child.Parent = o.Home, o.Render, o
		child.Namespace, w.partOf[child] = cmp.Or(child.Namespace, namespace), p
		w.resolver.Add(child)
	}
	w.enqueue(p)
}

// skipValues says of the images in objects that a values file which could not be read may replace them.
func (f *finder) skipValues(objects []object) {
	for _, ref := range allReferences(objects) {
		skip := report.Skip{Image: ref.Image, What: "values", Why: "a Secret that could not be read holds values of the release"}
		if !ref.Origin.Via.Weak() && !slices.Contains(f.result.Skipped, skip) {
			f.result.Skipped = append(f.result.Skipped, skip)
		}
	}
}

// withoutRepeats drops the objects that a later source gives too.
func withoutRepeats(objects, later []object) []object {
	id := func(o object) [3]string {
		return [3]string{o.kind, document.String(o.doc, "metadata", "namespace"), document.String(o.doc, "metadata", "name")}
	}
	repeated := map[[3]string]bool{}
	for _, o := range later {
		repeated[id(o)] = id(o)[2] != ""
	}
	return slices.DeleteFunc(objects, func(o object) bool { return repeated[id(o)] })
}

// deployment returns the objects of d, and the real paths that went into them.
func (w *follower) deployment(ctx context.Context, o *gitops.Object, d gitops.Deployment) (objects []object, used []string, err error) {
	switch {
	case d.Kustomization != nil:
		return w.buildObjects(ctx, o, d.Kustomization, nil, d.Variables)
	case d.Chart != nil:
		if objects, err = w.install(ctx, o, d.Chart); err != nil {
			return nil, nil, err
		}
		var hooks []object
		if d.Chart.HooksBypass {
			isHook := func(o object) bool { return helm.Hooks(o.doc) != "" }
			hooks = slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !isHook(o) })
			objects = slices.DeleteFunc(objects, isHook)
		}
		for _, k := range d.PostRenderers {
			if objects, _, err = w.buildObjects(ctx, o, k, objects, nil); err != nil {
				return nil, nil, err
			}
		}
		for _, folder := range d.Chart.Chart.Folders() {
			used = append(used, filepath.Join(folder, "Chart.yaml"))
		}
		return append(objects, hooks...), used, nil
	}
	for _, doc := range d.Objects {
		objects = append(objects, object{doc: doc, kind: document.String(doc, "kind"), placed: func() *yaml.Node { return doc }})
	}
	for _, path := range d.Files {
		more, err := w.manifestObjects(path)
		if err != nil {
			return nil, nil, err
		}
		// What is no manifest stays what the folder walk took it for.
		if len(more) > 0 {
			objects, used = append(objects, more...), append(used, path)
		}
	}
	if len(objects) == 0 {
		return nil, nil, d.IfEmpty
	}
	return objects, used, nil
}

// isMarker reports whether a file makes its folder a chart or a kustomization.
func isMarker(path string) bool { return kustomize.IsFile(path) || filepath.Base(path) == "Chart.yaml" }

// manifestObjects reads the Kubernetes objects of the file at a real path.
func (f *finder) manifestObjects(path string) ([]object, error) {
	text, err := f.disk().ReadFile(path)
	if err != nil {
		return nil, err
	}
	s, err := classify(f.sources.Name(path), text, inFolder)
	if err != nil || s.kind != kindManifests {
		return nil, err
	}
	docs := slices.DeleteFunc(s.docs, func(doc *yaml.Node) bool { return !isManifest(doc) || isCatalogEntry(doc) })
	f.link(docs)
	objects, lines := objectsIn(s.name, docs), splitLines(text)
	for i, o := range objects {
		objects[i].refs = locate(f.single(o.doc, o.kind), lines)
	}
	return objects, nil
}

// install renders a chart for a release object or, with a nil one, for a kustomization.
func (f *finder) install(ctx context.Context, o *gitops.Object, install *helm.Install) ([]object, error) {
	config := install.Config
	config.KubeVersion = cmp.Or(config.KubeVersion, f.opts.Chart.KubeVersion)
	config.APIVersions = slices.Concat(config.APIVersions, f.opts.Chart.APIVersions)
	config.IsUpgrade = f.opts.Chart.IsUpgrade
	release, err := f.render(ctx, install.Chart, config)
	if err != nil {
		return nil, err
	}
	for _, u := range release.Unread {
		f.unresolved(o, place.GapAt(install.At, tree.Remedy(u.Err), "%s: %s: %w", phrase.Position(u.File, u.Line), u.Name, u.Err))
	}
	release.Manifests = slices.DeleteFunc(release.Manifests, func(m *helm.Manifest) bool { return !install.Keeps(m) })
	objects := f.renderedObjects(ctx, release, nil)
	for _, ref := range allReferences(slices.DeleteFunc(slices.Clone(objects), func(o object) bool { return !install.Idles(o.doc) })) {
		ref.Origin.Via, ref.Split = report.Guess, false
	}
	var images []string
	for _, ref := range allReferences(objects) {
		images = append(images, ref.Origin.Written, ref.Image)
	}
	var annotated object
	for _, origin := range release.Annotated(images) {
		if origin.Via != report.Optional {
			annotated.refs = append(annotated.refs, newReference(origin))
		}
	}
	objects = append(objects, annotated)
	for _, note := range append(release.Notes, release.KubeVersionNote(ctx, images)) {
		if note != "" {
			f.note(gitops.Masked(note))
		}
	}
	if isRemote(install.Chart.Name()) {
		leadBack(objects, install)
	}
	return objects, nil
}

// isRemote reports whether a file's name in reports is that of no file of the user's.
func isRemote(name string) bool { return strings.Contains(name, "://") }

// leadBack moves origins from the templates of a fetched chart to the line that
// names that chart. An image that takes anything from the chart is set by its version too.
func leadBack(objects []object, install *helm.Install) {
	version := place.Setting(install.Version, "chart "+install.Chart.Title())
	for _, ref := range allReferences(objects) {
		settings := ref.Origin.SetBy
		if len(settings) == 0 || slices.ContainsFunc(settings, func(s report.Setting) bool { return isRemote(s.File) }) {
			ref.Origin.SetBy = append(slices.Clip(settings), version)
		}
		for _, origin := range append(sharedOrigins(*ref), &ref.Origin) {
			origin.File, origin.Line = place.File(install.At), install.At.Line
		}
	}
}

func allReferences(objects []object) []*Reference {
	var refs []*Reference
	for _, o := range objects {
		for i := range o.refs {
			refs = append(refs, &o.refs[i])
		}
	}
	return refs
}

// screen takes the images that depend on an unknown value out of an object, and reports them.
func (w *follower) screen(release *gitops.Object, plan *gitops.Plan, o *object) {
	// A release object's values count only as its chart uses them.
	counts := !gitops.IsRelease(o.doc, o.kind)
	depends := func(gap *place.Gap) {
		name := strings.TrimSpace(o.kind + " " + document.String(o.doc, "metadata", "name"))
		err := fmt.Errorf("an image of %s depends on %w", cmp.Or(name, "its chart"), gap.Err)
		w.unresolved(release, &place.Gap{File: gap.File, Line: gap.Line, Remedy: gap.Remedy, Err: err})
	}
	o.refs = slices.DeleteFunc(o.refs, func(ref Reference) bool {
		gap := w.resolver.Unknown(ref.Origin.Written)
		incomplete := unnamed.MatchString(ref.Origin.Written) || strings.HasSuffix(ref.Origin.Written, ":")
		if gap == nil && incomplete && len(plan.Unseen) > 0 {
			gap = plan.Unseen[0]
		}
		mayBeImage := ref.Origin.Via != report.Guess || ref.Split
		if gap != nil && counts && mayBeImage {
			depends(gap)
		}
		return gap != nil
	})
	for i := range o.refs {
		for _, origin := range append(sharedOrigins(o.refs[i]), &o.refs[i].Origin) {
			origin.Name, origin.Namespace = gitops.Masked(origin.Name), gitops.Masked(origin.Namespace)
		}
	}
	if !counts || !w.resolver.HasUnknown() || imagescan.HoldsNoImages(o.doc) || o.kind == "CustomResourceDefinition" {
		return
	}
	// A placeholder alone does not look like an image, so only its key can tell.
	for _, text := range imagescan.UnderImageKeys(o.doc) {
		if gap := w.resolver.Unknown(text); gap != nil {
			depends(gap)
		}
	}
}
