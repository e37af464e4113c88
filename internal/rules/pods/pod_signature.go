package pods

import (
	"fmt"
	"hash/fnv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Signature is the same for the pods of one controller that ask the same of a node, bound or not, and trimmed or not.
func Signature(pod *corev1.Pod) uint64 {
	spec := trimPodSpec(pod)
	// The log has signatures, and a soft spread never keeps a pod off a node.
	spec.NodeName, spec.TopologySpreadConstraints = "", spreadConstraints(pod, corev1.DoNotSchedule)
	encoded, _ := spec.Marshal() // It can't fail.
	controller := ""
	if owner := metav1.GetControllerOfNoCopy(pod); owner != nil {
		controller = string(owner.UID)
	}
	return Hash(pod.Namespace, controller, string(encoded))
}

// Hash returns the same number for the same texts in every process.
func Hash(texts ...string) uint64 {
	hash := fnv.New64a()
	hash.Write(signature{}.texts(texts))
	return hash.Sum64()
}

// DependsOnOthers reports whether the places of other pods decide where the pod may run.
func DependsOnOthers(pod *corev1.Pod) bool {
	return len(affinityTerms(pod))+len(antiAffinityTerms(pod))+len(spreadConstraints(pod, corev1.DoNotSchedule)) > 0
}

// SchedulerReason returns what the scheduler says of a pod that it can't bind, short enough for an event.
func SchedulerReason(pod *corev1.Pod) string {
	reason := Condition(pod, corev1.PodScheduled).Message
	// What follows these is about making room, and repeats the nodes.
	for _, tail := range []string{" preemption: ", " no new claims to deallocate", " still not schedulable"} {
		reason, _, _ = strings.Cut(reason, tail)
	}
	return fmt.Sprintf("%.400s", strings.TrimSuffix(strings.ToValidUTF8(reason, ""), "."))
}
