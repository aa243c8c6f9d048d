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
	Unreachable        Check = "unreachable"
	PlatformMissing    Check = "platform-missing"
	PlatformMismatch   Check = "platform-mismatch"
	PlatformInvalid    Check = "platform-invalid"
	PlatformDuplicate  Check = "platform-duplicate"
	ManifestMissing    Check = "manifest-missing"
	UnportableFormat   Check = "unportable-format"
	StaleDigest        Check = "stale-digest"
	RevisionSkew       Check = "revision-skew"
	BlobMissing        Check = "blob-missing"
	BinaryMismatch     Check = "binary-mismatch"
	CannotStart        Check = "cannot-start"
	Signature          Check = "signature"
	Unschedulable      Check = "unschedulable"
	Unconstrained      Check = "unconstrained"
	OLMLabels          Check = "olm-labels"
	OLMRelatedImages   Check = "olm-related-images"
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
		{Unreachable, Error, "The image could not be checked."},
		{PlatformMissing, Error, "No entry serves a required platform."},
		{PlatformMismatch, Error, "An index entry and its config name different platforms."},
		{PlatformInvalid, Error, "An entry names an impossible platform, or none."},
		{PlatformDuplicate, Error, "Two different images claim one platform."},
		{ManifestMissing, Error, "The index lists a platform whose manifest or config is gone."},
		{UnportableFormat, Error, "The image is in a format that some runtimes refuse."},
		{StaleDigest, Warning, "In tag@digest, the tag now points elsewhere."},
		{RevisionSkew, Warning, "The platforms of one tag were built from different revisions."},
		{BlobMissing, Error, "A layer is gone."},
		{BinaryMismatch, Error, "A program is built for another CPU or a higher variant."},
		{CannotStart, Error, "The command, or something it needs, is absent or not executable."},
		{Signature, Error, "The required signature is absent or does not verify."},
		{Unschedulable, Error, "Selectors, affinity or taints leave a workload no node."},
		{Unconstrained, Warning, "Nothing keeps a pod off nodes that its image cannot run on."},
		{OLMLabels, Error, "A CSV's labels omit a platform, so OLM hides it there."},
		{OLMRelatedImages, Warning, "A CSV deploys an image that its relatedImages omit."},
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
