package kube

import (
	"cmp"
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// NodePatch returns the JSON merge patch that PatchNode writes. It carries before's resource version.
func NodePatch(before, after *corev1.Node) ([]byte, error) {
	return patchOf(before, after, func(node *corev1.Node, metadata map[string]any) map[string]any {
		return map[string]any{"metadata": metadata, "spec": corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable}}
	})
}

// PodPatch is NodePatch for PatchPod.
func PodPatch(before, after *corev1.Pod) ([]byte, error) {
	return patchOf(before, after, func(pod *corev1.Pod, metadata map[string]any) map[string]any {
		metadata["ownerReferences"] = pod.OwnerReferences
		return map[string]any{"metadata": metadata}
	})
}

// patchOf compares the objects' labels and annotations, and whatever else document adds to them.
func patchOf[T metav1.Object](before, after T, document func(object T, metadata map[string]any) map[string]any) ([]byte, error) {
	encode := func(object T, resourceVersion string) ([]byte, error) {
		// Merge turns a nil map into an empty one. A patch that drops a whole map would also drop keys that before lacks.
		return json.Marshal(document(object, map[string]any{
			"resourceVersion": resourceVersion, "labels": labels.Merge(object.GetLabels(), nil), "annotations": labels.Merge(object.GetAnnotations(), nil),
		}))
	}
	// The version is on one side only, so that it is part of the difference.
	from, fromErr := encode(before, "")
	to, toErr := encode(after, before.GetResourceVersion())
	if err := cmp.Or(fromErr, toErr); err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err != nil {
		return nil, fmt.Errorf("compare the versions of %s: %w", before.GetName(), err)
	}
	return patch, nil
}
