package kube

import (
	"reflect"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// rememberedControllers bounds what is kept for controllers that are long gone.
const rememberedControllers = 10_000

// sharedFields holds the parts of a trimmed pod that its controller's other pods are likely to have too.
type sharedFields struct {
	labels, nodeSelector map[string]string
	owners               []metav1.OwnerReference
	tolerations          []corev1.Toleration
	containers           []corev1.Container
	affinity             *corev1.Affinity
	conditions           []corev1.PodCondition
	spreads              []corev1.TopologySpreadConstraint
}

// sharingAmongSiblings returns the rule for one cache, in which the pods of a controller hold one copy of what they
// have in common.
func sharingAmongSiblings(rule CacheRule[*corev1.Pod]) CacheRule[*corev1.Pod] {
	var mu sync.Mutex
	byController := map[types.UID]*sharedFields{}
	return CacheRule[*corev1.Pod]{Index: rule.Index, Trim: func(whole *corev1.Pod) *corev1.Pod {
		pod := rule.Trim(whole)
		controller := metav1.GetControllerOfNoCopy(pod)
		if controller == nil {
			return pod
		}
		mu.Lock()
		defer mu.Unlock()
		last := byController[controller.UID]
		if last == nil {
			if len(byController) == rememberedControllers {
				clear(byController)
			}
			last = &sharedFields{}
			byController[controller.UID] = last
		}
		share(&pod.Labels, &last.labels)
		share(&pod.OwnerReferences, &last.owners)
		share(&pod.Spec.NodeSelector, &last.nodeSelector)
		share(&pod.Spec.Tolerations, &last.tolerations)
		share(&pod.Spec.Containers, &last.containers)
		share(&pod.Spec.Affinity, &last.affinity)
		share(&pod.Spec.TopologySpreadConstraints, &last.spreads)
		share(&pod.Status.Conditions, &last.conditions)
		return pod
	}}
}

// share replaces a value with the last one if the two are equal, and otherwise makes it the last.
func share[T any](value, last *T) {
	if reflect.DeepEqual(value, last) {
		*value = *last
	} else {
		*last = *value
	}
}
