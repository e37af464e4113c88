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
)

const hashLength = 10

var builtInPriorities = map[string]int32{"": 0, "system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

// template makes the pods of one revision of a workload.
type template struct {
	hash    string
	example corev1.Pod
	demand  *demand
}

func hashOf(from *corev1.PodTemplateSpec) string { return digest(from)[:hashLength] }

func newTemplate(from *corev1.PodTemplateSpec, namespace, hashLabel string, owner *metav1.OwnerReference) template {
	t := template{hash: hashOf(from), demand: demandOf(&from.Spec)}
	t.example = corev1.Pod{Spec: from.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace:       namespace,
		GenerateName:    owner.Name + "-",
		Labels:          labels.Merge(from.Labels, labels.Set{hashLabel: t.hash}),
		Annotations:     from.Annotations,
		OwnerReferences: []metav1.OwnerReference{*owner},
	}}
	return t
}

func digest(value any) string {
	data, _ := json.Marshal(value) // Kubernetes' types always encode.
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

// setPodDefaults fills in those of the API server's defaults that bear on scheduling and eviction.
func setPodDefaults(spec *corev1.PodSpec) {
	if spec.TerminationGracePeriodSeconds == nil {
		spec.TerminationGracePeriodSeconds = new(int64(corev1.DefaultTerminationGracePeriodSeconds))
	}
	if spec.Priority == nil {
		spec.Priority = new(builtInPriorities[spec.PriorityClassName])
	}
	for _, containers := range [][]corev1.Container{spec.InitContainers, spec.Containers} {
		for i := range containers {
			requestLimits(&containers[i].Resources, nil)
		}
	}
	if spec.Resources != nil {
		requestLimits(spec.Resources, effectiveRequests(spec))
	}
}

// requestLimits lets each limit stand in for a request that is neither there nor made elsewhere.
func requestLimits(resources *corev1.ResourceRequirements, elsewhere corev1.ResourceList) {
	for name, limit := range resources.Limits {
		_, here := resources.Requests[name]
		if _, there := elsewhere[name]; here || there {
			continue
		}
		if resources.Requests == nil {
			resources.Requests = corev1.ResourceList{}
		}
		resources.Requests[name] = limit
	}
}

// scaled turns a validated count or percentage into a count.
func scaled(value *intstr.IntOrString, total int, roundUp bool) int {
	count, _ := intstr.GetScaledValueFromIntOrPercent(value, total, roundUp)
	return count
}

// orphan deletes the pods of a workload that remove takes out of the cluster.
func (c *Cluster) orphan(pods []*pod, remove func()) {
	c.recount(pods, remove)
	for _, p := range slices.Backward(pods) {
		c.deletePod(p, nil)
	}
}
