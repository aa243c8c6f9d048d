package gitops

import (
	"context"
	"errors"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/format/gitignore"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/remedy"
)

// fluxKustomization follows https://fluxcd.io/flux/components/kustomize/kustomizations/.
func (p *planner) fluxKustomization(ctx context.Context) error {
	spec := p.object.Spec()
	t, source, err := p.fluxTree(ctx, p.object, referenceIn(p.object, document.Get(spec, "sourceRef")))
	if err != nil {
		return err
	}
	path := place.String(at(spec, "path"), document.String(spec, "path"))
	dir, err := p.path(t, t.Dir, path)
	if err != nil {
		return err
	}
	edits := kustomize.Edits{
		Namespace: document.Get(spec, "targetNamespace"), NamePrefix: document.Get(spec, "namePrefix"), NameSuffix: document.Get(spec, "nameSuffix"),
		Images: document.Items(spec, "images"), MergeImages: true,
	}
	if edits.Patches, err = p.patches(t, dir, spec); err != nil {
		return err
	}
	if edits.Components, err = p.components(t, dir, spec); err != nil {
		return err
	}
	if kustomize.FileIn(dir) == "" {
		if edits.Resources, err = p.generatedResources(ctx, t, dir, path, source); err != nil {
			return err
		}
	}
	variables, err := p.variables(document.Get(spec, "postBuild"))
	if err != nil {
		return err
	}
	k, err := p.loader().Edit(ctx, dir, edits)
	if err == nil {
		p.Deployments = append(p.Deployments, Deployment{Kustomization: k, Variables: variables})
	}
	return err
}

// patches returns those that settings add to the kustomization in dir. Their files must lie
// in t even if that is the user's own folder, since the settings may have been fetched.
func (p *planner) patches(t *tree.Tree, dir string, settings *yaml.Node) ([]*yaml.Node, error) {
	patches := slices.Clone(document.Items(settings, "patches"))
	for i, patch := range patches {
		patches[i] = place.With(place.With(nil, "patch", document.Get(patch, "patch")), "target", document.Get(patch, "target"))
		patches[i] = place.With(patches[i], "options", document.Get(patch, "options"))
		name := document.Get(patch, "path")
		if document.String(name) == "" {
			continue
		}
		if !strings.Contains(name.Value, "://") {
			path, err := p.path(t, dir, name)
			if err != nil {
				return nil, err
			}
			name = place.String(name, path)
		}
		patches[i] = place.With(patches[i], "path", name)
	}
	return patches, nil
}

// components returns those that settings add to the kustomization in dir.
func (p *planner) components(t *tree.Tree, dir string, settings *yaml.Node) ([]*yaml.Node, error) {
	var found []*yaml.Node
	for _, component := range document.Items(settings, "components") {
		_, isRemote := kustomize.ParseRepository(component.Value)
		_, err := p.path(t, dir, place.String(component, "./"+component.Value))
		switch {
		case isRemote, err == nil && !filepath.IsAbs(component.Value):
			found = append(found, component)
		case err == nil:
			return nil, place.GapAt(component, mendIt, "a component's path must be relative")
		case !errors.Is(err, fs.ErrNotExist) || !isTrue(settings, "ignoreMissingComponents"):
			return nil, err
		}
	}
	return found, nil
}

// fluxIgnores are the YAML files and the folders that a source leaves out unless
// it has rules of its own: see sourceignore in fluxcd/pkg.
const fluxIgnores = `.github/
.circleci/
.travis.yml
.gitlab-ci.yml
appveyor.yml
.drone.yml
cloudbuild.yaml
codeship-services.yml
codeship-steps.yml
**/.goreleaser.yml
**/.goreleaser.yaml
**/.sops.yaml
**/.flux.yaml`

// generatedResources lists what Flux puts in the kustomization that it generates
// for dir: each YAML file, and each folder that has a kustomization. Source is the spec of t's source.
func (p *planner) generatedResources(ctx context.Context, t *tree.Tree, dir string, at, source *yaml.Node) ([]*yaml.Node, error) {
	ignore := document.Get(source, "ignore")
	segments := func(path string) []string {
		return strings.FieldsFunc(strings.TrimPrefix(path, t.Dir), func(r rune) bool { return r == filepath.Separator })
	}
	parse := func(text string, folder []string) (patterns []gitignore.Pattern) {
		for line := range strings.Lines(text) {
			if line = strings.TrimSpace(line); line != "" && line[0] != '#' {
				patterns = append(patterns, gitignore.ParsePattern(line, folder))
			}
		}
		return patterns
	}
	var patterns []gitignore.Pattern
	if ignore == nil {
		patterns = parse(fluxIgnores, nil)
	}
	readRules := func(folder []string) {
		text, _ := p.Sources.Disk.ReadFile(filepath.Join(t.Dir, filepath.Join(folder...), ".sourceignore"))
		patterns = append(patterns, parse(string(text), folder)...)
	}
	for i := range segments(dir) {
		readRules(segments(dir)[:i])
	}
	last := parse(document.String(ignore)+"\n.git", nil)
	policy := paths.PolicyIn(dir)
	var resources []*yaml.Node
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		ignored := gitignore.NewMatcher(slices.Concat(patterns, last)).Match
		resource := place.String(at, "."+filepath.ToSlash(path[len(dir):]))
		switch {
		case err != nil:
			return err
		case path == policy && !ignored(segments(path), false):
			return place.GapAt(at, remedy.Say("Add the line %s to .sourceignore.", entry.Name()), "Flux would take the policy %s for a manifest, and fail", p.Sources.Name(path))
		case !entry.IsDir():
			isYAML := filepath.Ext(path) == ".yaml" || filepath.Ext(path) == ".yml"
			if isYAML && !ignored(segments(path), false) {
				resources = append(resources, resource)
			}
		case entry.Name() == ".git":
			return fs.SkipDir
		case kustomize.FileIn(path) != "" && !ignored(segments(kustomize.FileIn(path)), false):
			resources = append(resources, resource)
			return fs.SkipDir
		default:
			readRules(segments(path))
			if isTrue(source, "recurseSubmodules") && !ignored(segments(path), true) {
				p.fail(pathGap(at, t.CheckSubmodules(path)))
			}
		}
		return ctx.Err()
	})
	return resources, err
}
