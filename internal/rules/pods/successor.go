package pods

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	// AnnotationSuccessorFirst, set to "false" on a pod, has it evicted without a successor. "true" lets it get one even
	// under a budget that says not to move it.
	AnnotationSuccessorFirst = "drover.dev/successor-first"
	// A released pod has these two, with its pod-template-hash and the time of its release by the cluster's clock.
	AnnotationReleasedHash = "drover.dev/released-hash"
	AnnotationReleasedAt   = "drover.dev/released-at"
)

// Release takes a pod out of its ReplicaSet, which then starts a successor. Its other labels keep it in its Service and its
// budget. The ReplicaSet stays its owner, though not its controller, so that deleting the Deployment still deletes it.
func Release(pod *corev1.Pod, now time.Time) {
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationReleasedHash, pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey])
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, AnnotationReleasedAt, now.UTC().Format(time.RFC3339))
	delete(pod.Labels, appsv1.DefaultDeploymentUniqueLabelKey)
	metav1.GetControllerOfNoCopy(pod).Controller = new(false)
}

// TakeBack undoes Release. The ReplicaSet then has a pod too many, and deletes the one that isn't ready, or else the newer.
func TakeBack(pod *corev1.Pod) {
	metav1.SetMetaDataLabel(&pod.ObjectMeta, appsv1.DefaultDeploymentUniqueLabelKey, pod.Annotations[AnnotationReleasedHash])
	if owner := formerController(pod); owner != nil {
		owner.Controller = new(true)
	}
	delete(pod.Annotations, AnnotationReleasedHash)
	delete(pod.Annotations, AnnotationReleasedAt)
}

// IsReleased reports whether Release has taken the pod out of its ReplicaSet.
func IsReleased(pod *corev1.Pod) bool {
	return metav1.HasAnnotation(pod.ObjectMeta, AnnotationReleasedHash) && metav1.GetControllerOfNoCopy(pod) == nil
}

// ReleasedAt returns the time that Release was given. One that can't be read is long ago.
func ReleasedAt(pod *corev1.Pod) time.Time {
	at, _ := time.Parse(time.RFC3339, pod.Annotations[AnnotationReleasedAt])
	return at
}

func formerController(pod *corev1.Pod) *metav1.OwnerReference {
	if i := slices.IndexFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == replicaSetKind }); i >= 0 {
		return &pod.OwnerReferences[i]
	}
	return nil
}

// OptsOut reports whether the pod asks to be evicted without regard to the others of its workload.
func OptsOut(pod *corev1.Pod) bool { return pod.Annotations[AnnotationSuccessorFirst] == "false" }

// MaySurge reports whether a successor may run beside the pod. DeploymentOf and claimOf find an object by namespace/name, or
// return nil.
func MaySurge(pod *corev1.Pod, budgets []*policyv1.PodDisruptionBudget, deploymentOf func(key string) *appsv1.Deployment, claimOf func(key string) *corev1.PersistentVolumeClaim) bool {
	workload, _ := WorkloadOf(pod)
	if workload.Kind != DeploymentKind || OptsOut(pod) || !allowsSurge(deploymentOf(workload.Key())) || len(budgets) > 1 {
		return false
	}
	if len(budgets) == 1 && (saysDoNotMove(budgets[0]) && pod.Annotations[AnnotationSuccessorFirst] != "true" || selectsByHash(budgets[0])) {
		return false
	}
	return !slices.ContainsFunc(pod.Spec.Volumes, func(volume corev1.Volume) bool {
		if source := volume.PersistentVolumeClaim; source != nil {
			return !isShared(claimOf(pod.Namespace+"/"+source.ClaimName), source.ReadOnly)
		}
		return isInlineDisk(&volume)
	})
}

// NeedsAllReplicas reports whether the pod's one budget is met, and would allow its eviction only with a pod to spare.
func NeedsAllReplicas(budgets []*policyv1.PodDisruptionBudget) bool {
	return len(budgets) == 1 && BudgetVerdict(budgets[0]) == NeverAllows && budgets[0].Status.DesiredHealthy > 0 &&
		budgets[0].Status.CurrentHealthy >= budgets[0].Status.DesiredHealthy
}

func allowsSurge(deployment *appsv1.Deployment) bool {
	if deployment == nil {
		return false
	}
	strategy := deployment.Spec.Strategy
	return strategy.Type != appsv1.RecreateDeploymentStrategyType && (strategy.RollingUpdate == nil || !isZero(strategy.RollingUpdate.MaxSurge))
}

func isZero(value *intstr.IntOrString) bool {
	return value != nil && strings.TrimSuffix(value.String(), "%") == "0"
}

// saysDoNotMove reports whether the budget forbids every eviction however many replicas there are.
func saysDoNotMove(budget *policyv1.PodDisruptionBudget) bool {
	return isZero(budget.Spec.MaxUnavailable) || budget.Spec.MinAvailable != nil && budget.Spec.MinAvailable.String() == "100%"
}

// selectsByHash reports whether a release would take the pod out of the budget.
func selectsByHash(budget *policyv1.PodDisruptionBudget) bool {
	requirements, _ := ParseSelector(budget.Spec.Selector).Requirements()
	return slices.ContainsFunc(requirements, func(r labels.Requirement) bool { return r.Key() == appsv1.DefaultDeploymentUniqueLabelKey })
}

func isShared(claim *corev1.PersistentVolumeClaim, readOnly bool) bool {
	if claim == nil {
		return false
	}
	modes := claim.Spec.AccessModes
	return slices.Contains(modes, corev1.ReadWriteMany) || slices.Contains(modes, corev1.ReadOnlyMany) && (readOnly || len(modes) == 1)
}

// isInlineDisk reports whether the pod names a block device itself, which one node at a time can mount.
func isInlineDisk(v *corev1.Volume) bool {
	return v.ISCSI != nil || v.FC != nil || v.RBD != nil || v.Cinder != nil || v.GCEPersistentDisk != nil || v.AWSElasticBlockStore != nil ||
		v.AzureDisk != nil || v.VsphereVolume != nil || v.PortworxVolume != nil
}
