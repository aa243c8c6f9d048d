// Package owner traces a pod to the object that its user wrote.
package owner

import (
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/archcheck/archcheck/internal/document"
)

type objectKey struct{ kind, namespace, name string }

// Index gives the owner of each object in a dump that stands between a pod
// and what its user wrote. It is nil for one that has no owner. A nil Index
// knows no object.
type Index map[objectKey]*metav1.OwnerReference

// Add records an object, if it is of a kind that stands between.
func (o Index) Add(kind string, metadata *yaml.Node) {
	if kind != "ReplicaSet" && kind != "ReplicationController" && kind != "Job" {
		return
	}
	var references []metav1.OwnerReference
	if document.Decode(document.Get(metadata, "ownerReferences"), &references) == nil {
		o[objectKey{kind, document.String(metadata, "namespace"), document.String(metadata, "name")}] = controller(references)
	}
}

func controller(references []metav1.OwnerReference) *metav1.OwnerReference {
	for i, reference := range references {
		if reference.Controller != nil && *reference.Controller {
			return &references[i]
		}
	}
	if len(references) > 0 {
		return &references[0]
	}
	return nil
}

// templateHash matches the suffix that a Deployment gives its ReplicaSets,
// whose alphabet has no vowels.
var templateHash = regexp.MustCompile(`^[bcdfghjklmnpqrstvwxz2456789]{6,10}$`)

// Of returns the object that a user would edit to change the given one, which
// may be that itself. Where a pod's ReplicaSet or Job is not at hand, its name
// tells what made it.
func (o Index) Of(kind string, object *metav1.ObjectMeta) (ownerKind, ownerName string) {
	owner := controller(object.OwnerReferences)
	if owner == nil || owner.Kind == "Node" { // a static pod is edited as a file
		return kind, object.Name
	}
	if next, known := o[objectKey{owner.Kind, object.Namespace, owner.Name}]; next != nil {
		return next.Kind, next.Name
	} else if known {
		return owner.Kind, owner.Name
	}
	cut := strings.LastIndex(owner.Name, "-")
	stem, suffix := owner.Name[:max(cut, 0)], owner.Name[cut+1:]
	hash := object.Labels["pod-template-hash"]
	endsInHash := suffix == hash
	if hash == "" {
		endsInHash = templateHash.MatchString(suffix)
	}
	switch {
	case stem == "" || suffix == "":
	case owner.Kind == "ReplicaSet" && suffix == object.Labels["rollouts-pod-template-hash"]:
		return "Rollout", stem
	case owner.Kind == "ReplicaSet" && endsInHash:
		return "Deployment", stem
	case owner.Kind == "Job" && scheduledNear(suffix, object.CreationTimestamp.Time):
		return "CronJob", stem
	}
	return owner.Kind, owner.Name
}

// scheduledNear reports whether suffix is a time shortly before a pod was made,
// in minutes since 1970, which is how a CronJob names its Jobs.
func scheduledNear(suffix string, created time.Time) bool {
	minutes, err := strconv.ParseInt(suffix, 10, 32)
	return err == nil && created.Sub(time.Unix(minutes*60, 0)).Abs() < 30*24*time.Hour
}
