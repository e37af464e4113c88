package pods_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/pods"
)

func createdWith(fields string) edit {
	return func(p *corev1.Pod) {
		p.Spec.NodeName = "a-1"
		p.ManagedFields = []metav1.ManagedFieldsEntry{{Manager: "kubelet"}, {Manager: "creator", FieldsV1: metav1.NewFieldsV1(fields)}}
	}
}

func TestAPodNamesItsNodeOnlyIfAWorkloadCreatedItThere(t *testing.T) {
	withNodeName := createdWith(`{"f:metadata":{},"f:spec":{"f:containers":{},"f:nodeName":{}}}`)
	for name, c := range map[string]struct {
		pod   *corev1.Pod
		names bool
	}{
		"a ReplicaSet's":       {newPod(withNodeName), true},
		"an operator's":        {newPod(withNodeName, ownedBy("Cache")), true},
		"bound by a scheduler": {newPod(createdWith(`{"f:spec":{"f:containers":{}}}`)), false},
		"a label of that name": {newPod(createdWith(`{"f:metadata":{"f:labels":{"f:nodeName":{}}},"f:spec":{}}`)), false},
		"a Job's":              {newPod(withNodeName, ownedBy("Job")), false},
		"a safe Job's":         {newPod(withNodeName, ownedBy("Job"), annotated(pods.AnnotationSafeToEvict, "true")), true},
		"a DaemonSet's":        {newPod(withNodeName, ownedBy("DaemonSet")), false},
		"nobody's":             {newPod(withNodeName, func(p *corev1.Pod) { p.OwnerReferences = nil }), false},
	} {
		assert.Equal(t, c.names, pods.NamesItsNode(c.pod), name)
		assert.Equal(t, c.names, pods.NamesItsNode(pods.TrimPod(pods.TrimPod(c.pod))), "%s, trimmed", name)
	}
}
