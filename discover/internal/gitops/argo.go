package gitops

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/gobwas/glob"
	"go.yaml.in/yaml/v3"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/kustomize"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/git"
	"github.com/archcheck/archcheck/internal/remedy"
)

func argoSources(spec *yaml.Node) []*yaml.Node {
	if sources := document.Items(spec, "sources"); len(sources) > 0 {
		return sources
	}
	if source := cmp.Or(document.Get(spec, "sourceHydrator", "drySource"), document.Get(spec, "source")); source != nil {
		return []*yaml.Node{source}
	}
	return nil
}

// application follows https://argo-cd.readthedocs.io/en/stable/user-guide/application-specification/.
func (p *planner) application(ctx context.Context) {
	sources := argoSources(p.object.Spec())
	if len(sources) == 0 {
		p.fail(place.GapAt(p.object.Doc(), mendIt, "it names no source"))
	}
	for _, node := range sources {
		if document.String(node, "ref") == "" || document.String(node, "path")+document.String(node, "chart") != "" {
			p.fail((&argoSource{planner: p, node: node}).follow(ctx))
		}
	}
}

// argoSource is one source of an Application.
type argoSource struct {
	*planner
	node *yaml.Node
	// tree and dir are where its path leads. They are unset for a packaged chart.
	tree *tree.Tree
	dir  string
}

var (
	isRange      = regexp.MustCompile(`[*^~<>=|]|\.[xX]$`)
	askTheServer = remedy.Say("Check what Argo CD renders for it:").Show("argocd app manifests NAME | archcheck verify -")
)

// argoTree returns the files at a source's or a generator's repoURL.
func (p *planner) argoTree(ctx context.Context, node *yaml.Node, revision string) (*tree.Tree, error) {
	g := tree.Git{URL: document.String(node, "repoURL"), Revision: revision}
	if isRange.MatchString(revision) {
		g.Revision, g.Range = "", revision
	}
	return p.repository(ctx, at(node, "repoURL"), g)
}

func (s *argoSource) follow(ctx context.Context) (err error) {
	url, revision := document.String(s.node, "repoURL"), document.String(s.node, "targetRevision")
	if name := document.Get(s.node, "chart"); document.String(name) != "" {
		if !strings.Contains(url, "://") {
			url = "oci://" + url
		}
		address := helm.Address{Repository: url, Name: name.Value, Version: revision}
		chart, err := s.pull(ctx, name, address)
		if err != nil {
			return err
		}
		return s.helm(ctx, chart)
	}
	if strings.HasPrefix(url, "oci://") {
		switch {
		case strings.HasPrefix(revision, "sha256:"):
			url += "@" + revision
		case !isRange.MatchString(revision):
			url += ":" + cmp.Or(revision, "latest")
		}
		image, err := s.Sources.Charts.Reference(ctx, url, revision, func(string) bool { return true })
		if err != nil {
			return cmp.Or(s.known(url), fetchGap(at(s.node, "repoURL"), err))
		}
		chart, err := s.pull(ctx, at(s.node, "repoURL"), helm.Address{Repository: "oci://" + image})
		if err == nil {
			return s.helm(ctx, chart)
		} else if !errors.Is(err, errors.ErrUnsupported) {
			return err
		}
		if s.tree, err = s.artifact(ctx, at(s.node, "repoURL"), image); err != nil {
			return err
		}
	} else if s.tree, err = s.argoTree(ctx, s.node, revision); err != nil {
		return err
	}
	return s.folder(ctx)
}

