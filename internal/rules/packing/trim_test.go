package packing_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/rules/packing"
)

func each[T any](list []T, f func(T) T) []T {
	mapped := make([]T, len(list))
	for i := range list {
		mapped[i] = f(list[i])
	}
	return mapped
}

func trimmed(s snapshot) snapshot {
	return snapshot{
		Nodes: each(s.Nodes, func(n packing.Node) packing.Node {
			n.Pods = each(n.Pods, packing.TrimPod)
			return n
		}),
		Pending:        each(s.Pending, packing.TrimPod),
		DaemonSets:     each(s.DaemonSets, packing.TrimDaemonSet),
		Claims:         each(s.Claims, packing.TrimClaim),
		Volumes:        each(s.Volumes, packing.TrimVolume),
		StorageClasses: each(s.StorageClasses, packing.TrimStorageClass),
		Namespaces:     each(s.Namespaces, packing.TrimNamespace),
		Groups:         s.Groups,
	}
}

// describe spells a plan with names for pods, so that plans for copies of them compare.
func describe(plan packing.Plan) string {
	var b strings.Builder
	for _, g := range plan.Growth {
		fmt.Fprintln(&b, "add", g.Group, g.Add, g.Spare, g.Passed)
		for _, p := range g.Pods {
			fmt.Fprintln(&b, " for", p.Name)
		}
	}
	for _, p := range plan.Placements {
		fmt.Fprintln(&b, "place", p.Pod.Name, p.Node, p.Group, p.Stage)
	}
	for _, u := range plan.Unplaced {
		fmt.Fprintln(&b, "leave", u.Pod.Name, u.Problem, u.Reasons)
	}
	return b.String()
}

func TestATrimmedPodKeepsWhatIsReadAndNoMore(t *testing.T) {
	p := pod("web-1", "cpu=1", sidecar("cpu=1"), hostPort(80, "", ""), mounts("data"), ofDaemonSet("web"), terminating,
		spreads(zone, func(c *constraint) { c.WhenUnsatisfiable = corev1.ScheduleAnyway }))
	p.UID, p.ResourceVersion, p.CreationTimestamp, p.Spec.NodeName = "u", "7", metav1.Unix(1, 0), "a-1"
	meta, claims := p.ObjectMeta, p.Spec.Volumes
	p.Annotations, p.ManagedFields = pairs("last-applied=long"), []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}
	p.Spec.Containers[0].Env = []corev1.EnvVar{{Name: "TOKEN", Value: "secret"}}
	p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	affinityOf(p).PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution = []corev1.WeightedPodAffinityTerm{{Weight: 1}}
	p.Spec.Affinity.NodeAffinity = nil
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.2", Conditions: []corev1.PodCondition{scheduled, {Type: corev1.PodInitialized}, ready}}
	p.Status.Conditions[0].Message, p.Status.Conditions[0].LastTransitionTime = "0/3 nodes are available", metav1.Unix(2, 0)

	assert.Empty(t, cmp.Diff(&corev1.Pod{
		ObjectMeta: meta,
		Spec: corev1.PodSpec{NodeName: "a-1", Volumes: claims, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: list("cpu=2")},
			Ports:     []corev1.ContainerPort{{HostPort: 80, HostIP: "0.0.0.0", Protocol: corev1.ProtocolTCP}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{scheduled, ready}},
	}, packing.TrimPod(p)))
}
