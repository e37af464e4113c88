package kube

import (
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// NodePatch returns the JSON merge patch that PatchNode writes. It carries before's resource version.
func NodePatch(before, after *corev1.Node) ([]byte, error) {
	// The version is on one side only, so that it is part of the difference.
	from, err := patchableFields(before, "")
	if err != nil {
		return nil, err
	}
	to, err := patchableFields(after, before.ResourceVersion)
	if err != nil {
		return nil, err
	}
	patch, err := jsonpatch.CreateMergePatch(from, to)
	if err != nil {
		return nil, fmt.Errorf("compare the versions of Node %s: %w", before.Name, err)
	}
	return patch, nil
}

func patchableFields(node *corev1.Node, resourceVersion string) ([]byte, error) {
	// Merge turns a nil map into an empty one. A patch that drops a whole map would also drop keys that before lacks.
	return json.Marshal(map[string]any{
		"metadata": map[string]any{
			"resourceVersion": resourceVersion,
			"labels":          labels.Merge(node.Labels, nil),
			"annotations":     labels.Merge(node.Annotations, nil),
		},
		"spec": corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
	})
}
