package gitops

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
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

var renderIt = remedy.Say("Render this release yourself and check the output. To accept the gap, set `checks: {unresolved: warning}` in the policy.")

// fluxTree returns the files of the source that from names, and its spec, which may be nil.
func (p *planner) fluxTree(ctx context.Context, from *Object, ref reference) (t *tree.Tree, spec *yaml.Node, err error) {
	source, err := p.need(from, ref)
	if ref.isHome() && source == nil {
		t, err = p.repository(ctx, ref.node, tree.Git{IsHome: true})
		return t, nil, err
	}
	if err != nil {
		return nil, nil, err
	}
	spec = source.Spec()
	switch {
	case source.kind == artifactGenerator && from.kind != artifactGenerator:
		t, err = p.generatedArtifact(ctx, source, ref.name)
	case source.Kind() == "GitRepository" && len(document.Items(spec, "include")) > 0:
		err = place.GapAt(at(spec, "include"), renderIt, "%s includes other repositories, which is not followed", source)
	case source.Kind() == "GitRepository":
		t, err = p.repository(ctx, ref.node, gitSource(spec, ref.isHome()))
	case source.Kind() == "OCIRepository":
		var image string
		if image, err = p.ociReference(ctx, ref.node, spec); err == nil {
			t, err = p.artifact(ctx, ref.node, image)
		}
	default:
		err = place.GapAt(ref.node, renderIt, "the content of %s is known only to the cluster", ref)
	}
	return t, spec, err
}

func (p *planner) artifact(ctx context.Context, node *yaml.Node, image string) (*tree.Tree, error) {
	t, err := p.Sources.Artifact(ctx, image)
	if err != nil {
		return nil, fetchGap(node, fmt.Errorf("%s: %w", image, err))
	}
	return t, nil
}

func gitSource(spec *yaml.Node, isHome bool) tree.Git {
	get := func(key string) string { return document.String(spec, "ref", key) }
	g := tree.Git{URL: document.String(spec, "url"), IsHome: isHome}
	switch {
	case get("commit")+get("name") != "":
		g.Revision = cmp.Or(get("commit"), get("name"))
	case get("semver") != "":
		g.Range = get("semver")
	case get("tag") != "":
		g.Revision = "refs/tags/" + get("tag")
	default:
		g.Revision = "refs/heads/" + cmp.Or(get("branch"), "master")
	}
	return g
}

// ociReference returns the full name of an OCIRepository's artifact. Node names that object.
func (p *planner) ociReference(ctx context.Context, node, spec *yaml.Node) (string, error) {
	get := func(key string) string { return document.String(spec, "ref", key) }
	address := strings.TrimRight(document.String(spec, "url"), "/")
	switch {
	case get("digest") != "":
		address += "@" + get("digest")
	case get("semver") == "":
		address += ":" + cmp.Or(get("tag"), "latest")
	}
	if err := p.known(address, get("semver")); err != nil {
		return "", err
	}
	filter, err := regexp.Compile(get("semverFilter"))
	if err != nil {
		return "", place.GapAt(at(spec, "ref", "semverFilter"), mendIt, "semverFilter: %w", err)
	}
	image, err := p.Sources.Charts.Reference(ctx, address, get("semver"), filter.MatchString)
	if err != nil {
		return "", fetchGap(node, fmt.Errorf("%s: %w", helm.Redact(address), err))
	}
	return image, nil
}

// generatedArtifact makes the copies that an ArtifactGenerator would for one of its artifacts.
func (p *planner) generatedArtifact(ctx context.Context, generator *Object, name string) (*tree.Tree, error) {
	named := func(list, key, name string) *yaml.Node {
		items := document.Items(generator.Spec(), list)
		i := slices.IndexFunc(items, func(item *yaml.Node) bool { return document.String(item, key) == name })
		if i < 0 {
			return nil
		}
		return items[i]
	}
	originals := map[string]string{}
	for _, operation := range document.Items(named("artifacts", "name", name), "copy") {
		if strategy := document.String(operation, "strategy"); strategy != "" && strategy != "Overwrite" {
			return nil, place.GapAt(operation, renderIt, "%s copies with the strategy %s, which is not followed", generator, strategy)
		}
		alias, pattern, _ := strings.Cut(strings.TrimPrefix(document.String(operation, "from"), "@"), "/")
		from, _, err := p.fluxTree(ctx, generator, referenceIn(generator, named("sources", "alias", alias)))
		if err != nil {
			return nil, err
		}
		if copyFiles(from, pattern, operation, originals) == 0 {
			return nil, place.GapAt(operation, mendIt, "%s matches no file", document.String(operation, "from"))
		}
	}
	return p.Sources.Assemble("artifact://"+name, originals)
}

// copyFiles adds to originals what one copy operation takes, as cp would place it, and returns how many.
func copyFiles(from *tree.Tree, pattern string, operation *yaml.Node, originals map[string]string) (count int) {
	to := strings.TrimPrefix(document.String(operation, "to"), "@artifact")
	base, rest := doublestar.SplitPattern(path.Clean(pattern))
	info, err := fs.Stat(os.DirFS(from.Dir), path.Clean(pattern))
	isFile := err == nil && !info.IsDir()
	if err == nil && info.IsDir() {
		rest += "/**"
	}
	names, _ := doublestar.Glob(os.DirFS(from.Dir), path.Join(base, rest), doublestar.WithFilesOnly(), doublestar.WithNoFollow())
	for _, name := range names {
		below := strings.TrimPrefix(name, base+"/")
		excluded := slices.ContainsFunc(document.Items(operation, "exclude"), func(e *yaml.Node) bool {
			return doublestar.MatchUnvalidated(e.Value, name) || doublestar.MatchUnvalidated(e.Value, below) || doublestar.MatchUnvalidated(e.Value, path.Base(name))
		})
		original, err := from.Path(from.Dir, name)
		if excluded || err != nil || strings.HasPrefix(name, ".git/") {
			continue
		}
		if isFile && to != "" && !strings.HasSuffix(to, "/") {
			below = ""
		}
		originals[filepath.FromSlash(path.Join("/", to, below)[1:])] = original
		count++
	}
	return count
}
