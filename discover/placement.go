package discover

import (
	"cmp"
	"maps"
	"slices"

	"go.yaml.in/yaml/v3"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/archcheck/archcheck/internal/document"
	"github.com/archcheck/archcheck/internal/kube/owner"
)

// markOwned records what an object from a cluster says about its workload,
// beyond the pod spec.
func markOwned(refs []Reference, object *yaml.Node, kind string) {
	metadata := document.Get(object, "metadata")
	var meta metav1.ObjectMeta
	if document.Get(metadata, "ownerReferences") != nil {
		decodeFields(fieldsOf(metadata), &meta)
	}
	for _, ref := range refs {
		w := ref.Workload
		if w == nil {
			continue
		}
		// What a user wrote keeps its own kind, even if an operator owns it.
		madeByController := kind == "Pod" || kind == "ReplicaSet" || kind == "Job"
		if madeByController && len(meta.OwnerReferences) > 0 {
			w.OwnerKind, w.OwnerName = owner.Index(nil).Of(kind, &meta)
		}
		if kind == "Pod" {
			setByCluster := document.String(metadata, "uid") != "" || document.String(object, "status", "phase") != ""
			w.Live = len(meta.OwnerReferences) > 0 || setByCluster
		}
	}
}

// runtimeClasses holds the selector and tolerations of each RuntimeClass that
// the targets define.
type runtimeClasses map[string]corev1.PodSpec

func (c *runtimeClasses) add(object *yaml.Node) {
	var scheduling corev1.PodSpec // which has its two fields under the same names
	decodeFields(fieldsOf(document.Get(object, "scheduling")), &scheduling)
	if *c == nil {
		*c = runtimeClasses{}
	}
	(*c)[document.String(object, "metadata", "name")] = scheduling
}

// apply merges each class into the pods that name it, as admission does, and
// takes the name away.
func (c runtimeClasses) apply(refs []Reference) {
	for _, ref := range refs {
		if ref.Workload == nil || ref.Workload.Pod.RuntimeClassName == nil {
			continue
		}
		pod := &ref.Workload.Pod
		if class, ok := c[*pod.RuntimeClassName]; ok {
			ref.Workload.RuntimeClass = *pod.RuntimeClassName
			selector := map[string]string{}
			maps.Copy(selector, class.NodeSelector)
			maps.Copy(selector, pod.NodeSelector)
			pod.NodeSelector, pod.Tolerations, pod.RuntimeClassName = selector, append(pod.Tolerations, class.Tolerations...), nil
		}
	}
}

// serviceAccounts holds the pull secrets of each ServiceAccount that the targets
// define, by namespace and name.
type serviceAccounts map[[2]string][]corev1.LocalObjectReference

func (a *serviceAccounts) add(object *yaml.Node) {
	if *a == nil {
		*a = serviceAccounts{}
	}
	name := document.String(object, "metadata", "name")
	for _, item := range document.Items(object, "imagePullSecrets") {
		secret := corev1.LocalObjectReference{Name: document.String(item, "name")}
		for _, namespace := range []string{document.String(object, "metadata", "namespace"), anyNamespace} {
			key := [2]string{namespace, name}
			(*a)[key] = append((*a)[key], secret)
		}
	}
}

// anyNamespace stands for that of a pod which names none, and so may be in any.
const anyNamespace = "*"

// apply gives a pod that has no pull secrets those of its account, as admission does.
func (a serviceAccounts) apply(refs []Reference) {
	for _, ref := range refs {
		if ref.Workload == nil || len(ref.Workload.Pod.ImagePullSecrets) > 0 {
			continue
		}
		pod := &ref.Workload.Pod
		name := cmp.Or(pod.ServiceAccountName, pod.DeprecatedServiceAccount, "default")
		pod.ImagePullSecrets = slices.Concat(a[[2]string{cmp.Or(ref.Workload.Origin.Namespace, anyNamespace), name}], a[[2]string{"", name}])
	}
}
