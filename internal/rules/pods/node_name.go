package pods

import (
	"bytes"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeNameOwnership is the least that a pod's managed fields say if it was created with spec.nodeName. A scheduler's
// binding leaves no such entry.
var NodeNameOwnership = []metav1.ManagedFieldsEntry{{
	Operation: metav1.ManagedFieldsOperationUpdate, FieldsType: "FieldsV1", FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:nodeName":{}}}`),
}}

// NamesItsNode reports whether the pod's controller created it on its node, and would do so again after an eviction. No scheduler
// is asked, so no cordon stops that. A Job's pod counts only if a drain doesn't let it finish.
func NamesItsNode(pod *corev1.Pod) bool {
	if !slices.ContainsFunc(pod.ManagedFields, ownsNodeName) {
		return false
	}
	_, found := WorkloadOf(pod)
	return found || ControllerKind(pod) == jobKind && pod.Annotations[AnnotationSafeToEvict] == "true"
}

func ownsNodeName(entry metav1.ManagedFieldsEntry) bool {
	// Every change of every pod passes here, and few need decoding.
	if !bytes.Contains(entry.FieldsV1.GetRawBytes(), []byte(`"f:nodeName"`)) {
		return false
	}
	var fields struct {
		Spec struct {
			NodeName *struct{} `json:"f:nodeName"`
		} `json:"f:spec"`
	}
	return json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) == nil && fields.Spec.NodeName != nil
}

// PassesCordon reports whether the pod's replacement can land on a cordoned node.
func PassesCordon(pod *corev1.Pod) bool { return ToleratesCordon(pod) || NamesItsNode(pod) }