// folder follows a source's path, by what its settings or its files say that it is.
func (s *argoSource) folder(ctx context.Context) (err error) {
	path := place.String(at(s.node, "path"), document.String(s.node, "path"))
	if s.dir, err = s.path(s.tree, s.tree.Dir, path); err != nil {
		return err
	}
	if err := s.applyOverrides(); err != nil {
		return err
	}
	// Settings that hold only defaults are dropped: see NormalizeSource in Argo CD's util/argo.
	has := func(key string) bool { return !isZero(document.Get(s.node, key)) }
	_, noChart := os.Stat(filepath.Join(s.dir, "Chart.yaml"))
	switch {
	case !document.IsNull(document.Get(s.node, "plugin")):
		return place.GapAt(at(s.node, "plugin"), askTheServer, "it needs a plugin, and plugins are never run")
	case has("directory"):
	case has("kustomize"), !has("helm") && kustomize.FileIn(s.dir) != "":
		return s.kustomize(ctx)
	case has("helm"), noChart == nil:
		chart, err := s.chartIn(path, s.dir)
		if err != nil {
			return err
		}
		return s.helm(ctx, chart)
	}
	return s.directory()
}

// isZero reports whether there is nothing under node but false and empty values.
func isZero(node *yaml.Node) bool {
	for _, value := range document.Pairs(node) {
		if !isZero(value) {
			return false
		}
	}
	return len(document.Items(node)) == 0 && slices.Contains([]string{"", "false"}, document.String(node))
}

// applyOverrides merges the files in which Argo CD Image Updater and others keep parameters.
func (s *argoSource) applyOverrides() error {
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + s.object.Name + ".yaml"} {
		path, err := s.tree.Path(s.dir, name)
		if err != nil {
			continue
		}
		text, err := s.Sources.Disk.ReadFile(path)
		if err != nil {
			return err
		}
		docs, err := place.Parse(place.Text(s.Sources.Name(path), text))
		if err != nil {
			return err
		}
		for _, doc := range docs {
			for _, key := range []string{"helm", "kustomize", "directory", "plugin"} {
				s.node = place.With(s.node, key, place.Merge(document.Get(s.node, key), document.Get(doc, key)))
			}
		}
	}
	return nil
}

func (s *argoSource) namespace() string {
	return document.String(s.object.Spec(), "destination", "namespace")
}

// expand substitutes the variables of Argo CD's build environment in a placed string. It leaves a source's $NAME.
func (s *argoSource) expand(node *yaml.Node) string {
	revision := document.String(s.node, "targetRevision")
	return argoVariable.ReplaceAllStringFunc(document.String(node), func(written string) string {
		name := strings.Trim(written, "${}")
		short, isCommit := map[string]int{"ARGOCD_APP_REVISION": 40, "ARGOCD_APP_REVISION_SHORT": 7, "ARGOCD_APP_REVISION_SHORT_8": 8}[name]
		if isCommit && git.IsCommit(revision) && len(revision) >= short {
			return revision[:short]
		}
		if isCommit && s.tree != nil && s.tree.Commit != "" {
			return s.tree.Commit[:short]
		}
		value, ok := map[string]string{
			"ARGOCD_APP_NAME": s.object.Name, "ARGOCD_APP_NAMESPACE": s.namespace(), "ARGOCD_APP_PROJECT_NAME": document.String(s.object.Spec(), "project"),
			"ARGOCD_APP_SOURCE_PATH": document.String(s.node, "path"), "ARGOCD_APP_SOURCE_REPO_URL": helm.Redact(document.String(s.node, "repoURL")),
			"ARGOCD_APP_SOURCE_TARGET_REVISION": revision,
		}[name]
		if ok {
			return value
		}
		return s.standIn(place.GapAt(node, askTheServer, "$%s, which is known only when Argo CD syncs", name))
	})
}

var argoVariable = regexp.MustCompile(`\$(ARGOCD_\w+|KUBE_VERSION|\{(ARGOCD_\w+|KUBE_VERSION)\})`)

// argoImage is the argument of `kustomize edit set image`: [OLD=]NEW[:TAG][@DIGEST].
var argoImage = regexp.MustCompile(`^(?:([^=]*)=)?(.*?)(?::([^:/@]+))?(?:@(.+))?$`)

