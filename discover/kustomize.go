package discover

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/gitops"
	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/report"
)

// loader returns a loader of the kustomizations in or under a path.
func (f *finder) loader(path string) *kustomize.Loader {
	return &kustomize.Loader{Sources: f.sources, Home: paths.Real(path)}
}

// build records the references of k, and adds the real paths that it uses to used.
func (f *finder) build(ctx context.Context, k *kustomize.Kustomization, used map[string]bool) error {
	objects, files, err := f.buildObjects(ctx, nil, k, nil, nil)
	if err != nil && len(k.Gaps()) > 0 {
		// What is missing may be the cause.
		err = &place.Gap{File: f.sources.Name(k.File), Remedy: k.Gaps()[0].Remedy, Err: fmt.Errorf("it does not build without what could not be fetched: %w", f.sources.Explain(err))}
	}
	if err != nil {
		return f.kustomizeError(err)
	}
	for _, path := range files {
		used[path] = true
	}
	f.record(objects)
	return nil
}

// kustomizeError records what could not be followed, and returns any other error with its file named as reports would.
func (f *finder) kustomizeError(err error) error {
	if _, ok := errors.AsType[*place.Gap](err); ok {
		f.unresolved(nil, err)
		return nil
	}
	return f.sources.Explain(err)
}

// buildObjects builds k for a release object, if any, with further resources and with
// variables, which may both be nil. It also returns the real paths that it uses.
func (f *finder) buildObjects(ctx context.Context, release *gitops.Object, k *kustomize.Kustomization, resources []object, variables *gitops.Variables) ([]object, []string, error) {
	for _, gap := range k.Gaps() {
		f.unresolved(release, gap)
	}
	var objects []object
	inputs, byDoc := kustomize.Inputs{}, map[*yaml.Node]object{}
	give := func(install *helm.Install, given []object) {
		for _, o := range given {
			if o.kind != "" {
				inputs[install], byDoc[o.doc] = append(inputs[install], o.doc), o
				continue
			}
			for i := range o.refs {
				o.refs[i].Origin.Via = report.Guess // a chart's own list knows nothing of the edits
			}
			objects = append(objects, o)
		}
	}
	give(nil, resources)
	for _, install := range k.Charts() {
		rendered, err := f.install(ctx, release, install)
		if err != nil {
			return nil, nil, &document.Error{File: place.File(install.At), Line: install.At.Line, Err: err}
		}
		give(install, rendered)
	}
	build, err := k.Build(inputs)
	if err != nil {
		return nil, nil, err
	}
	t := &overlay{finder: f, build: build, variables: variables, inputs: byDoc, files: map[string]*sourceFile{}}
	docs := make([]*yaml.Node, len(build.Resources))
	for i, resource := range build.Resources {
		docs[i] = variables.Apply(resource.Doc)
	}
	f.link(docs)
	for i, resource := range build.Resources {
		objects = append(objects, t.object(resource, docs[i]))
	}
	return objects, build.Used(k), nil
}

// gitTarget reads a target that is a kustomization in a Git repository, in kustomize's spelling.
// It reports false for any other.
func (f *finder) gitTarget(ctx context.Context, target string) (bool, error) {
	r, ok := kustomize.ParseRepository(target)
	// An image by digest has the form of user@host:path.
	spelledOut := strings.Contains(target, "://") || strings.HasPrefix(target, "git@") || strings.Contains(target, "?ref=")
	if _, err := os.Stat(target); !ok || !spelledOut || err == nil {
		return false, nil
	}
	if !r.Certain {
		// Like kustomize, take the URL for a file first.
		archive, err := f.charts.Get(ctx, helm.Address{Repository: target})
		notFound := errors.Is(err, fs.ErrNotExist)
		errorPage := err == nil && failedDownload(archive.Data) != nil
		if !notFound && !errorPage {
			return false, nil
		}
	}
	name := helm.Redact(target)
	loader := &kustomize.Loader{Sources: f.sources}
	dir, err := loader.Fetch(ctx, r)
	switch {
	case err != nil && !r.Certain:
		return false, nil
	case errors.Is(err, fs.ErrNotExist):
		return true, fmt.Errorf("%s: %w", name, err)
	case err != nil:
		f.unresolved(nil, &place.Gap{File: name, Err: err, Remedy: tree.Remedy(err)})
		return true, nil
	}
	k, err := loader.Load(ctx, dir)
	if err != nil {
		return true, f.kustomizeError(err)
	}
	return true, f.build(ctx, k, map[string]bool{})
}

func withoutUsed(files []string, used map[string]bool) []string {
	return slices.DeleteFunc(files, func(path string) bool { return len(used) > 0 && used[paths.Real(path)] })
}
