// Package discover finds the images that a release names, and where each is
// written. [Find] reads charts, OLM bundles and catalogs, kustomizations,
// Compose files, manifests and lists, and follows the release objects of Flux,
// Argo CD and k3s. It asks no registry about the images.
package discover

import (
	"context"
	"io"

	corev1 "k8s.io/api/core/v1"

	"github.com/archcheck/archcheck/policy"
	"github.com/archcheck/archcheck/report"
)

// Options say how targets are read. The zero value reads local targets with
// their defaults.
type Options struct {
	// Policy supplies extraImages, imagePaths, exclusions and chart profiles. It may be nil.
	Policy *policy.Policy
	// Exclude holds globs on paths, from the working folder, that a folder walk
	// passes over with all below them.
	Exclude []string
	Chart   ChartOptions
	// Fetcher gets what is not on disk. Without one, such targets are errors.
	Fetcher Fetcher
	// Stdin is read for the target "-".
	Stdin io.Reader
	// Sources says which folders are which Git repositories, by their URLs in any spelling.
	// The key "flux-system" stands for Flux's source of that name.
	Sources map[string]string
	// NoFetch fetches no chart, Git repository or file. Each is then in [Result.Unread].
	NoFetch bool
	// CacheDir is where downloaded charts and commits are kept. Empty keeps none.
	CacheDir string
	// Overlay holds content to read in place of some files', by their absolute
	// paths with symbolic links resolved.
	Overlay map[string][]byte
}

// ChartOptions are Helm's flags of the same names.
type ChartOptions struct {
	Values      []string
	Set         []string
	SetString   []string
	SetJSON     []string
	SetFile     []string
	SetLiteral  []string
	IsUpgrade   bool
	KubeVersion string
	APIVersions []string
	Namespace   string // "default" when empty
	ReleaseName string // "release" when empty
	// Repository is the URL at which a target that is a bare name is a chart: Helm's --repo.
	Repository string
	// Version is the version or range of the charts that are taken from a repository or registry.
	Version string
	// Optional also renders the components that the values leave switched off.
	Optional bool

	// The next two reach beyond the call, and so are for a program that does nothing else meanwhile.

	// FilterLog wraps the output of the standard logger, for good, to drop what Helm's library writes there.
	FilterLog bool
	// LimitMemory fails a render during which the heap of the whole process grows by 128 MiB.
	LimitMemory bool
}

// Fetcher gets remote content; *inspect.Client is one. Its errors match
// [io/fs.ErrNotExist] when the server says that the content is absent, and
// [io/fs.ErrPermission] when it refuses. Any other error settles nothing. Git
// repositories are fetched only if it also has a method Transport() http.RoundTripper.
type Fetcher interface {
	// Chart returns the archive of a Helm chart in an OCI registry.
	Chart(ctx context.Context, image string) ([]byte, error)
	// Tags lists a repository's tags.
	Tags(ctx context.Context, repository string) ([]string, error)
	// Download returns the body of an HTTP or HTTPS URL.
	Download(ctx context.Context, url string) ([]byte, error)
	// Files returns the regular files under some folders of an image, by their
	// path from its root, without a leading slash.
	Files(ctx context.Context, image string, folders ...string) (map[string][]byte, error)
}

// Result is what the targets name.
type Result struct {
	// References has one element for each place where an image is named.
	References []Reference
	// Unread lists the parts that could not be read, whose images are therefore unknown.
	Unread []Unread
	// Excluded lists the files and folders that an exclusion kept from being read.
	Excluded []string
	// Skipped lists the images that values which could not be read may replace.
	Skipped []report.Skip
	// Notes are remarks for the summary.
	Notes []string
	// HasChart says that a target was or held a chart, so that the chart options applied.
	HasChart bool
	// HasRelease says that a target held a release object, such as a HelmRelease or an Application.
	HasRelease bool
}

// Unread is a part of a release that could not be fetched, read or followed.
type Unread struct {
	// Name is the image's full name, a URL or a path.
	Name   string
	Origin report.Origin
	Err    error
	// Check is the check that reports it. Empty means [report.Unreachable].
	Check report.Check
	// Remedy says what to do, where Err alone does not tell.
	Remedy []report.Step
}

// Reference is one mention of an image.
type Reference struct {
	// Image is the full name, or the text as written if Err is set.
	Image string
	// Err says why the text is not a valid reference.
	Err    error
	Origin report.Origin
	// Kubernetes says that a Kubernetes node will pull it under this name.
	Kubernetes bool
	// Data says that it is an artifact that never runs: a chart or an OLM bundle.
	Data bool
	// Split marks a guess that was joined from several fields, and has a registry
	// and a version. It is [report.Indirect] once that registry has confirmed it.
	Split bool
	// Superseded marks what a catalog names only in bundles that head no channel.
	Superseded bool
	// Direct marks an image that was itself given, on the command line or in a
	// list. If it turns out to be a bundle or a catalog, [Open] reads it.
	Direct bool
	// Argument marks an image that was itself a target, and so is written in no file.
	Argument bool
	// Platform is the only platform that it is pulled for, if the source fixes
	// one, as a Compose service can.
	Platform report.Platform
	// Workload is the pod that pulls the image, as a container or a volume. It
	// is nil for images that a pod merely mentions.
	Workload *Workload
	// Container is the container that runs the image, if any.
	Container *corev1.Container
	// User is the USER[:GROUP] that Compose runs the container as, by name or number.
	User string
	// Operator is the ClusterServiceVersion that names it, if any.
	Operator *Operator
	// Retyped is set when YAML typing changed the tag.
	Retyped *Retyped
}

// Workload is an object with a pod template. References of one pod share it.
type Workload struct {
	// Origin locates the pod template. Its Written is empty.
	Origin report.Origin
	// Pod has its RuntimeClass merged in, and then no longer names it, if the
	// targets define that class. It has the pull secrets of its ServiceAccount likewise.
	Pod corev1.PodSpec
	// RuntimeClass is the name of the class that was merged in.
	RuntimeClass string
	// Partial says that Pod is a fragment or a template that a controller
	// completes, so that its tolerations and mounts may not be all there are.
	Partial bool
	// Live marks a Pod from a cluster, whose nodeName is the scheduler's choice.
	Live bool
	// OwnerKind and OwnerName identify what made a Pod, ReplicaSet or Job, if anything did.
	OwnerKind, OwnerName string
}

// Operator is a ClusterServiceVersion, or a catalog's record of one. References
// of one operator share it.
type Operator struct {
	// Origin locates its labels, or else its metadata. Its Written is empty.
	Origin report.Origin
	Labels map[string]string
	// Unlabelled says that the labels are not known, as for a catalog's bundle
	// that carries no CSV metadata.
	Unlabelled bool
	// RelatedImages holds the full names in spec.relatedImages.
	RelatedImages []string
	// Disconnected says that its annotations promise use in a disconnected cluster.
	Disconnected bool
}

// Retyped records an unquoted value that YAML read as something else: 6.10 as 6.1.
type Retyped struct {
	Setting  report.Setting
	Written  string
	Rendered string
}
