package gitops

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/gobwas/glob"
	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/archcheck/archcheck/discover/internal/place"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
)

// maxApplications is how many one generator may give.
const maxApplications = 10_000

var generateThem = remedy.Say("Check the Applications that Argo CD generates from it:").Show("argocd appset generate FILE -o yaml | archcheck verify -")

// generator makes the parameters of an ApplicationSet. Each set of them is a placed map.
type generator struct {
	*planner
	templates
}

// applicationSet follows https://argo-cd.readthedocs.io/en/stable/operator-manual/applicationset/.
func (p *planner) applicationSet(ctx context.Context) {
	spec := p.object.Spec()
	g := generator{p, templates{isGo: isTrue(spec, "goTemplate"), options: document.Items(spec, "goTemplateOptions")}}
	for _, node := range document.Items(spec, "generators") {
		p.fail(g.applications(ctx, node))
	}
}

func (g generator) applications(ctx context.Context, node *yaml.Node) error {
	sets, err := g.generate(ctx, node, nil)
	if err != nil {
		return err
	}
	spec := g.object.Spec()
	template := document.Get(spec, "template")
	if !document.IsMap(template) {
		return place.GapAt(spec, mendIt, "it has no template")
	}
	for _, settings := range document.Pairs(node) {
		template = place.Merge(template, withoutEmpty(document.Get(settings, "template")))
	}
	for _, parameters := range sets {
		app, err := g.render(ctx, template, parameters)
		if err != nil {
			return err
		}
		patch, err := g.render(ctx, document.Get(spec, "templatePatch"), parameters)
		if err != nil {
			return err
		}
		if patch != nil {
			patch.Style = 0 // its lines are no longer the file's
			docs, err := place.Parse(patch)
			if err != nil {
				return place.GapAt(patch, mendIt, "templatePatch does not render to YAML")
			}
			for _, doc := range docs {
				app = place.Merge(app, doc)
			}
		}
		app = place.With(place.With(app, "kind", place.String(spec, application.name)), "apiVersion", document.Get(g.object.Doc(), "apiVersion"))
		g.Deployments = append(g.Deployments, Deployment{Objects: []*yaml.Node{app}, Namespace: g.object.Namespace})
	}
	return nil
}

// withoutEmpty leaves out what a generator's template has only because the schema asks for it.
func withoutEmpty(template *yaml.Node) *yaml.Node {
	if document.IsNull(template) || (template.Kind == yaml.ScalarNode && template.Value == "") {
		return nil
	}
	for key, value := range document.Pairs(template) {
		template = place.With(template, key.Value, withoutEmpty(value))
	}
	return template
}

// generate runs one generator. In a matrix, outer holds the parameters of the one before it.
func (g generator) generate(ctx context.Context, node, outer *yaml.Node) (sets []*yaml.Node, err error) {
	for key, settings := range document.Pairs(node) {
		if outer != nil && key.Value != "matrix" && key.Value != "merge" {
			values := document.Get(settings, "values")
			if settings, err = g.render(ctx, place.With(settings, "values", nil), outer); err != nil {
				return nil, err
			}
			settings = place.With(settings, "values", values)
		}
		switch key.Value {
		case "selector":
		case "list":
			sets, err = g.list(settings)
		case "git":
			sets, err = g.git(ctx, settings, outer)
		case "matrix":
			sets, err = g.matrix(ctx, settings, outer)
		case "merge":
			sets, err = g.merge(ctx, settings, outer)
		default:
			err = place.GapAt(key, generateThem, "its %s generator needs a server", key.Value)
		}
		if err != nil {
			return nil, err
		}
	}
	if len(sets) > maxApplications {
		return nil, tooMany(node)
	}
	return selected(sets, document.Get(node, "selector"))
}

func tooMany(node *yaml.Node) error {
	return place.GapAt(node, generateThem, "it generates more than the limit of %d Applications", maxApplications)
}

func selected(sets []*yaml.Node, node *yaml.Node) ([]*yaml.Node, error) {
	if node == nil {
		return sets, nil
	}
	var written metav1.LabelSelector
	err := document.Decode(node, &written)
	var selector labels.Selector
	if err == nil {
		selector, err = metav1.LabelSelectorAsSelector(&written)
	}
	if err != nil {
		return nil, place.GapAt(node, generateThem, "selector: %w", err)
	}
	return slices.DeleteFunc(sets, func(parameters *yaml.Node) bool {
		set := labels.Set{}
		for key, value := range flatten(parameters) {
			set[key] = value.Value
		}
		return !selector.Matches(set)
	}), nil
}

func (generator) list(settings *yaml.Node) ([]*yaml.Node, error) {
	sets := slices.Clone(document.Items(settings, "elements"))
	if text := document.Get(settings, "elementsYaml"); text != nil {
		docs, err := place.Parse(text)
		if err != nil {
			return nil, place.GapAt(text, mendIt, "elementsYaml is not YAML")
		}
		for _, doc := range docs {
			sets = append(sets, document.Items(doc)...)
		}
	}
	return sets, nil
}

func (g generator) matrix(ctx context.Context, settings, outer *yaml.Node) ([]*yaml.Node, error) {
	pair := document.Items(settings, "generators")
	if len(pair) != 2 {
		return nil, place.GapAt(settings, mendIt, "a matrix needs exactly two generators")
	}
	firsts, err := g.generate(ctx, pair[0], outer)
	if err != nil {
		return nil, err
	}
	var sets []*yaml.Node
	for _, first := range firsts {
		seconds, err := g.generate(ctx, pair[1], place.Merge(outer, first))
		if err != nil {
			return nil, err
		}
		for _, second := range seconds {
			sets = append(sets, place.Merge(second, first))
		}
		if len(sets) > maxApplications {
			return nil, tooMany(settings)
		}
	}
	return sets, nil
}

