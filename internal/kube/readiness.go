package kube

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// NotReadyReason says why a Node of this template can't take workloads yet, or returns "". It leaves out the Ready
// condition's message, which may change with every heartbeat.
func NotReadyReason(template *v1.NodeTemplate, node *corev1.Node) string {
	switch ready := ReadyCondition(node); ready.Status {
	case corev1.ConditionTrue:
	case "":
		return "its kubelet has not reported"
	default:
		return fmt.Sprintf("Kubernetes says Ready=%.20s (%.100s)", ready.Status, ready.Reason)
	}
	for _, taint := range Taints(template.GetStartupTaints()) {
		if HasTaint(node.Spec.Taints, taint) {
			return "it has the startup taint " + taint.Key
		}
	}
	for _, name := range group.ReadyResources(template) {
		if amount := node.Status.Allocatable[corev1.ResourceName(name)]; amount.IsZero() {
			return "it does not advertise " + name
		}
	}
	for _, taint := range SetupTaints {
		if HasTaint(node.Spec.Taints, taint) {
			return "it has the taint " + taint.Key
		}
	}
	return ""
}
