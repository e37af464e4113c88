package kube

import (
	"encoding/json"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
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
	// The maps are always present, because a patch that drops a whole map also drops keys that before lacks.
	return json.Marshal(map[string]any{
		"metadata": map[string]any{
			"resourceVersion": resourceVersion,
			"labels":          orEmpty(node.Labels),
			"annotations":     orEmpty(node.Annotations),
		},
		"spec": corev1.NodeSpec{Taints: node.Spec.Taints, Unschedulable: node.Spec.Unschedulable},
	})
}

func orEmpty(values map[string]string) map[string]string {
	if values == nil {
		return map[string]string{}
	}
	return values
}
