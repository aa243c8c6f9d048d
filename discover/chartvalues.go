package discover

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/glob"
	"github.com/archcheck/archcheck/policy"
)

// helmSetup holds the values for the charts among the targets. They are read once,
// since a values file may be a pipe.
type helmSetup struct {
	files, flags []helm.Values
	profiles     []chartProfile
}

// chartProfile is a further set of values to render a chart with.
type chartProfile struct {
	name string
	// values replace those of the chart's config.
	values []helm.Values
	// match is a glob on the paths of the charts that it is for. Empty means all.
	match string
}

// profilesFor returns the profiles for the chart at a path.
func (f *finder) profilesFor(chart string) []chartProfile {
	return slices.DeleteFunc(slices.Clone(f.helm.profiles), func(p chartProfile) bool {
		return p.match != "" && !glob.Path{Base: f.policyFolder(), Pattern: p.match}.Match(chart)
	})
}

func (f *finder) prepareCharts(ctx context.Context) (err error) {
	if f.helm != nil {
		return nil
	}
	h, options := &helmSetup{}, f.opts.Chart
	if h.files, err = f.valuesFiles(ctx, options.Values); err != nil {
		return err
	}
	if h.flags, err = f.assignments(ctx); err != nil {
		return err
	}
	if f.opts.Policy != nil {
		for _, profile := range f.opts.Policy.Profiles {
			values, err := f.profileValues(ctx, profile)
			if err != nil {
				return fmt.Errorf("profile %s: %w", profile.Name, err)
			}
			// A profile's values lie above the -f files and below the --set flags.
			h.profiles = append(h.profiles, chartProfile{profile.Name, slices.Concat(h.files, values, h.flags), profile.Match})
		}
	}
	f.helm = h
	return nil
}

// assignments returns the --set flags, in the order in which Helm applies them.
func (f *finder) assignments(ctx context.Context) ([]helm.Values, error) {
	var all []helm.Values
	add := func(syntax helm.Syntax, texts []string) {
		for _, text := range texts {
			all = append(all, helm.Set(syntax, text, string(syntax), 0))
		}
	}
	options := f.opts.Chart
	add(helm.JSON, options.SetJSON)
	add(helm.Typed, options.Set)
	add(helm.String, options.SetString)
	for _, text := range options.SetFile {
		values, err := helm.SetFile(text, func(file string) ([]byte, error) {
			_, data, err := f.readValues(ctx, file)
			return data, err
		})
		if err != nil {
			return nil, err
		}
		all = append(all, values)
	}
	add(helm.Literal, options.SetLiteral)
	return all, nil
}

func (f *finder) profileValues(ctx context.Context, profile policy.Profile) ([]helm.Values, error) {
	values, err := f.valuesFiles(ctx, profile.Values)
	if err != nil {
		return nil, err
	}
	// The policy gives the profile's line, but not those of its assignments.
	file, lines := f.opts.Policy.File, map[string]int{}
	text, _ := document.ReadFile(file)
	docs, _ := document.Parse(file, text)
	for _, doc := range docs {
		for _, written := range document.Items(doc, "charts", "profiles") {
			for _, assignment := range document.Items(written, "set") {
				if document.String(written, "name") == profile.Name {
					lines[assignment.Value] = assignment.Line
				}
			}
		}
	}
	for _, assignment := range profile.Set {
		values = append(values, helm.Set(helm.Typed, assignment, f.relative(file), lines[assignment]))
	}
	return values, nil
}

// valuesFiles reads the arguments of Helm's -f.
func (f *finder) valuesFiles(ctx context.Context, files []string) ([]helm.Values, error) {
	var all []helm.Values
	for _, file := range files {
		name, data, err := f.readValues(ctx, file)
		if err != nil {
			return nil, fmt.Errorf("values file: %w", err)
		}
		values, err := helm.ValuesFile(name, data)
		if err != nil {
			return nil, err
		}
		all = append(all, values)
	}
	return all, nil
}

// readValues returns the bytes of a path, a URL or "-", and what reports call it.
// They stay as they are, since --set-file may name a file that is no text.
func (f *finder) readValues(ctx context.Context, file string) (name string, data []byte, err error) {
	name = f.relative(file)
	switch {
	case file == "-" && f.opts.Stdin == nil:
		return "", nil, errors.New("there is no standard input to read")
	case file == "-":
		name = stdinName
		data, err = document.ReadBytes(name, f.opts.Stdin)
	case isURL(file) && f.opts.Fetcher != nil:
		name = helm.Redact(file)
		if data, err = f.opts.Fetcher.Download(ctx, file); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	default:
		data, err = f.disk().Bytes(file)
	}
	if err == nil && len(data) == 0 && isStream(file) {
		// Rendering the defaults instead would pass a release that was never checked.
		err = fmt.Errorf("%s: it is empty: the command that feeds it failed, or it was read already, for another target or policy", name)
	}
	return name, data, err
}

// isStream reports whether a values file can be read only once.
func isStream(file string) bool {
	if file == "-" {
		return true
	}
	info, err := os.Stat(file)
	return err == nil && info.Mode()&(os.ModeNamedPipe|os.ModeSocket) != 0
}
