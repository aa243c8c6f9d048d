package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/imagescan"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/oci/disk"
	"github.com/archcheck/archcheck/internal/oci/imageref"
	"github.com/archcheck/archcheck/report"
)

// stdinName stands for standard input where a file's name would.
const stdinName = "<stdin>"

// Find reads the targets and the policy's extraImages. A target is a file, a
// folder, "-", a URL, a published chart or an image reference. An error means that one
// of them could not be read. Finding no image is not an error, and a part of a
// folder that cannot be read is in [Result.Unread].
func Find(ctx context.Context, targets []string, opts Options) (*Result, error) {
	f := newFinder(opts)
	defer f.sources.Close()
	if err := cmp.Or(f.loadExclusions(), f.sources.CheckFolders()); err != nil {
		return nil, err
	}
	for i, target := range targets {
		if slices.Contains(targets[:i], target) {
			continue
		}
		if err := f.readTarget(ctx, target); err != nil {
			return nil, err
		}
	}
	if err := f.followReleases(ctx); err != nil {
		return nil, err
	}
	if opts.Policy != nil {
		for _, extra := range opts.Policy.ExtraImages {
			ref := newReference(report.Origin{Written: extra.Image, Via: report.Declared, Field: "extraImages", Line: extra.Line})
			f.add(opts.Policy.File, ref)
		}
	}
	f.noteUnusedSettings(targets)
	f.finish()
	if err := f.checkChartChoice(); err != nil {
		return nil, err
	}
	return &f.result, nil
}

// finder gathers the result of one call.
type finder struct {
	opts     Options
	result   Result
	parts    []*part
	sources  *tree.Set
	charts   *helm.Remote
	catalog  catalog
	classes  runtimeClasses
	accounts serviceAccounts
	links    imagescan.Links
	helm     *helmSetup // nil until the first chart
	// usedVersion and usedRepository say that the chart options of those names chose a chart.
	usedVersion, usedRepository bool
	// unknown and unused are files that seem to name images, but are of no known
	// form, or lie unused under a kustomization.
	unknown, unused []string
	// onDisk are the layouts and archives of images that lie in folders.
	onDisk []string
	// empty are the files in folders that are named like manifests or lists, and hold nothing.
	empty      []string
	exclusions []*exclusion
	// profileAdds says, of each profile that was applied, whether it brought out more than the defaults.
	profileAdds map[string]bool
	// imageless are the Compose services that have neither an image nor a build.
	imageless []string
	// imagelessTargets are the targets that name no image.
	imagelessTargets []string
	// releaseInputs are those that name none, but hold release objects or what those may name.
	releaseInputs []string
	// workDir is the working folder, once it has been asked for.
	workDir string
}

func newFinder(opts Options) *finder {
	if opts.Chart.FilterLog {
		helm.FilterLog()
	}
	sources := newSources(opts)
	return &finder{opts: opts, profileAdds: map[string]bool{}, parts: []*part{{}}, sources: sources, charts: sources.Charts}
}

// readTarget reads a target, and remembers if it led to nothing.
func (f *finder) readTarget(ctx context.Context, target string) error {
	size := func() int { return len(f.result.References) + len(f.result.Unread) }
	before, firstPart := size(), len(f.parts)
	if isRemote(target) {
		f.enter("")
	} else {
		f.enter(target)
	}
	if err := f.target(ctx, target); err != nil {
		return err
	}
	switch {
	case size() > before:
	case slices.ContainsFunc(f.parts[firstPart:], func(p *part) bool { return len(p.objects) > 0 }):
		f.releaseInputs = append(f.releaseInputs, target)
	default:
		f.imagelessTargets = append(f.imagelessTargets, target)
	}
	if !isFile(target) {
		// A folder is a whole catalog; files may be the parts of one.
		f.catalog.markSuperseded(f.result.References)
	}
	return nil
}

// finish adds what can only be said once every target has been read.
func (f *finder) finish() {
	f.result.HasChart = f.result.HasChart || f.helm != nil
	f.joinRemedies()
	f.classes.apply(f.result.References)
	f.accounts.apply(f.result.References)
	f.catalog.markSuperseded(f.result.References)
	f.noteEach("Images in these files were not read, because they are not manifests, Compose files or lists", f.unknown)
	f.noteEach("Images in these files were not read, because the kustomization above them does not use them", f.unused)
	f.noteEach("These images on disk are checked only if they are named as targets", f.onDisk)
	f.noteAll("These files are empty, or hold only a message", f.empty)
	f.noteEach("These Compose services have neither image nor build", f.imageless)
	if !f.result.HasRelease {
		f.imagelessTargets = append(f.imagelessTargets, f.releaseInputs...)
	}
	if len(f.result.References) > 0 {
		f.noteEach("These targets name no image", f.imagelessTargets)
	}
}