func (s *argoSource) kustomize(ctx context.Context) (err error) {
	settings := document.Get(s.node, "kustomize")
	if kustomize.FileIn(s.dir) == "" {
		return place.GapAt(at(s.node, "path"), mendIt, "its path has no kustomization.yaml")
	}
	edits := kustomize.Edits{
		Namespace: document.Get(settings, "namespace"), NamePrefix: document.Get(settings, "namePrefix"), NameSuffix: document.Get(settings, "nameSuffix"),
	}
	if edits.Patches, err = s.patches(s.tree, s.dir, settings); err != nil {
		return err
	}
	for _, node := range document.Items(settings, "images") {
		parts := argoImage.FindStringSubmatch(s.expand(node))
		if parts == nil {
			return place.GapAt(node, mendIt, "it is not of the form [OLD=]NEW[:TAG][@DIGEST]")
		}
		if parts[1] == "" {
			parts[1], parts[2] = parts[2], ""
		}
		var image *yaml.Node
		for i, key := range []string{"name", "newName", "newTag", "digest"} {
			if parts[i+1] != "" {
				image = place.With(image, key, place.String(node, parts[i+1]))
			}
		}
		if image != nil {
			edits.Images = append(edits.Images, image)
		}
	}
	if edits.Components, err = s.components(s.tree, s.dir, settings); err != nil {
		return err
	}
	k, err := s.loader().Edit(ctx, s.dir, edits)
	if err == nil {
		s.Deployments = append(s.Deployments, Deployment{Kustomization: k, Namespace: s.namespace()})
	}
	return err
}

func (s *argoSource) directory() error {
	settings := document.Get(s.node, "directory")
	include, err := glob.Compile(cmp.Or(document.String(settings, "include"), "*"))
	if err != nil {
		return place.GapAt(at(settings, "include"), mendIt, "include: %w", err)
	}
	exclude, err := glob.Compile(document.String(settings, "exclude"))
	if err != nil {
		return place.GapAt(at(settings, "exclude"), mendIt, "exclude: %w", err)
	}
	d := Deployment{Namespace: s.namespace()}
	err = filepath.WalkDir(s.dir, func(path string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(filepath.ToSlash(path[len(s.dir):]), "/")
		if err == nil && !entry.IsDir() && suggestsPlugin(entry.Name()) {
			// Argo CD picks a plugin by the files that it finds, even if the source names none.
			d.IfEmpty = place.GapAt(at(s.node, "path"), askTheServer, "its path has no manifests, but %s, which needs a plugin", name)
		}
		if err != nil {
			return err
		}
		isSubfolder := entry.IsDir() && name != ""
		switch {
		case isSubfolder && !isTrue(settings, "recurse"), isSubfolder && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir() && !exclude.Match(name+"/"):
			s.fail(pathGap(at(s.node, "path"), s.tree.CheckSubmodules(path)))
		case entry.IsDir(), !slices.Contains([]string{".yaml", ".yml", ".json", ".jsonnet"}, filepath.Ext(name)):
		case exclude.Match(name), !include.Match(name):
		case filepath.Ext(name) == ".jsonnet":
			s.fail(place.GapAt(at(s.node, "path"), askTheServer, "%s is Jsonnet, which is not evaluated", s.Sources.Name(path)))
		default:
			if path, err = s.path(s.tree, s.dir, place.String(at(s.node, "path"), name)); err != nil {
				return err
			}
			if text, _ := s.Sources.Disk.ReadFile(path); !bytes.Contains(text, []byte("+argocd:skip-file-rendering")) {
				d.Files = append(d.Files, path)
			}
		}
		return nil
	})
	if len(s.Errs) > 0 {
		d.IfEmpty = nil // the cause is known
	}
	s.Deployments = append(s.Deployments, d)
	return err
}

// suggestsPlugin reports whether a file belongs to a tool that Argo CD runs as a plugin.
var suggestsPlugin = regexp.MustCompile(`^(helmfile|cdk8s|helmwave)\.|\.(cue|k|nix|pkl|star|gotmpl|dhall|libsonnet)$`).MatchString
