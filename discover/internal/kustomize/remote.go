package kustomize

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"golang.org/x/sync/errgroup"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/paths"
	"github.com/archcheck/archcheck/internal/remedy"
)

// The library has no switch for fetching, and would run git. So every place that
// it loads from is looked at first, and it is only ever given local paths.
var (
	// What kustomize would download, or hand to git.
	remote = regexp.MustCompile(`(?i)^([^=\s]+=)??((?:git::|[a-z][a-z0-9+]*://|https?:|github\.com[:/]|[a-z][a-z0-9-]*@.*[:/])\S*)$`)
	// The keys, of a kustomization or of a built-in plugin, whose values are loaded.
	loadedKeys = strings.Fields(`resources bases components generators transformers validators crds configurations
		patchesstrategicmerge patches path paths files envs env targetfilepath`)
	textKeys = strings.Fields("metadata commonannotations annotations commonlabels labels literals helmcharts")

	buildFirst = remedy.Say("Build it yourself, and pipe the result to the target -.")
)

// eachScalar visits the scalars of a kustomization or a plugin's settings that are not mere text, with their keys in lower case.
func eachScalar(node *yaml.Node, key string, visit func(key string, scalar *yaml.Node) error) error {
	for _, item := range document.Items(node) {
		if err := eachScalar(item, key, visit); err != nil {
			return err
		}
	}
	for k, value := range document.Pairs(node) {
		if name := strings.ToLower(k.Value); !slices.Contains(textKeys, name) {
			if err := eachScalar(value, name, visit); err != nil {
				return err
			}
		}
	}
	if document.String(node) == "" {
		return nil
	}
	return visit(key, node)
}

// Repository is a folder or a file in a Git repository.
type Repository struct {
	URL, Path, Ref string
	// Certain says that the address cannot be that of a plain download.
	Certain bool
}

var (
	repositoryHost = regexp.MustCompile(`(?i)^(?:git::)?((?:https?|ssh)://[^/]+/|[a-z][a-z0-9-]*@[^:/]+[:/]|github\.com[:/])(.+)$`)
	// In kustomize's order of preference: see RepoSpec in its api/internal/git.
	repositoryPaths = []*regexp.Regexp{
		regexp.MustCompile(`^(.*?_git/[^/]+)(?:/+(.*))?$`),
		regexp.MustCompile(`^(.+?)//(.*)$`),
		regexp.MustCompile(`^(.+?\.git)(?:/(.*))?$`),
		regexp.MustCompile(`^([^/]+/[^/]+)(?:/(.*))?$`),
	}
)

// ParseRepository reads kustomize's spelling of a place in a Git repository, such as https://host/org/repo//config?ref=v1.
func ParseRepository(address string) (Repository, bool) {
	address, query, _ := strings.Cut(address, "?")
	host := repositoryHost.FindStringSubmatch(address)
	if host == nil {
		return Repository{}, false
	}
	values, _ := url.ParseQuery(query)
	r := Repository{Ref: cmp.Or(values.Get("ref"), values.Get("version"))}
	for i, pattern := range repositoryPaths {
		parts := pattern.FindStringSubmatch(host[2])
		if parts == nil {
			continue
		}
		r.URL, r.Path = host[1]+parts[1], parts[2]
		isFile := slices.Contains([]string{".yaml", ".yml", ".json", ".tgz", ".gz"}, path.Ext(address))
		marksRepository := r.Ref != "" || i < len(repositoryPaths)-1
		r.Certain = !isWeb(address) || (marksRepository && !isFile)
		return r, r.Certain || !isFile
	}
	return r, false
}

func isWeb(address string) bool {
	return strings.HasPrefix(address, "https://") || strings.HasPrefix(address, "http://")
}

// Fetch returns the real path of a copy of r.
func (l *Loader) Fetch(ctx context.Context, r Repository) (string, error) {
	t, err := l.Sources.Repository(ctx, tree.Git{URL: r.URL, Revision: r.Ref, Home: l.Home})
	if err != nil {
		return "", err
	}
	return t.Path(t.Dir, r.Path)
}

// fetch gets an entry of key. Like kustomize, it takes a URL for a file before it takes it for a repository.
func (l *Loader) fetch(ctx context.Context, key, address string) (string, error) {
	r, isRepository := ParseRepository(address)
	isRepository = isRepository && slices.Contains(folderKeys, key)
	switch {
	case isRepository && (r.Certain || key == "components"):
		return l.Fetch(ctx, r)
	case !isWeb(address):
		return "", fmt.Errorf("%s: only files on HTTP(S) servers and Git repositories are fetched%.0w", helm.Redact(address), errors.ErrUnsupported)
	}
	file, err := l.Sources.Download(ctx, address)
	if isRepository && (err != nil || !l.holdsObjects(file)) {
		return l.Fetch(ctx, r)
	}
	if err != nil {
		return "", fmt.Errorf("%s: %w", helm.Redact(address), err)
	}
	return file, nil
}

func (l *Loader) holdsObjects(file string) bool {
	text, _ := l.Sources.Disk.ReadFile(file)
	docs, _ := document.Parse(file, text)
	return slices.ContainsFunc(docs, func(doc *yaml.Node) bool { return document.String(doc, "kind") != "" })
}

// maxFetches is how many fetches one call starts at once. The transport limits each host.
const maxFetches = 64

