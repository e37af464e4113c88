package autoscaler

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/packing"
	"github.com/drover-project/drover/internal/rules/pods"
)

// successorLag is how long a controller gets to make a pod's successor, and Kubernetes to make that pod's claims.
const successorLag = 15 * time.Second

// keepRoomForSuccessors has the pods that a drain has let go count as running, until their successors must have shown up.
// Otherwise a scale-in would give their room away.
func (s *clusterState) keepRoomForSuccessors(snapshot packing.Snapshot) {
	for i := range snapshot.Nodes {
		n := &snapshot.Nodes[i]
		if !n.Leaving {
			continue
		}
		n.Pods = slices.Clone(n.Pods)
		for j, pod := range n.Pods {
			if s.successorIsDue(pod) {
				running := *pod
				running.DeletionTimestamp, running.Annotations = nil, maps.Clone(pod.Annotations)
				delete(running.Annotations, pods.AnnotationReleasedHash)
				n.Pods[j] = &running
			}
		}
	}
}

func (s *clusterState) successorIsDue(pod *corev1.Pod) bool {
	switch workload, found := pods.WorkloadOf(pod); {
	case !found:
		return false
	case pods.IsReleased(pod):
		return s.clock().Before(pods.ReleasedAt(pod).Add(successorLag))
	case pod.DeletionTimestamp == nil:
		return false
	default:
		// A StatefulSet or an operator waits until the old pod has gone.
		return workload.Kind != pods.DeploymentKind || s.clock().Before(pods.DeletedAt(pod).Add(successorLag))
	}
}

// awaitedNode returns a node that has lost all its pods to a scale-in, and waits until they have found others, or "".
func (s *clusterState) awaitedNode() string {
	for _, g := range s.managed {
		for _, n := range g.Select((*group.Node).RemovalOptional) {
			if n.Drain.Confirmation != nil && packing.IsEmpty(s.podsOn[n.Name]) {
				return n.Name
			}
		}
	}
	return ""
}