// target reads one target, of whatever kind.
func (f *finder) target(ctx context.Context, target string) error {
	if target == "-" {
		return f.stdin()
	}
	if ok, err := f.gitTarget(ctx, target); ok {
		return err
	}
	if at, ok := f.remoteAddress(target); ok {
		return f.remoteTarget(ctx, target, at)
	}
	info, err := os.Stat(target)
	switch {
	case disk.Named(target):
		return f.imageOnDisk(ctx, target)
	case err != nil:
		return f.image(target, err)
	case isChart(target, info.IsDir()):
		f.currentPart().kept = true
		return f.chart(ctx, target)
	case info.IsDir():
		return f.folder(ctx, target)
	}
	return f.file(ctx, target)
}

// isChart reports whether path is a chart's folder or, by its name, its archive.
func isChart(path string, isDir bool) bool {
	if isDir {
		return isFile(filepath.Join(path, "Chart.yaml"))
	}
	name := strings.ToLower(path)
	return strings.HasSuffix(name, ".tgz") || strings.HasSuffix(name, ".tar.gz")
}

func isURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

func isFile(path string) bool {
	info, err := os.Stat(path)
	return err == nil && !info.IsDir()
}

func (f *finder) stdin() error {
	if f.opts.Stdin == nil {
		return errors.New("-: there is no standard input to read")
	}
	text, err := document.Read(stdinName, f.opts.Stdin)
	if err != nil {
		return err
	}
	return f.text(stdinName, text)
}

var fileTypes = []string{".yaml", ".yml", ".json", ".tgz", ".gz", ".tar", ".zip", ".txt", ".list", ".lock", ".csv", ".md"}

// image takes a target that is no existing path as an image, unless it is more
// likely a mistyped path, which must never be looked up on Docker Hub.
func (f *finder) image(target string, statErr error) error {
	text := strings.TrimPrefix(target, "docker://")
	if errors.Is(statErr, fs.ErrPermission) {
		return statErr
	}
	if looksLikePath(text) {
		return fmt.Errorf("%s: no such file or folder", target)
	}
	if !imageref.HasVersion(text) && !imageref.HasRegistry(text) {
		if repository, name, _ := strings.Cut(text, "/"); chartName.MatchString(name) {
			return fmt.Errorf("%s: no such file or folder; if it is an image, add its tag or registry, as in %s:latest; if it is a chart, run `helm repo add %s URL`", target, text, repository)
		}
		return fmt.Errorf("%s: no such file or folder; if it is an image, add its tag or registry, as in %s:latest", target, text)
	}
	ref := newReference(report.Origin{Written: text, Via: report.Declared})
	if ref.Err != nil {
		return fmt.Errorf("%s: no such file or folder, and not an image reference: %w", target, ref.Err)
	}
	ref.Direct, ref.Argument = true, true
	f.add("", ref)
	return nil
}

func looksLikePath(word string) bool {
	first, _, nested := strings.Cut(word, "/")
	file := word
	if !imageref.HasRegistry(word) {
		file, _, _ = strings.Cut(word, ":") // deploy.yaml:12
	}
	switch {
	case word == "", strings.ContainsAny(word[:1], "./~"), strings.HasSuffix(word, "/"), strings.ContainsAny(word, `\*`),
		nested && len(first) == 2 && first[1] == ':', // C:/charts
		slices.Contains(fileTypes, strings.ToLower(path.Ext(file))):
		return true
	case !nested || imageref.HasVersion(word):
		return false
	}
	// Untagged, only a dot speaks for an image, and v1.2/chart has one too.
	if _, err := os.Stat(first); err == nil {
		return true
	}
	return versionFolder.MatchString(first) && net.ParseIP(first) == nil
}

var versionFolder = regexp.MustCompile(`^[^:]*\.\d+$`)

// newReference parses the text that origin says is written.
func newReference(origin report.Origin) Reference {
	ref := Reference{Image: origin.Written, Origin: origin}
	if origin.Written == "" {
		ref.Err = errors.New("no image is given")
	} else if parsed, err := imageref.Parse(origin.Written); err != nil {
		ref.Err = err
	} else {
		ref.Image = parsed.String()
	}
	return ref
}

// add records references, and gives file to their origins, workloads and
// operators that have none.
func (f *finder) add(file string, refs ...Reference) {
	file = f.relative(file)
	name := func(origin *report.Origin) {
		if origin.File == "" {
			origin.File = file
		}
	}
	for _, ref := range refs {
		name(&ref.Origin)
		if ref.Workload != nil {
			name(&ref.Workload.Origin)
		}
		if ref.Operator != nil {
			name(&ref.Operator.Origin)
		}
		f.result.References = append(f.result.References, ref)
	}
}

// relative returns a path as reports show it: from the working folder, with
// forward slashes. A URL is left as it is.
func (f *finder) relative(file string) string {
	if file == "" || strings.Contains(file, "://") {
		return file
	}
	if filepath.IsAbs(file) {
		if f.workDir == "" {
			f.workDir, _ = os.Getwd()
		}
		if rel, err := filepath.Rel(f.workDir, file); err == nil {
			file = rel
		}
	}
	return filepath.ToSlash(filepath.Clean(file))
}
