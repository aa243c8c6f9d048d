package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"

	"github.com/archcheck/archcheck/discover/internal/helm/instrument"
	"github.com/archcheck/archcheck/internal/document"
)

// maxManifest is the size limit of one rendered document.
const maxManifest = 16 << 20

// Config says how to render. The zero value uses the chart's defaults.
type Config struct {
	Values      []Values
	KubeVersion string
	APIVersions []string
	Namespace   string
	ReleaseName string
	IsUpgrade   bool
	// SkipSchema leaves the values unchecked by the chart's schema.
	SkipSchema bool
	// Partial says that some values are not known, so that `required` passes too.
	Partial bool
	// Remote gets the dependencies that are not vendored.
	Remote *Remote
	// LimitMemory fails a render during which the heap of the whole process grows by too much.
	LimitMemory bool

	// trial skips the schema, which may ask for values that a switched-on
	// component needs only at run time. lenient also lets `required` pass.
	trial, lenient bool
	// revision is set for the trial of an upgrade.
	revision int
	// known holds the outputs of earlier renders, which a trial leaves out.
	known map[output]bool
}

// Release is a rendered chart.
type Release struct {
	Manifests []*Manifest
	// Unread lists the enabled dependencies that could not be fetched.
	Unread []Unread
	Notes  []string

	chart  *Chart
	config Config
	tree   *tree
	// assumedKube says that no version of Kubernetes was given.
	assumedKube bool
	// values are those that the templates started from.
	values  map[string]any
	outputs []output
	// incomplete is why there are no manifests, if that is for want of a dependency.
	incomplete error
}

// Manifest is one rendered document.
type Manifest struct {
	// File is the template that was rendered.
	File string
	// Root has lines that only [Release.Trace] can turn into lines of a file.
	Root *yaml.Node

	output *output
	offset int // how many lines of the output come before line 1
}

// output is what one template rendered.
type output struct {
	name    string // as Helm knows the template
	text    string
	literal bool // the text is the file's own
}

// tree is a copy of a chart with its enabled subcharts, ready to be rendered once.
type tree struct {
	root      *helm.Chart
	overrides map[string]any
	// sources finds a chart by its metadata file, which Helm's copies share.
	sources map[*common.File]*Chart
}

func (t *tree) source(c *helm.Chart) *Chart { return t.sources[c.Raw[0]] }

// charts lists the enabled charts, parents first.
func (t *tree) charts() []*helm.Chart {
	all := []*helm.Chart{t.root}
	for i := 0; i < len(all); i++ {
		all = append(all, all[i].Dependencies()...)
	}
	return all
}

// newTree applies conditions, tags, aliases and imports. It marks the values if tr is not nil.
func newTree(c *Chart, sources []Values, tr *instrument.Tracer) (*tree, error) {
	overrides, err := merge(sources, tr)
	if err != nil {
		return nil, err
	}
	t := &tree{overrides: overrides, sources: map[*common.File]*Chart{}}
	t.root = t.copyOf(c, tr)
	if err := chartutil.ProcessDependencies(t.root, overrides); err != nil {
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	return t, nil
}

func (t *tree) copyOf(c *Chart, tr *instrument.Tracer) *helm.Chart {
	copied, metadata := *c.own, *c.own.Metadata
	copied.Metadata, copied.Values = &metadata, c.values.values
	if tr != nil {
		copied.Values = markFile(tr, c.values)
	}
	metadata.Dependencies = slices.Clone(metadata.Dependencies)
	for i, dependency := range metadata.Dependencies {
		metadata.Dependencies[i] = new(*dependency)
	}
	for _, sub := range c.subs {
		copied.AddDependency(t.copyOf(sub, tr))
	}
	t.sources[copied.Raw[0]] = c
	return &copied
}

// Render renders the chart with its hooks, tests and crds/, fetching the enabled
// dependencies that it lacks. If it fails for want of one, the release has no
// manifests and the cause is in Unread.
func (c *Chart) Render(ctx context.Context, config Config) (*Release, error) {
	r := &Release{chart: c, config: config}
	if err := r.resolve(ctx); err != nil {
		return nil, err
	}
	r.chooseKubeVersion()
	err := r.render(ctx)
	if err == nil || len(r.Unread) == 0 {
		return r, err
	}
	r.Manifests, r.incomplete = nil, err
	if ctx.Err() == nil {
		r.Notes = append(r.Notes, fmt.Sprintf("%s does not render without its dependencies: %v", c.name, err))
	}
	return r, nil
}

func (r *Release) render(ctx context.Context) error {
	top, err := r.context(r.tree)
	if err != nil {
		return err
	}
	// Templates may change the values that they are given.
	given, _ := top["Values"].(common.Values)
	r.values = mapValues(given, keep)
	if !r.config.trial && !r.config.SkipSchema && !r.config.Partial {
		if err := r.validate(r.tree.root, r.values); err != nil {
			return err
		}
	}
	files := r.tree.templates()
	texts, err := r.execute(ctx, r.tree, top, instrument.NewGuard(nil))
	if err != nil && !wasStopped(err) && ctx.Err() == nil && !r.config.trial && !r.config.Partial {
		// The guard's additions would show in the message, so get it again without them.
		texts, err = r.executeBare(ctx)
	}
	if err != nil {
		return r.explain(err, files)
	}
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		if strings.HasSuffix(name, "NOTES.txt") {
			continue
		}
		if err := r.split(files[name].name, &output{name: name, text: texts[name], literal: texts[name] == string(files[name].data)}); err != nil {
			return err
		}
	}
	return r.addCRDs()
}

