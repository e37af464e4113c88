package memory

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/drover-project/drover/internal/rules/pods"
)

const hashLength = 10

// template makes the pods of one revision of a workload.
type template struct {
	hash    string
	example corev1.Pod
}

func hashOf(from *corev1.PodTemplateSpec) string {
	data, _ := json.Marshal(from) // Kubernetes' types always encode.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])[:hashLength]
}

func newTemplate(from *corev1.PodTemplateSpec, namespace, hashLabel string, owner *metav1.OwnerReference) template {
	t := template{hash: hashOf(from)}
	t.example = corev1.Pod{Spec: from.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace:       namespace,
		GenerateName:    owner.Name + "-",
		Labels:          labels.Merge(from.Labels, labels.Set{hashLabel: t.hash}),
		Annotations:     from.Annotations,
		OwnerReferences: []metav1.OwnerReference{*owner},
	}}
	return t
}

// setPodDefaults fills in those of the API server's defaults that bear on scheduling and eviction.
func setPodDefaults(spec *corev1.PodSpec) {
	if spec.TerminationGracePeriodSeconds == nil {
		spec.TerminationGracePeriodSeconds = new(int64(corev1.DefaultTerminationGracePeriodSeconds))
	}
	if spec.Priority == nil {
		spec.Priority = new(pods.BuiltInPriorities[spec.PriorityClassName])
	}
	*spec = pods.WithDefaultRequests(*spec)
}

// scaled turns a validated count or percentage into a count.
func scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp)
	return count
}

// orphan deletes the pods of a workload that remove takes out of the cluster.
func (c *Cluster) orphan(owned []*pod, remove func()) {
	c.recount(owned, remove)
	for _, p := range slices.Backward(owned) {
		c.deletePod(p, nil)
	}
}