// Prefetch gets, all at once, what the kustomizations in dirs themselves name. [Loader.Load] reports what fails.
func (l *Loader) Prefetch(ctx context.Context, dirs []string) {
	var all []*Kustomization
	for _, dir := range dirs {
		if k, err := l.parse(FileIn(paths.Real(dir))); err == nil {
			all = append(all, k)
		}
	}
	l.fetchAll(ctx, all...)
}

func (l *Loader) fetchAll(ctx context.Context, all ...*Kustomization) {
	var group errgroup.Group
	group.SetLimit(maxFetches)
	for _, k := range all {
		_ = eachScalar(k.doc, "", func(key string, scalar *yaml.Node) error {
			if parts := remote.FindStringSubmatch(scalar.Value); parts != nil && slices.Contains(loadedKeys, key) {
				group.Go(func() error { _, err := l.fetch(ctx, key, parts[2]); return err })
			}
			return nil
		})
		for _, entry := range document.Items(k.doc, "helmCharts") {
			if _, at, isRemote := k.chartSource(entry); isRemote {
				group.Go(func() error { _, err := l.Sources.Charts.Get(ctx, at); return err })
			}
		}
	}
	_ = group.Wait() // the sources keep each error for whoever asks again
}

// localize makes k name local copies of what is remote, and keeps a fetched k inside its source.
func (l *Loader) localize(ctx context.Context, k *Kustomization) error {
	if key, value := document.Entry(k.doc, "helmChartInflationGenerator"); len(document.Items(value)) > 0 {
		return place.GapAt(key, remedy.Say("Write it as helmCharts."), "helmChartInflationGenerator is deprecated, and is not followed")
	}
	lost := map[*yaml.Node]bool{}
	err := eachScalar(k.doc, "", func(key string, scalar *yaml.Node) error {
		if !slices.Contains(loadedKeys, key) {
			return checkInline(k, scalar)
		}
		parts := remote.FindStringSubmatch(scalar.Value)
		if parts == nil {
			return cmp.Or(k.confine(scalar), checkInline(k, scalar))
		}
		local, err := l.fetch(ctx, key, parts[2])
		if err == nil {
			local, err = filepath.Rel(filepath.Dir(k.File), local)
		}
		if err == nil {
			if key == "files" && parts[1] == "" {
				parts[1] = path.Base(parts[2]) + "="
			}
			scalar.Value = parts[1] + local
			return nil
		}
		gap := place.GapAt(scalar, tree.Remedy(err), "%w", err)
		if key != "resources" && key != "bases" {
			return gap // without it, the other resources could come out wrong
		}
		k.gaps, k.trimmed, lost[scalar] = append(k.gaps, gap), true, true
		return nil
	})
	for _, list := range document.Pairs(k.doc) {
		list.Content = slices.DeleteFunc(list.Content, func(item *yaml.Node) bool { return lost[item] })
	}
	return err
}

// confine refuses a path that leads out of the source that k was fetched in.
func (k *Kustomization) confine(scalar *yaml.Node) error {
	limit := k.sources.Limit(k.File)
	_, named, _ := strings.Cut(scalar.Value, "=") // a generator's KEY=FILE
	for _, name := range []string{scalar.Value, named} {
		if limit == "" || paths.Within(limit, k.path(name)) {
			continue
		}
		// A field's path, such as /spec/image, is under the same key as a file's.
		if _, err := os.Stat(k.path(name)); err == nil || strings.Contains(name, "..") {
			return faultAt(scalar, "%s leads out of its source", name)
		}
	}
	return nil
}

// checkInline checks the settings of plugins that are written in a string.
func checkInline(k *Kustomization, scalar *yaml.Node) error {
	if !strings.ContainsAny(scalar.Value, "\n{[") {
		return nil
	}
	docs, err := place.Parse(scalar)
	if errors.Is(err, document.ErrLimit) {
		return faultAt(scalar, "%w", errors.Unwrap(err))
	}
	return checkPlugins(k.sources, k.File, docs)
}

// checkPlugins refuses the settings of built-in plugins that would fetch, run Helm or leave a fetched source.
func checkPlugins(sources *tree.Set, file string, docs []*yaml.Node) error {
	for _, doc := range docs {
		if err := checkPlugins(sources, file, document.Items(doc, "items")); err != nil {
			return err
		}
		if document.String(doc, "apiVersion") != "builtin" {
			continue
		}
		if err := checkLocal(sources, file, doc); err != nil {
			return err
		}
	}
	return nil
}

func checkLocal(sources *tree.Set, file string, doc *yaml.Node) error {
	doc = place.In(sources.Name(file), doc)
	if document.String(doc, "kind") == "HelmChartInflationGenerator" {
		return place.GapAt(doc, remedy.Say("Write it as helmCharts."), "a HelmChartInflationGenerator is not followed")
	}
	// A plugin's paths start from whichever kustomization uses it, so in a fetched source none may lead up.
	top := &Kustomization{File: filepath.Join(cmp.Or(sources.Limit(file), filepath.Dir(file)), filepath.Base(file)), sources: sources}
	return eachScalar(doc, "", func(key string, scalar *yaml.Node) error {
		switch {
		case !slices.Contains(loadedKeys, key):
			return nil
		case remote.MatchString(scalar.Value):
			return place.GapAt(scalar, buildFirst, "%s is remote, and is not fetched where it is named here", helm.Redact(scalar.Value))
		}
		return cmp.Or(top.confine(scalar), checkInline(top, scalar))
	})
}