// merge lays over each set of the first generator those of the others that agree with it in the merge keys.
func (g generator) merge(ctx context.Context, settings, outer *yaml.Node) ([]*yaml.Node, error) {
	key := func(parameters *yaml.Node) string {
		flat, text := flatten(parameters), ""
		for _, name := range document.Items(settings, "mergeKeys") {
			text += strconv.Quote(document.String(flat[name.Value]))
		}
		return text
	}
	var sets []*yaml.Node
	for i, node := range document.Items(settings, "generators") {
		more, err := g.generate(ctx, node, outer)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			sets = more
			continue
		}
		byKey := map[string]*yaml.Node{}
		for _, parameters := range more {
			byKey[key(parameters)] = parameters
		}
		for j, parameters := range sets {
			sets[j] = place.Merge(parameters, byKey[key(parameters)])
		}
	}
	return sets, nil
}

func (g generator) git(ctx context.Context, settings, outer *yaml.Node) ([]*yaml.Node, error) {
	t, err := g.argoTree(ctx, settings, document.String(settings, "revision"))
	if err != nil {
		return nil, err
	}
	var sets []*yaml.Node
	directories, files := document.Items(settings, "directories"), document.Items(settings, "files")
	isDirectory := chooser(directories, func(pattern string) func(string) bool {
		return func(name string) bool { ok, _ := path.Match(pattern, name); return ok }
	})
	// As in Git's pathspecs, a * crosses folders.
	isFile := chooser(files, func(pattern string) func(string) bool {
		compiled, err := glob.Compile(pattern)
		return func(name string) bool { return err == nil && compiled.Match(name) }
	})
	err = filepath.WalkDir(t.Dir, func(file string, entry fs.DirEntry, err error) error {
		name := strings.TrimPrefix(filepath.ToSlash(file[len(t.Dir):]), "/")
		switch {
		case err != nil, name == "":
		case entry.IsDir() && entry.Name() == ".git", entry.IsDir() && len(directories) > 0 && entry.Name()[0] == '.':
			return fs.SkipDir
		case entry.IsDir() && isDirectory(name):
			sets = append(sets, g.pathParameters(settings, name, ""))
		case !entry.IsDir() && len(directories) == 0 && isFile(name):
			var more []*yaml.Node
			more, err = g.fileParameters(t, settings, name)
			sets = append(sets, more...)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	if len(sets) == 0 && outer == nil {
		return nil, place.GapAt(settings, remedy.Say("Correct the pattern, or say which folder the repository is with --source URL=DIR."), "its git generator matches nothing")
	}
	for i, parameters := range sets {
		values, err := g.render(ctx, document.Get(settings, "values"), place.Merge(outer, parameters))
		if err != nil {
			return nil, err
		}
		if values != nil {
			sets[i] = place.With(parameters, "values", values)
		}
	}
	return sets, nil
}

// chooser returns the test for a name that one of the entries matches, and none that excludes.
func chooser(entries []*yaml.Node, compile func(pattern string) func(string) bool) func(string) bool {
	matchers := map[bool][]func(string) bool{}
	for _, entry := range entries {
		excludes := isTrue(entry, "exclude")
		matchers[excludes] = append(matchers[excludes], compile(path.Clean(document.String(entry, "path"))))
	}
	return func(name string) bool {
		matches := func(match func(string) bool) bool { return match(name) }
		return slices.ContainsFunc(matchers[false], matches) && !slices.ContainsFunc(matchers[true], matches)
	}
}

func (g generator) fileParameters(t *tree.Tree, settings *yaml.Node, name string) ([]*yaml.Node, error) {
	file, err := g.path(t, t.Dir, place.String(settings, name))
	if err != nil {
		return nil, err
	}
	text, err := g.Sources.Disk.ReadFile(file)
	if err != nil {
		return nil, err
	}
	docs, err := place.Parse(place.Text(g.Sources.Name(file), text))
	if err != nil {
		return nil, err
	}
	g.Files = append(g.Files, file)
	own := g.pathParameters(settings, path.Dir(name), path.Base(name))
	if len(docs) == 0 {
		return []*yaml.Node{own}, nil
	}
	sets := docs[:1]
	if document.IsList(docs[0]) {
		sets = docs[0].Content
	}
	for i := range sets {
		sets[i] = place.Merge(sets[i], own)
	}
	return sets, nil
}

func (g generator) pathParameters(settings *yaml.Node, dir, file string) *yaml.Node {
	var fields, parameters *yaml.Node
	text := func(value string) *yaml.Node { return place.String(settings, value) }
	for key, value := range map[string]string{"basename": path.Base(dir), "filename": file} {
		if value != "" {
			fields = place.With(place.With(fields, key, text(value)), key+"Normalized", text(normalize(value)))
		}
	}
	for i, segment := range strings.Split(dir, "/") {
		fields = place.Append(fields, "segments", text(segment))
		parameters = place.With(parameters, fmt.Sprintf("path[%d]", i), text(segment))
	}
	if g.isGo {
		parameters = place.With(nil, "path", place.With(fields, "path", text(dir)))
	} else {
		parameters = place.With(parameters, "path", text(dir))
		for key, value := range document.Pairs(fields) {
			parameters = place.With(parameters, "path."+key.Value, value)
		}
	}
	if prefix := document.String(settings, "pathParamPrefix"); prefix != "" {
		return place.With(nil, prefix, parameters)
	}
	return parameters
}