// addCRDs adds the files under crds/, which Helm installs as they are.
func (r *Release) addCRDs() error {
	for _, c := range r.tree.charts() {
		for _, file := range c.Files {
			if !strings.HasPrefix(file.Name, "crds/") || !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(file.Name))) {
				continue
			}
			if err := r.split(r.tree.source(c).file(file.Name), &output{name: path.Join(c.ChartFullPath(), file.Name), text: string(file.Data), literal: true}); err != nil {
				return err
			}
		}
	}
	return nil
}

type templateFile struct {
	name string
	data []byte
}

// templates returns the templates by the names that Helm gives them.
func (t *tree) templates() map[string]templateFile {
	files := map[string]templateFile{}
	for _, c := range t.charts() {
		for _, file := range c.Templates {
			files[path.Join(c.ChartFullPath(), file.Name)] = templateFile{t.source(c).file(file.Name), file.Data}
		}
	}
	return files
}

// context returns what templates see as the dot.
func (r *Release) context(t *tree) (common.Values, error) {
	version, err := common.ParseKubeVersion(r.config.KubeVersion)
	if err != nil {
		return nil, fmt.Errorf("--kube-version %q is not a version such as 1.33", r.config.KubeVersion)
	}
	want := t.root.Metadata.KubeVersion
	if want != "" && !chartutil.IsCompatibleRange(want, version.String()) {
		return nil, fmt.Errorf("%s: kubeVersion %s excludes Kubernetes %s; name a version that it allows with --kube-version",
			r.chart.file("Chart.yaml"), want, version.Version)
	}
	capabilities := common.DefaultCapabilities.Copy()
	capabilities.KubeVersion = *version
	capabilities.APIVersions = slices.Concat(capabilities.APIVersions, r.config.APIVersions)
	release := common.ReleaseOptions{
		Name: cmp.Or(r.config.ReleaseName, "release"), Namespace: cmp.Or(r.config.Namespace, "default"),
		Revision: max(r.config.revision, 1), IsInstall: !r.config.IsUpgrade, IsUpgrade: r.config.IsUpgrade,
	}
	top, err := util.ToRenderValuesWithSchemaValidation(t.root, t.overrides, release, capabilities, true)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", r.chart.name, err)
	}
	return top, nil
}

