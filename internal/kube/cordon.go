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

// LiftCordon undoes the parts of a cordon that are Drover's.
func LiftCordon(node *corev1.Node) {
	ours := strings.Fields(node.Annotations[AnnotationCordon])
	if slices.Contains(ours, CordonUnschedulable) {
		node.Spec.Unschedulable = false
	}
	if slices.Contains(ours, CordonLoadBalancers) {
		delete(node.Labels, corev1.LabelNodeExcludeBalancers)
	}
	delete(node.Annotations, AnnotationCordon)
}

// HandOverCordon leaves the cordon for the administrator to lift. Drover still lifts the exclusion from load balancers.
func HandOverCordon(node *corev1.Node) {
	if slices.Contains(strings.Fields(node.Annotations[AnnotationCordon]), CordonLoadBalancers) {
		node.Annotations[AnnotationCordon] = CordonLoadBalancers
	} else {
		delete(node.Annotations, AnnotationCordon)
	}
}
