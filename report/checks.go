package report

// Check is the stable name of one kind of finding.
type Check string

// The checks.
const (
	BadReference       Check = "bad-reference"
	Placeholder        Check = "placeholder"
	NumericTag         Check = "numeric-tag"
	ShortName          Check = "short-name"
	RegistryNotAllowed Check = "registry-not-allowed"
	NotFound           Check = "not-found"
	NotPublic          Check = "not-public"
	NotPrivate         Check = "not-private"
	PullSecret         Check = "pull-secret"
	Unreachable        Check = "unreachable"
	Unreadable         Check = "unreadable"
	Unresolved         Check = "unresolved"
	PlatformMissing    Check = "platform-missing"
	PlatformMismatch   Check = "platform-mismatch"
	PlatformInvalid    Check = "platform-invalid"
	PlatformDuplicate  Check = "platform-duplicate"
	ManifestMissing    Check = "manifest-missing"
	UnportableFormat   Check = "unportable-format"
	StaleDigest        Check = "stale-digest"
	RevisionSkew       Check = "revision-skew"
	PlatformDropped    Check = "platform-dropped"
	TagMoved           Check = "tag-moved"
	BlobMissing        Check = "blob-missing"
	LayerMismatch      Check = "layer-mismatch"
	BinaryMismatch     Check = "binary-mismatch"
	CannotStart        Check = "cannot-start"
	Signature          Check = "signature"
	Unschedulable      Check = "unschedulable"
	Unconstrained      Check = "unconstrained"
	OLMLabels          Check = "olm-labels"
	OLMRelatedImages   Check = "olm-related-images"
	OLMDisconnected    Check = "olm-disconnected"
	Unexplained        Check = "unexplained"
)

// CheckInfo describes a check.
type CheckInfo struct {
	Check Check
	// Severity is the default, which a policy can change.
	Severity Severity
	Summary  string
}

// Checks returns the catalogue, in the order of the manual.
func Checks() []CheckInfo {
	return []CheckInfo{
		{BadReference, Error, "A container's image is not a valid reference."},
		{Placeholder, Error, "The image is a scaffold's leftover, such as controller:latest."},
		{NumericTag, Error, "YAML read an unquoted tag as a number and changed it."},
		{ShortName, Warning, "A Kubernetes source names no registry."},
		{RegistryNotAllowed, Error, "The image is outside the policy's registries."},
		{NotFound, Error, "The repository, tag or digest is absent."},
		{NotPublic, Error, "A stranger cannot pull the image."},
		{NotPrivate, Error, "A stranger can pull an image that should be private."},
		{PullSecret, Warning, "A pod pulls a private image without the pull secret that others have."},
		{Unreachable, Error, "The image could not be checked."},
		{Unreadable, Error, "A file, chart or kustomization in a folder cannot be read or built."},
		{Unresolved, Error, "An input points at a release that could not be followed to its end."},
		{PlatformMissing, Error, "No entry serves a required platform."},
		{PlatformMismatch, Error, "An index entry and its config name different platforms."},
		{PlatformInvalid, Error, "An entry names an impossible platform, or none."},
		{PlatformDuplicate, Error, "Two different images claim one platform."},
		{ManifestMissing, Error, "The index lists a platform whose manifest or config is gone."},
		{UnportableFormat, Error, "The image is in a format that some runtimes refuse."},
		{StaleDigest, Warning, "In tag@digest, the tag now points elsewhere."},
		{RevisionSkew, Warning, "The platforms of one tag were built from different revisions."},
		{PlatformDropped, Warning, "A platform that the baseline served is gone."},
		{TagMoved, Warning, "A version's tag has another digest than in the baseline."},
		{BlobMissing, Error, "A layer is gone."},
		{LayerMismatch, Error, "The layers are not those that the config lists."},
		{BinaryMismatch, Error, "A program is built for another CPU or a higher variant."},
		{CannotStart, Error, "The command, or something it needs, is absent or not executable."},
		{Signature, Error, "The required signature is absent or does not verify."},
		{Unschedulable, Error, "Selectors, affinity or taints leave a workload no node."},
		{Unconstrained, Warning, "Nothing keeps a pod off nodes that its image cannot run on."},
		{OLMLabels, Error, "A CSV's labels omit a platform, so OLM hides it there."},
		{OLMRelatedImages, Warning, "A CSV deploys an image that its relatedImages omit."},
		{OLMDisconnected, Warning, "A CSV promises disconnected use, and names an image by tag."},
		{Unexplained, Error, "A pod does not run, for a cause that archcheck does not check."},
	}
}

// Info looks the check up in the catalogue.
func (c Check) Info() (CheckInfo, bool) {
	for _, info := range Checks() {
		if info.Check == c {
			return info, true
		}
	}
	return CheckInfo{}, false
}

// Unchecked reports whether a finding of this check says that a part of the
// release was not checked, rather than that it is at fault.
func (c Check) Unchecked() bool { return c == Unreachable || c == Unreadable || c == Unresolved }

// Explanation is what the manual says of a check, and how fix treats its findings.
type Explanation struct {
	// Cause and Remedy are one paragraph each, with code between backticks.
	// Example is lines that are shown as they stand.
	Cause, Example, Remedy string
	// Repairable says that a registry write may mend an error of this check.
	Repairable bool
	// Needs is what it takes otherwise, as one of the needs of a repair plan, and
	// Why is the reason.
	Needs, Why string
}