// execute runs Helm's engine on templates that g has instrumented.
func (r *Release) execute(ctx context.Context, t *tree, top common.Values, g *instrument.Guard) (map[string]string, error) {
	for _, c := range t.charts() {
		original := c.Templates
		c.Templates = make([]*common.File, len(original))
		defer func() { c.Templates = original }()
		for i, file := range original {
			text := g.Template(path.Join(c.ChartFullPath(), file.Name), t.source(c).file(file.Name), string(file.Data))
			c.Templates[i] = &common.File{Name: file.Name, Data: []byte(text)}
		}
	}
	funcs := g.Funcs()
	if r.config.lenient || r.config.Partial {
		funcs["required"] = func(_ string, value any) any { return cmp.Or(value, any("")) }
	}
	if r.config.lenient && r.config.revision > 0 {
		// Charts fail an upgrade when lookup does not find the first install's passwords.
		funcs["fail"] = func(string) string { return "" }
	}
	defer g.Watch(ctx, r.config.LimitMemory)()
	texts, err := engine.Engine{CustomTemplateFuncs: funcs}.RenderWithContext(ctx, t.root, top)
	return texts, cmp.Or(g.Stopped(), err)
}

func (r *Release) executeBare(ctx context.Context) (map[string]string, error) {
	t, err := newTree(r.chart, r.config.Values, nil)
	if err != nil {
		return nil, err
	}
	top, err := r.context(t)
	if err != nil {
		return nil, err
	}
	return engine.Engine{}.RenderWithContext(ctx, t.root, top)
}

// wasStopped reports whether a render met a limit or was cancelled, and so has no error of Helm's.
func wasStopped(err error) bool {
	_, runaway := errors.AsType[*instrument.LimitError](err)
	return runaway || errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

var templateName = regexp.MustCompile(`[^\s("]+/templates/[^\s:)"]+`)

// explain puts one of Helm's errors on one line, with the files' own names.
func (r *Release) explain(err error, files map[string]templateFile) error {
	if wasStopped(err) {
		return err
	}
	message := templateName.ReplaceAllStringFunc(err.Error(), func(name string) string { return cmp.Or(files[name].name, name) })
	if parts := helmError.FindStringSubmatch(message); parts != nil {
		message = parts[1] + ": " + parts[2]
	}
	message = strings.Join(strings.Fields(message), " ")
	if len(message) > 2000 {
		message = strings.ToValidUTF8(message[:1000]+" … "+message[len(message)-1000:], "")
	}
	if !strings.HasPrefix(message, r.chart.file("")) {
		message = r.chart.name + ": " + message
	}
	return errors.New(message)
}

var helmError = regexp.MustCompile(`(?s)^(?:execution|parse) error at \(([^\n]*?)\): (.*)$`)

// split parses an output's documents. Like Helm, and unlike YAML, it starts
// one at every line that begins with three dashes, and trims what follows.
func (r *Release) split(file string, out *output) error {
	if r.config.known[*out] {
		return nil
	}
	r.outputs = append(r.outputs, *out)
	text, err := document.Text([]byte(out.text))
	if err != nil {
		return &document.Error{File: file, Err: err}
	}
	out.text = string(text)
	line := -1
	for part := range strings.SplitSeq("\n"+out.text, "\n---") {
		body := strings.TrimLeftFunc(part, unicode.IsSpace)
		offset := line + strings.Count(part[:len(part)-len(body)], "\n")
		line += strings.Count(part, "\n") + 1
		if body == "" {
			continue
		}
		if len(body) > maxManifest {
			return fmt.Errorf("%s: it renders a document larger than the limit of %d MiB", file, maxManifest>>20)
		}
		docs, err := document.Parse(file, []byte(body+"\n"))
		if fault, ok := errors.AsType[*document.Error](err); ok {
			return out.locate(fault, offset)
		}
		for _, doc := range docs {
			if !document.IsMap(doc) {
				return out.locate(&document.Error{File: file, Line: doc.Line, Err: errors.New("not a Kubernetes object")}, offset)
			}
			r.Manifests = append(r.Manifests, &Manifest{File: file, Root: doc, output: out, offset: offset})
		}
	}
	return nil
}

// locate keeps a line of rendered output from being taken for one of the file.
func (o *output) locate(fault *document.Error, offset int) error {
	if fault.Line == 0 {
		return fault
	}
	fault.Line += offset
	if o.literal {
		return fault
	}
	return fmt.Errorf("%s: line %d of what it renders: %w", fault.File, fault.Line, fault.Err)
}
