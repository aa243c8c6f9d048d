package manual

import "github.com/archcheck/archcheck/report"

var entries = map[report.Check]Entry{
	report.BadReference: {
		Cause: "The text in a container's `image` field does not parse, so the kubelet reports `InvalidImageName`. " +
			"The usual causes are a value that rendered empty or as `<no value>`, a `${VARIABLE}` that nothing " +
			"replaced, capitals in the repository, and a digest of the wrong length.",
		Example: `
# The template, while values.yaml has no image.tag:
image: "ghcr.io/acme/app:{{ .Values.image.tag }}"
# renders as:
image: "ghcr.io/acme/app:"`,
		Remedy: "Give the value a default, or pass it with `--set` or `-f` as your installer does. If a later step " +
			"fills in variables, check that step's output instead.",
	},
	report.Placeholder: {
		Cause: "Scaffolding tools write a stand-in, such as `controller:latest` or `ko://…`, for the release build " +
			"to replace. If that step is missed, nodes ask Docker Hub for an image that is not yours. No registry " +
			"is asked. Istio's `auto` is replaced on admission, so it is skipped.",
		Example: `
containers:
  - name: manager
    image: controller:latest`,
		Remedy: "Generate the release again with the real image, for instance with `make bundle IMG=…` or `ko " +
			"resolve`, and check what that produces.",
	},
	report.NumericTag: {
		Cause: "YAML reads an unquoted `6.10` as the number 6.1, and the template prints the number. The release " +
			"then names another tag, which may well exist and hold an older version.",
		Example: `
image:
  tag: 6.10    # renders as 6.1`,
		Remedy: "Quote the value: `tag: \"6.10\"`. On the command line, use `--set-string`.",
	},
	report.ShortName: {
		Cause: "containerd takes a name without a registry to be on Docker Hub. CRI-O, and so OpenShift, resolves it " +
			"by the node's own settings, and refuses a name that is ambiguous there.",
		Example: `
image: redis:7.4`,
		Remedy: "Write the full name: `docker.io/library/redis:7.4`. If no user runs CRI-O, set `checks: {short-name: " +
			"off}` in the policy.",
	},
	report.RegistryNotAllowed: {
		Cause: "The policy lists the name prefixes that a release may pull from, and this image starts with none of " +
			"them. Subcharts and hooks are the usual way for one to slip in.",
		Example: `
registries: [ghcr.io/acme]            # .archcheck.yaml
image: docker.io/bitnami/kubectl:1.31 # a subchart's hook`,
		Remedy: "Copy the image to an allowed registry with `archcheck retag` and point the value at the copy, or add " +
			"its prefix to `registries`.",
	},
	report.NotFound: {
		Cause: "The registry says that it has no such repository, tag or digest. The image was not pushed yet, its " +
			"tag is spelled another way, or it was deleted. Pods stay in `ImagePullBackOff`.",
		Example: `
appVersion: 1.4.0    # Chart.yaml, and the default tag
ghcr.io/acme/app:v1.4.0 is what the pipeline pushed`,
		Remedy: "Use the near tag that the finding names, or push the image first. `archcheck retag` gives an image a " +
			"second tag. In a pull request that names an image yet to be built, pass `--unreleased GLOB`.",
	},
	report.NotPublic: {
		Cause: "A request without credentials is refused, whatever your own login can pull. Most registries answer " +
			"alike for a private repository and an absent one, so archcheck can tell them apart only if it has " +
			"credentials that work.",
		Example: `
ghcr.io/acme/app:1.4.0 is a new package, and so private.
It pulls on the maintainer's machine, and for nobody else.`,
		Remedy: "Make the repository public, or correct its name. If users are meant to log in, set `visibility: any` " +
			"or `visibility: private` for it in the policy.",
	},
	report.NotPrivate: {
		Cause: "The policy says that the image is private, and a request without credentials pulled its manifest.",
		Example: `
images:
  - match: ghcr.io/acme/enterprise-*
    visibility: private    # but anyone can pull enterprise-api`,
		Remedy: "Make the repository private in the registry, and treat what it held as disclosed. If it is meant to " +
			"be public, narrow the rule's `match`.",
	},
	report.Unreachable: {
		Cause: "The registry gave no answer that settles the matter: a network or TLS fault, a server error, a rate " +
			"limit, a time-out, or a refusal where the image need not be public. The image may be sound. If " +
			"nothing else fails, the exit code is 3. This check cannot be switched off or waived.",
		Example: `
Docker Hub answers 429, because the runner's address
has used up its quota of anonymous pulls.`,
		Remedy: "Run again. If it persists, log in to the registry, lower `--concurrency`, raise `--timeout`, or pass " +
			"`--ca-file` for a private certificate authority.",
	},
	report.PlatformMissing: {
		Cause: "The image has no entry for a platform that is required and that its workload can be scheduled on. " +
			"With an index, the pull fails with `no match for platform`. With a lone manifest it succeeds, and " +
			"the container dies with `exec format error`. A lower variant serves a higher one, but another " +
			"architecture never does.",
		Example: `
required:                    linux/amd64, linux/arm64
ghcr.io/acme/operator:0.1.0  linux/arm64`,
		Remedy: "Build the platform and add it with `archcheck assemble`; `archcheck fix` does so when the build is " +
			"already under a sibling tag such as `0.1.0-amd64`. Or move to the release that the finding names. If " +
			"a digest pins one platform's manifest, pin the index's digest. If the image is meant for fewer " +
			"platforms, say so in a policy rule and give its pod a `nodeSelector`.",
	},
	report.PlatformMismatch: {
		Cause: "The index lists a manifest under one platform, and that manifest's config names another. Runtimes " +
			"trust the index, so nodes pull an image that may be built for another CPU.",
		Example: `
index entry:  linux/arm64
its config:   linux/amd64`,
		Remedy: "Build that platform again with `--platform`, and replace the entry with `archcheck assemble`, which " +
			"takes each platform from the image's own config. `--deep` shows which CPU the programs are really " +
			"for.",
	},
	report.PlatformInvalid: {
		Cause: "An entry pairs an architecture with a variant that it does not have, or a runnable entry names no " +
			"platform. Runtimes skip the first, and may pick the second on any node.",
		Example: `
{"os": "linux", "architecture": "arm64", "variant": "v7"}`,
		Remedy: "Correct the platform in the build or in `docker manifest annotate`, and publish the index again. " +
			"32-bit ARM is `linux/arm/v7`, and 64-bit ARM is `linux/arm64`.",
	},
	report.PlatformDuplicate: {
		Cause: "Two different images in one index claim the same platform, so which one runs depends on the runtime. " +
			"It happens when a release tool amends the last index instead of replacing it. Windows entries that " +
			"differ in `os.version` are not duplicates.",
		Example: `
linux/arm64     sha256:1f0c…  this release
linux/arm64/v8  sha256:9be2…  the one before`,
		Remedy: "Publish the index again with one image for each platform, without `--amend`.",
	},
	report.ManifestMissing: {
		Cause: "The index lists a required platform, but the registry no longer has that manifest or its config. " +
			"Clean-up jobs that delete untagged manifests do this, since the children of an index have no tags.",
		Example: `
ghcr.io/acme/app:1.4.0 lists linux/arm64 at sha256:9be2…
GET /v2/acme/app/manifests/sha256:9be2… answers 404`,
		Remedy: "Push that platform again and put it back with `archcheck assemble` or `archcheck fix`. Then make the " +
			"clean-up job spare what an index refers to.",
	},
	report.UnportableFormat: {
		Cause: "Some runtimes in use cannot pull the image. containerd 2 and recent Docker refuse schema 1; CRI-O " +
			"and Podman refuse an index inside an index; and a Docker manifest may not list zstd or OCI layers.",
		Example: `
index
  linux/amd64 -> another index, holding an image and its attestation
  linux/arm64 -> another index`,
		Remedy: "`archcheck fix` flattens a nested index. For the rest, build and push again with a current tool, " +
			"using OCI media types throughout if the layers are zstd.",
	},
	report.StaleDigest: {
		Cause: "A reference has both a tag and a digest, and the tag now points to another digest. Nodes ignore the " +
			"tag, so they run something other than what a reader expects. archcheck checks the digest.",
		Example: `
image: ghcr.io/acme/app:1.5.0@sha256:1f0c…    # the digest of 1.4.0`,
		Remedy: "Update the digest to the one that the finding names, or correct the tag if the digest is the one you " +
			"mean.",
	},
	report.RevisionSkew: {
		Cause: "The platforms under one tag carry different `org.opencontainers.image.revision` or `version` labels. " +
			"One platform's build probably failed or came late, and an older image took its place.",
		Example: `
linux/amd64  revision 4e1d9a7
linux/arm64  revision b02c6f3`,
		Remedy: "Build the stale platform from the same commit, and replace it with `archcheck assemble --force`.",
	},
	report.BlobMissing: {
		Cause: "With `--deep`: a manifest lists a layer that the registry does not have, so the pull fails part of " +
			"the way through. Garbage collection during a push, or an incomplete mirror, leaves this.",
		Example: `
GET /v2/acme/app/blobs/sha256:77af… answers 404`,
		Remedy: "Push that platform's image again. The registry takes the missing layer and keeps the rest.",
	},
	report.BinaryMismatch: {
		Cause: "With `--deep`: the index and the config name the right platform, but a program inside is built for " +
			"another CPU, or for a higher variant of it. The container dies with `exec format error` or `illegal " +
			"instruction`. It is an error for a program that the container starts, and a warning for others on " +
			"its PATH.",
		Example: `
ARG TARGETARCH=amd64    # the default hides the builder's value
RUN GOARCH=$TARGETARCH go build -o /manager .`,
		Remedy: "Declare `ARG TARGETARCH` without a default, and use it, with `TARGETVARIANT` for 32-bit ARM, in " +
			"every compile and download. Then build that platform again.",
	},
	report.CannotStart: {
		Cause: "With `--deep`: the container's command is absent or not executable, or something that it needs is " +
			"absent: a script's interpreter, the dynamic loader, a shared library or a version of libc. Runtimes " +
			"report most of these as `no such file or directory`.",
		Example: `
FROM alpine:3.21          # has musl
COPY --from=build /app /  # linked against glibc`,
		Remedy: "Correct the `command` or the file's mode, link statically (`CGO_ENABLED=0`), or use a base image " +
			"that has what the finding names.",
	},
	report.Signature: {
		Cause: "A policy rule requires a cosign signature, and the image has none that verifies with that key or " +
			"identity. A signature belongs to one digest in one repository, so a rebuilt index or a plain copy is " +
			"unsigned.",
		Example: `
images:
  - match: ghcr.io/acme/**
    signature: {key: cosign.pub}`,
		Remedy: "Sign the digest that the tag now points to with `cosign sign`. Copy images with `archcheck retag`, " +
			"which carries their signatures along.",
	},
	report.Unschedulable: {
		Cause: "A workload's `nodeSelector` or required affinity, or with `--nodes` the nodes' taints, leave it no " +
			"node of a platform that its images are required on. Its pods stay `Pending`. For a DaemonSet it is a " +
			"warning, and nothing if another DaemonSet of the same image repository covers the platform.",
		Example: `
nodeSelector:
  kubernetes.io/arch: amd64    # while linux/arm64 is required`,
		Remedy: "Remove the selector, or add the toleration or the node label that the finding names. If the workload " +
			"is meant for fewer platforms, give its images those `platforms` in a policy rule.",
	},
	report.Unconstrained: {
		Cause: "The policy lets an image lack a platform that the release supports, and nothing keeps its pod off " +
			"such nodes. In a mixed cluster it fails whenever the scheduler picks one.",
		Example: `
images:
  - match: ghcr.io/acme/legacy
    platforms: [linux/amd64]    # and its pod has no nodeSelector`,
		Remedy: "Give the pod a `nodeSelector` or a required node affinity on `kubernetes.io/arch` that admits only " +
			"what the image has.",
	},
	report.OLMLabels: {
		Cause: "OLM offers an operator only on the platforms in its ClusterServiceVersion's labels, and takes no " +
			"labels to mean linux/amd64. Omitting a required platform is an error. Omitting one that all its " +
			"images have is a warning.",
		Example: `
metadata:
  labels:
    operatorframework.io/arch.amd64: supported    # but no arch.arm64`,
		Remedy: "Add `operatorframework.io/arch.ARCH: supported` for each architecture, amd64 included: once there is " +
			"one such label, the default no longer applies.",
	},
	report.OLMRelatedImages: {
		Cause: "Tools that mirror an operator for a disconnected cluster copy the images in `spec.relatedImages`. " +
			"This ClusterServiceVersion has that list, and deploys an image that is not in it.",
		Example: `
relatedImages:
  - name: manager
    image: ghcr.io/acme/operator:1.4.0    # but not its proxy sidecar`,
		Remedy: "Add the image to `spec.relatedImages`, spelled as the deployment spells it.",
	},
	report.Unexplained: {
		Cause: "From `archcheck diagnose`: a pod is not running, and its images and placement do not account for it. " +
			"The finding passes on what the cluster says, so that a stuck pod is never reported as healthy.",
		Example: `
0/3 nodes are available: 3 Insufficient memory.`,
		Remedy: "Follow the cluster's own message, with `kubectl describe pod` and `kubectl logs --previous`.",
	},
	report.Unreadable: {
		Cause: "A file, chart or kustomization in a folder cannot be read or built, so its images are unknown. The " +
			"rest of the folder is checked, and the exit code is 2. This check cannot be switched off or waived.",
		Example: `
charts/api fails to render: database.password is required`,
		Remedy: "Mend it. If a chart needs values, give it a profile in the policy. If it is no part of the release, " +
			"add its path to the policy's `exclude`.",
	},
	report.Unresolved: {
		Cause: "An input points at a release that could not be followed, or archcheck gave up before the end, so " +
			"some images are unknown. If nothing else fails, the exit code is 3. A policy can make it a warning, " +
			"but cannot switch it off or waive it.",
		Example: `
A HelmRelease names a HelmRepository that no target defines.`,
		Remedy: "Add what is missing to the targets, or render that release yourself and check the output. To accept " +
			"the gap, set `checks: {unresolved: warning}` in the policy.",
	},
	report.PullSecret: {
		Cause: "A pod pulls a private image, and neither it nor its service account has a pull secret, while another " +
			"pod of the release has one. Hooks and jobs are the usual ones to be left out.",
		Example: `
Deployment api  imagePullSecrets: [{name: registry}]
Job migrate     the same private image, and no imagePullSecrets`,
		Remedy: "Give the pod, or its service account, the `imagePullSecrets` that the others have.",
	},
	report.PlatformDropped: {
		Cause: "With `--baseline` or `--since`: the earlier release of a repository served a platform that this one " +
			"does not. The platform is not required, but somebody may run on it.",
		Example: `
baseline  ghcr.io/acme/app:1.3.0  amd64, arm64, s390x
now       ghcr.io/acme/app:1.4.0  amd64, arm64`,
		Remedy: "Build the platform and add it with `archcheck assemble`, or tell your users that it is gone.",
	},
	report.TagMoved: {
		Cause: "With `--baseline`: a tag that is a full version has another digest than it had. Nodes that pulled it " +
			"earlier run another image than those that pull it now. Tags such as `1.4` and `latest` may move.",
		Example: `
baseline  ghcr.io/acme/app:1.4.0  sha256:1f0c…
now       ghcr.io/acme/app:1.4.0  sha256:9be2…`,
		Remedy: "Find out who moved it. If it was a repair, renew the baseline. Otherwise move it back with " +
			"`archcheck retag --force`, and publish the change as a new version.",
	},
	report.LayerMismatch: {
		Cause: "The manifest and the config count their layers differently or, with `--deep`, a layer's content is " +
			"not what its `diff_id` says. Runtimes download such an image, and then refuse to unpack it.",
		Example: `
manifest  3 layers
config    2 diff_ids`,
		Remedy: "Build and push that platform again. Suspect any step that edits a manifest or a config after the build.",
	},
	report.OLMDisconnected: {
		Cause: "A ClusterServiceVersion says that it works in a disconnected cluster, and names an image by tag. " +
			"Such a cluster's mirror rules usually apply only to pulls by digest.",
		Example: `
features.operators.openshift.io/disconnected: "true"
image: ghcr.io/acme/operator:1.4.0`,
		Remedy: "Pin each image by digest, as `make bundle USE_IMAGE_DIGESTS=true` does, or withdraw the annotation.",
	},
}
