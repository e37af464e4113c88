package pods

import (
	"strconv"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Clock judges the times in pods, Nodes and budgets, which are by the cluster's clock, for a decision that goes by the log's.
type Clock struct {
	Log *group.Deadlines
	// Ahead is how far the cluster's clock is ahead of the log's.
	Ahead time.Duration
}

// Now returns the decision's time by the cluster's clock.
func (c Clock) Now() time.Time { return c.Log.Now.Add(c.Ahead) }

// Timestamp returns a time of the log as an object that was created then would have it. Kubernetes keeps whole seconds.
func (c Clock) Timestamp(logged time.Time) time.Time {
	return logged.Add(c.Ahead).Truncate(time.Second)
}

// Before reports whether a time of the cluster's is still ahead. If it is, it asks for another decision then.
func (c Clock) Before(deadline time.Time) bool { return c.Log.Before(deadline.Add(-c.Ahead)) }

// doNotDisrupt reads the annotation of an object that started at this time. A value that can't be read protects for good,
// since whoever wrote it meant to protect.
func doNotDisrupt(meta *metav1.ObjectMeta, started time.Time, clock Clock) *v1.DrainBlocked {
	value := meta.Annotations[AnnotationDoNotDisrupt]
	if on, err := strconv.ParseBool(value); value == "" || err == nil && !on {
		return nil
	}
	hold := &v1.DrainBlocked{Kind: v1.DrainBlocked_DO_NOT_DISRUPT}
	if limit, err := time.ParseDuration(value); err == nil {
		if !clock.Before(started.Add(limit)) {
			return nil
		}
		hold.Until, hold.Paces = timestamppb.New(started.Add(limit-clock.Ahead)), true
	}
	return hold
}

// NodeHold returns what the Node's own do-not-disrupt says, or nil. A duration runs from the Node's creation.
func NodeHold(node *corev1.Node, clock Clock) *v1.DrainBlocked {
	return doNotDisrupt(&node.ObjectMeta, node.CreationTimestamp.Time, clock)
}

// Hold returns why a pod that is to move may not be evicted yet, whatever its budget says, or nil. A duration in
// do-not-disrupt runs from the pod's start.
func Hold(pod *corev1.Pod, clock Clock) *v1.DrainBlocked {
	started := group.Later(pod.CreationTimestamp.Time, ptr.Deref(pod.Status.StartTime, metav1.Time{}).Time)
	hold := doNotDisrupt(&pod.ObjectMeta, started, clock)
	switch {
	case hold != nil, pod.Annotations[AnnotationSafeToEvict] == "true", IsReleased(pod):
		return hold
	case ControllerKind(pod) == "":
		return &v1.DrainBlocked{Kind: v1.DrainBlocked_NO_CONTROLLER}
	case ControllerKind(pod) == jobKind:
		return &v1.DrainBlocked{Kind: v1.DrainBlocked_JOB}
	default:
		return nil
	}
}
