// Package helm renders Helm charts in process, as `helm template` does, and
// traces rendered text back to the template lines and values that made it.
//
// [Load] or [Archive.Unpack] reads a chart, [Chart.Render] makes a [Release] of it, and
// [Release.Trace] says where pieces of that release came from.
package helm

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"helm.sh/helm/v4/pkg/chart/loader/archive"
	helm "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/ignore"

	"github.com/archcheck/archcheck/internal/document"
)

// Limits on one chart with the subcharts that it holds, unpacked. The size is Helm's own.
const (
	maxSize    = 100 << 20
	maxFiles   = 50_000
	maxNesting = 20
)

var (
	errTooLarge = fmt.Errorf("the chart is larger than the limit of %d MiB, unpacked", maxSize>>20)
	errTooMany  = fmt.Errorf("the chart has more than the limit of %d files", maxFiles)
	errTooDeep  = fmt.Errorf("subcharts nest deeper than the limit of %d levels", maxNesting)
)

// Chart is a chart as it was read. Rendering adds the dependencies that it had
// to fetch, and so is not safe for concurrent use.
type Chart struct {
	name   string      // what the names of its files start with in reports
	folder string      // where it is on disk; empty for an archive
	own    *helm.Chart // without subcharts, and never changed
	values *valuesFile
	subs   []*Chart // the vendored subcharts, then the fetched ones
	// vendored is how many of subs came with the chart.
	vendored int
	// fetched has each dependency that was looked for, with nil if it was found.
	fetched map[*helm.Dependency]*Unread
	parent  *Chart
	// disk is what it was read through, as its file:// dependencies are.
	disk document.Overlay
	// limit is the folder that a fetched chart's dependencies may not leave.
	limit string
}

// Load reads the chart in a folder or an archive. Reports call it name.
func Load(disk document.Overlay, target, name string) (*Chart, error) {
	return load(disk, target, name, nil)
}

func load(disk document.Overlay, target, name string, parent *Chart) (*Chart, error) {
	info, err := os.Stat(target)
	if err != nil {
		return nil, err
	}
	b := &budget{disk: disk}
	if !info.IsDir() {
		data, err := b.read(target, info)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		return unpack(name, data, parent, &budget{})
	}
	w := folderReader{budget: b}
	if w.rules, err = ignoreRules(target); err != nil {
		return nil, fmt.Errorf("%s: %w", inside(name, ignore.HelmIgnore), err)
	}
	if err := w.walk(target, "", []fs.FileInfo{info}); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return assemble(&Chart{name: name, folder: target, parent: parent}, w.files, b)
}

func unpack(name string, data []byte, parent *Chart, b *budget) (*Chart, error) {
	files, err := readArchive(data, b)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return assemble(&Chart{name: name, parent: parent}, files, b)
}

// Name is what reports call the chart.
func (c *Chart) Name() string { return c.name }

// Version is the chart's own version.
func (c *Chart) Version() string { return c.own.Metadata.Version }

// IsLibrary reports whether the chart only defines helpers for others.
func (c *Chart) IsLibrary() bool { return c.own.Metadata.Type == "library" }

func (c *Chart) depth() int {
	if c.parent == nil {
		return 0
	}
	return 1 + c.parent.depth()
}

// file returns the name in reports of one of the chart's files.
func (c *Chart) file(name string) string { return inside(c.name, name) }

// inside joins names without cleaning them, which would spoil a URL.
func inside(folder, name string) string {
	if folder == "." {
		return name
	}
	return strings.TrimSuffix(folder, "/") + "/" + name
}

// node parses one of the chart's own YAML files. It returns nil if it cannot.
func (c *Chart) node(name string) *yaml.Node {
	for _, file := range c.own.Raw {
		if file.Name == name {
			if docs, _ := document.Parse(name, file.Data); len(docs) > 0 {
				return docs[0]
			}
		}
	}
	return nil
}

// assemble fills c from its files. Subcharts are split off here, not by Helm's
// loader, so that each keeps its place and all draw on one budget.
func assemble(c *Chart, files []*archive.BufferedFile, b *budget) (*Chart, error) {
	c.disk = b.disk
	if c.depth() > maxNesting {
		return nil, fmt.Errorf("%s: %w", c.name, errTooDeep)
	}
	c.values, c.fetched = &valuesFile{}, map[*helm.Dependency]*Unread{}
	var own []*archive.BufferedFile
	nested := map[string][]*archive.BufferedFile{}
	for _, file := range files {
		rest, isNested := strings.CutPrefix(file.Name, "charts/")
		var err error
		switch {
		case isNested && path.Ext(rest) != ".prov":
			sub, name, _ := strings.Cut(rest, "/")
			nested[sub] = append(nested[sub], &archive.BufferedFile{Name: name, Data: file.Data})
		case file.Name == "values.yaml":
			c.values, err = parseValues(c.file(file.Name), file.Data)
		default:
			own, err = append(own, file), c.normalise(file)
		}
		if err != nil {
			return nil, err
		}
	}
	var err error
	if c.own, err = loader.LoadFiles(own); err != nil {
		if _, invalid := errors.AsType[helm.ValidationError](err); invalid {
			return nil, fmt.Errorf("%s: %w", c.file("Chart.yaml"), err)
		}
		return nil, fmt.Errorf("%s: %w", c.name, err)
	}
	for _, name := range slices.Sorted(maps.Keys(nested)) {
		sub, err := c.assembleSub(name, nested[name], b)
		if err != nil {
			return nil, err
		}
		if sub != nil {
			c.subs = append(c.subs, sub)
		}
	}
	c.vendored = len(c.subs)
	return c, nil
}

// assembleSub returns nil for an entry of charts/ that is no subchart.
func (c *Chart) assembleSub(name string, files []*archive.BufferedFile, b *budget) (*Chart, error) {
	sub := &Chart{name: c.file("charts/" + name), parent: c}
	isFile := files[0].Name == ""
	switch {
	case name[0] == '_', name[0] == '.', isFile && path.Ext(name) != ".tgz":
		return nil, nil
	case isFile:
		return unpack(sub.name, files[0].Data, c, b)
	case c.folder != "":
		sub.folder = filepath.Join(c.folder, "charts", name)
	}
	return assemble(sub, files, b)
}

// normalise converts the files that Helm parses to plain UTF-8, and holds the
// YAML among them to the limits. Other files reach templates byte for byte.
func (c *Chart) normalise(file *archive.BufferedFile) error {
	file.Data = bytes.TrimPrefix(file.Data, []byte("\uFEFF"))
	metadata := slices.Contains([]string{"Chart.yaml", "Chart.lock", "requirements.yaml", "requirements.lock"}, file.Name)
	if !metadata && file.Name != "values.schema.json" && !strings.HasPrefix(file.Name, "templates/") {
		return nil
	}
	if text, err := document.Text(file.Data); err == nil {
		file.Data = text
	}
	if !metadata {
		return nil
	}
	_, err := document.Parse(c.file(file.Name), file.Data)
	return err
}

func ignoreRules(folder string) (*ignore.Rules, error) {
	text, err := document.ReadFile(filepath.Join(folder, ignore.HelmIgnore))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	rules, err := ignore.Parse(bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	rules.AddDefaults()
	return rules, nil
}
