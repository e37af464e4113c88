package pods

import (
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

// The kinds of workload that Drover knows more of than their pods.
const (
	DeploymentKind  = "Deployment"
	StatefulSetKind = "StatefulSet"
	replicaSetKind  = "ReplicaSet"
	jobKind         = "Job"
)

// Workload is what keeps a number of like pods running. A kind outside the group apps has its group after a dot.
type Workload struct{ Kind, Namespace, Name string }

// String returns the workload's name in the log, such as "Deployment shop/web".
func (w Workload) String() string { return w.Kind + " " + w.Key() }

// Key returns namespace/name.
func (w Workload) Key() string { return w.Namespace + "/" + w.Name }

// ParseWorkload reads what String returned.
func ParseWorkload(text string) (w Workload) {
	w.Kind, text, _ = strings.Cut(text, " ")
	w.Namespace, w.Name, _ = strings.Cut(text, "/")
	return w
}

// WorkloadOf returns the workload of a pod, a released one too. It finds none for a pod that belongs to its node, to a Job
// or to nobody, since no other pod has to be ready in its place.
func WorkloadOf(pod *corev1.Pod) (_ Workload, found bool) {
	owner, hash := metav1.GetControllerOfNoCopy(pod), pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey]
	if IsReleased(pod) {
		owner, hash = formerController(pod), pod.Annotations[AnnotationReleasedHash]
	}
	if owner == nil || owner.Kind == jobKind || BelongsToNode(pod) {
		return Workload{}, false
	}
	w := Workload{owner.Kind, pod.Namespace, owner.Name}
	if apiGroup, _, grouped := strings.Cut(owner.APIVersion, "/"); grouped && apiGroup != appsv1.GroupName {
		w.Kind += "." + apiGroup
	}
	// A Deployment names each of its ReplicaSets after itself and the hash.
	if name, ofDeployment := strings.CutSuffix(w.Name, "-"+hash); w.Kind == replicaSetKind && ofDeployment {
		w.Kind, w.Name = DeploymentKind, name
	}
	return w, true
}

// HasFixedTemplate reports whether the pod's workload is a Deployment, a ReplicaSet or a StatefulSet, so that its replacement
// is just like it. An operator may give the next pod another node.
func HasFixedTemplate(pod *corev1.Pod) bool {
	w, _ := WorkloadOf(pod)
	return w.Kind == DeploymentKind || w.Kind == replicaSetKind || w.Kind == StatefulSetKind
}

// Replicas returns how many pods a Deployment or StatefulSet with this metadata and spec.replicas wants.
func Replicas(meta *metav1.ObjectMeta, replicas *int32) int {
	if meta.DeletionTimestamp != nil {
		return 0
	}
	return int(ptr.Deref(replicas, 1))
}
