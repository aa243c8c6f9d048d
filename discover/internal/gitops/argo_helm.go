package gitops

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
)

// helm follows https://argo-cd.readthedocs.io/en/stable/user-guide/helm/.
func (s *argoSource) helm(ctx context.Context, chart *helm.Chart) error {
	settings := document.Get(s.node, "helm")
	install := &helm.Install{
		Chart: chart, At: at(s.node, "chart", "path"), Version: at(s.node, "targetRevision"),
		Config: helm.Config{
			ReleaseName: cmp.Or(document.String(settings, "releaseName"), s.object.Name), Namespace: cmp.Or(document.String(settings, "namespace"), s.namespace()),
			KubeVersion: document.String(settings, "kubeVersion"), SkipSchema: isTrue(settings, "skipSchemaValidation"),
		},
		SkipTests: isTrue(settings, "skipTests"), SkipCRDs: isTrue(settings, "skipCrds"),
		IdleTests: true, // see "Helm --skip-tests" there
	}
	for _, version := range document.Items(settings, "apiVersions") {
		install.Config.APIVersions = append(install.Config.APIVersions, version.Value)
	}
	values := chartValues{s.planner, install}
	for _, name := range document.Items(settings, "valueFiles") {
		err := s.valueFile(ctx, values, name)
		ignored := errors.Is(err, fs.ErrNotExist) && isTrue(settings, "ignoreMissingValueFiles")
		if err != nil && !ignored {
			return err
		}
	}
	inline := document.Get(settings, "valuesObject")
	if document.IsNull(inline) {
		inline = document.Get(settings, "values")
	}
	if err := values.add(inline); err != nil {
		return err
	}
	// Helm applies every --set before any --set-string.
	for _, syntax := range []helm.Syntax{helm.Typed, helm.String} {
		for _, parameter := range document.Items(settings, "parameters") {
			if isTrue(parameter, "forceString") == (syntax == helm.String) {
				values.set(syntax, document.String(parameter, "name"), escapeCommas(s.expand(document.Get(parameter, "value"))), at(parameter, "value"))
			}
		}
	}
	for _, parameter := range document.Items(settings, "fileParameters") {
		text, err := s.fileParameter(ctx, at(parameter, "path"))
		if err != nil {
			return err
		}
		values.set(helm.Literal, document.String(parameter, "name"), text.Value, text)
	}
	s.Deployments = append(s.Deployments, Deployment{Chart: install, Namespace: install.Config.Namespace})
	return nil
}

// locate returns the tree and the folder that a file's name starts from, and the rest of the name. The tree is nil in a packaged chart.
func (s *argoSource) locate(ctx context.Context, node *yaml.Node) (t *tree.Tree, from string, name *yaml.Node, err error) {
	text := s.expand(node)
	if !strings.HasPrefix(text, "$") {
		return s.tree, s.dir, place.String(node, text), nil
	}
	ref, rest, _ := strings.Cut(text[1:], "/")
	sources := argoSources(s.object.Spec())
	i := slices.IndexFunc(sources, func(source *yaml.Node) bool { return document.String(source, "ref") == ref })
	if i < 0 {
		return nil, "", nil, place.GapAt(node, mendIt, "no source has the ref %s", ref)
	}
	if t, err = s.argoTree(ctx, sources[i], document.String(sources[i], "targetRevision")); err != nil {
		// Only the file may be missing, not its repository.
		return nil, "", nil, place.GapAt(at(sources[i], "repoURL"), remedyOf(err), "%s", err.Error())
	}
	return t, t.Dir, place.String(node, rest), nil
}

func (s *argoSource) valueFile(ctx context.Context, values chartValues, node *yaml.Node) error {
	if scheme, _, isURL := strings.Cut(node.Value, "://"); isURL {
		if scheme != "http" && scheme != "https" {
			return place.GapAt(node, askTheServer, "a values file at %s:// needs a Helm plugin, and plugins are never run", scheme)
		}
		file, err := s.Sources.Download(ctx, node.Value)
		if err != nil {
			return fetchGap(node, fmt.Errorf("%s: %w", helm.Redact(node.Value), err))
		}
		return values.addFile(file)
	}
	t, from, name, err := s.locate(ctx, node)
	if err != nil {
		return err
	}
	if t == nil || !strings.ContainsAny(name.Value, "*?[") {
		return values.addNamed(t, from, name)
	}
	pattern := name.Value
	if !path.IsAbs(pattern) {
		pattern = path.Join(filepath.ToSlash(from[len(t.Dir):]), pattern)
	}
	matches, _ := doublestar.Glob(os.DirFS(t.Dir), strings.TrimPrefix(pattern, "/"), doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	if len(matches) == 0 {
		return place.GapAt(node, mendIt, "%s matches no file%.0w", node.Value, fs.ErrNotExist)
	}
	for _, match := range slices.Sorted(slices.Values(matches)) {
		if err := values.addNamed(t, t.Dir, place.String(node, match)); err != nil {
			return err
		}
	}
	return nil
}

// fileParameter returns the placed content of the file that node names.
func (s *argoSource) fileParameter(ctx context.Context, node *yaml.Node) (*yaml.Node, error) {
	t, from, name, err := s.locate(ctx, node)
	if err != nil {
		return nil, err
	}
	if t == nil {
		return place.String(node, s.standIn(place.GapAt(node, askTheServer, "%s, a file of the packaged chart, which is not read", name.Value))), nil
	}
	file, err := s.path(t, from, name)
	if err != nil {
		return nil, err
	}
	data, err := s.Sources.Disk.Bytes(file)
	text := place.Text(s.Sources.Name(file), data)
	text.Line = 1
	return text, err
}

func remedyOf(err error) remedy.Steps {
	if gap, ok := errors.AsType[*place.Gap](err); ok {
		return gap.Remedy
	}
	return nil
}
