// Package kubetest is the contract that every kube.Cluster passes.
package kubetest

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/drover-project/drover/internal/kube"
)

// Subject is a cluster under test, with the means to do there what its users would. Its Nodes have kubelets, under
// which a deleted pod uses its whole grace period.
type Subject struct {
	Cluster kube.Cluster
	// Create makes a Deployment, DaemonSet, Pod, PodDisruptionBudget, VolumeAttachment (with its status) or
	// PersistentVolumeClaim, and its namespace if that is new. The object has its kind set.
	Create func(t *testing.T, object runtime.Object)
	// TryPod returns the cluster's answer to the creation of a pod, which it need not keep.
	TryPod func(t *testing.T, pod *corev1.Pod) error
	// Delete deletes a PodDisruptionBudget or a VolumeAttachment.
	Delete func(t *testing.T, object runtime.Object)
	// MakeUnready sets a running pod's Ready condition to False, for good.
	MakeUnready func(t *testing.T, namespace, name string)
	// Events reads the Events of a pod.
	Events func(t *testing.T, pod *corev1.Pod) []*corev1.Event
}

// Run checks the contract. Its tests share the cluster, and each keeps to its own namespace and Nodes.
func Run(t *testing.T, subject Subject) {
	tests := map[string]func(scene){}
	for _, part := range []map[string]func(scene){nodeTests, nodeStatusTests, podTests, budgetTests, watchTests, tenancyTests, schedulingTests, contactTests} {
		maps.Copy(tests, part)
	}
	for i, name := range slices.Sorted(maps.Keys(tests)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tests[name](scene{Subject: subject, t: t, name: fmt.Sprintf("contract-%d", i)})
		})
	}
}
