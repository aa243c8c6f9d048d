package discover

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"

	"github.com/archcheck/archcheck/discover/internal/helm"
	"github.com/archcheck/archcheck/discover/internal/tree"
	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/remedy"
	"github.com/archcheck/archcheck/report"
)

var chartName = regexp.MustCompile(`^\w[\w.+-]*$`)

// remoteAddress returns where a target is, if it is a URL or a chart of a repository.
func (f *finder) remoteAddress(target string) (helm.Address, bool) {
	options := f.opts.Chart
	repository, name, _ := strings.Cut(target, "/")
	switch {
	case isURL(target):
		return helm.Address{Repository: target}, true
	case strings.HasPrefix(target, "oci://"):
		return helm.Address{Repository: target, Version: options.Version}, true
	case options.Repository != "" && chartName.MatchString(target) && !isFile(target):
		return helm.Address{Repository: options.Repository, Name: target, Version: options.Version}, true
	case !chartName.MatchString(name):
		return helm.Address{}, false
	}
	_, err := os.Stat(target)
	return helm.Address{Repository: "@" + repository, Name: name, Version: options.Version}, err != nil && helm.IsRepository(repository)
}

// remoteTarget reads a chart in a registry or a repository, or what a URL gives: a chart's archive or text.
func (f *finder) remoteTarget(ctx context.Context, target string, at helm.Address) error {
	if err := checkAddress(target, at); err != nil {
		return err
	}
	f.usedVersion = f.usedVersion || at.Version != ""
	if at.Name != "" && at.Repository == f.opts.Chart.Repository {
		f.usedRepository = true
	}
	archive, err := f.charts.Get(ctx, at)
	origin := report.Origin{Written: helm.Redact(target), Via: report.Declared}
	if archive.Ref != nil {
		archive.Name = f.addPublished(archive, origin, err)
	}
	// A registry's word that a chart is absent is the finding not-found.
	absent := archive.Ref == nil && errors.Is(err, fs.ErrNotExist)
	switch {
	case absent, errors.Is(err, helm.ErrNoFetch) && !f.opts.NoFetch, errors.Is(err, errors.ErrUnsupported), errors.Is(err, helm.ErrNoVersion) && at.Version != "":
		return fmt.Errorf("%s: %w", origin.Written, err)
	case err != nil:
		f.result.HasChart = true // as far as is known
		f.chartUnread(archive.Name, origin, err)
		return nil
	case isURL(target) && !bytes.HasPrefix(archive.Data, []byte(gzipMagic)):
		text, err := document.Read(archive.Name, bytes.NewReader(archive.Data))
		if err != nil {
			return err
		}
		return f.text(archive.Name, text)
	}
	c, err := archive.Unpack()
	if err != nil {
		return err
	}
	versionUnstated := archive.Ref != nil && !strings.HasSuffix(target, archive.Ref.Version())
	if at.Name != "" || versionUnstated {
		f.note(fmt.Sprintf("%s was read at version %s.", origin.Written, c.Version()))
	}
	return f.loadedChart(ctx, origin.Written, c)
}

const gzipMagic = "\x1f\x8b"

// checkAddress refuses a target that no server could answer.
func checkAddress(target string, at helm.Address) error {
	inRegistry := strings.HasPrefix(at.Repository, "oci://")
	if !inRegistry && !isURL(at.Repository) && !strings.HasPrefix(at.Repository, "@") {
		return fmt.Errorf("--chart-repo %s: give a URL that starts with https://, http:// or oci://", helm.Redact(at.Repository))
	}
	if err := helm.CheckVersion(at.Version); err != nil {
		return fmt.Errorf("--version: %w", err)
	}
	if !inRegistry || at.Name != "" {
		return nil
	}
	ref, err := helm.ParseOCI(target)
	named := cmp.Or(ref.Tag, ref.Digest)
	if err == nil && named != "" && at.Version != "" && named != strings.ReplaceAll(at.Version, "+", "_") {
		return fmt.Errorf("%s names its version, and --version %s another: give one of them", target, at.Version)
	}
	return err
}

// addPublished records a chart in a registry as an artifact of the release, whose
// presence and visibility are checked. It returns the chart's name.
func (f *finder) addPublished(archive helm.Archive, origin report.Origin, fetchErr error) string {
	ref := *archive.Ref
	if ref.Tag == "" && ref.Digest == "" {
		// No version could be chosen. Unless the registry has said why, asking it
		// about a tag that we made up would turn a fault into a verdict.
		if !errors.Is(fetchErr, fs.ErrNotExist) && !errors.Is(fetchErr, fs.ErrPermission) {
			return ref.Repository()
		}
		ref.Tag = "latest"
	}
	if !strings.HasPrefix(origin.Written, "oci://") {
		origin.Written = "oci://" + ref.String()
	}
	f.add("", Reference{Image: ref.String(), Origin: origin, Data: true})
	return ref.String()
}

// chartUnread records a chart that could not be fetched. Where the server's answer
// was final, the remedy is not to run again.
func (f *finder) chartUnread(name string, origin report.Origin, err error) {
	u := Unread{Name: name, Origin: origin, Err: err}
	switch {
	case errors.Is(err, errors.ErrUnsupported):
		u.Check = report.Unreadable
		u.Remedy = remedy.Say("An image may have been pushed over the chart's tag. Publish the chart again, in a repository of its own.")
	case errors.Is(err, helm.ErrNoFetch):
		u.Check, u.Remedy = report.Unresolved, tree.Remedy(err)
	case errors.Is(err, helm.ErrNoVersion):
		u.Remedy = remedy.Say("Name a version that is published, or publish this one.")
	case errors.Is(err, fs.ErrPermission) && isURL(name):
		u.Remedy = remedy.Say("Record a login for it with `helm repo add NAME URL --username USER --password-stdin`, and run again.")
	}
	f.unread(u)
}

// checkChartChoice refuses options that chose no chart, since another was checked than the user meant.
func (f *finder) checkChartChoice() error {
	switch options := f.opts.Chart; {
	case !f.result.HasChart:
	case options.Repository != "" && !f.usedRepository:
		return errors.New("--chart-repo needs a chart's bare name as a target, and there is none")
	case options.Version != "" && !f.usedVersion:
		return errors.New("--version chooses among the charts of a repository or a registry, and no target is one")
	}
	return nil
}
