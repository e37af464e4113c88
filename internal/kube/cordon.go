package kube

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// AnnotationCordon lists what Drover set on a Node, so that it lifts nothing that an administrator set.
const (
	AnnotationCordon = "drover.dev/cordon"

	CordonUnschedulable = "unschedulable"
	CordonLoadBalancers = "load-balancers"
)

// CordonedByDrover reports whether the Node would take pods if Drover lifted its own cordon.
func CordonedByDrover(node *corev1.Node) bool {
	return node.Spec.Unschedulable && slices.Contains(strings.Fields(node.Annotations[AnnotationCordon]), CordonUnschedulable)
}
