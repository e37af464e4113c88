package drainer

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// loggedVolumes is more than a node has room for pods, and keeps an event within its commit.
const loggedVolumes = 1000

// volumeFinder keeps the index of local volumes from one change of a volume or a Node to the next. It is safe for concurrent use.
type volumeFinder struct {
	current atomic.Bool
	mu      sync.Mutex
	volumes *pods.LocalVolumes
}

func (f *volumeFinder) outdate() { f.current.Store(false) }

func (d *drainer) withVolumes(use func(*pods.LocalVolumes)) {
	f := &d.volumes
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.current.Swap(true) {
		f.volumes = pods.NewLocalVolumes(d.Volumes.All(), d.nodes.All, d.claims.Get)
	}
	use(f.volumes)
}

func (t *turn) localVolumes(n *group.Node, node *corev1.Node) (local []*v1.LocalVolume) {
	t.withVolumes(func(volumes *pods.LocalVolumes) { local = kube.LocalVolumesOf(volumes, t.g, n, node) })
	return local
}

// inspect records what has changed on the nodes, and returns the names of those. It looks at all nodes when the scheduler
// asks. Otherwise it looks only for protections, and only on the nodes that have one or are being drained.
func (t *turn) inspect() sets.Set[string] {
	g, reported := t.g, sets.New[string]()
	asked, hasZones := g.Inspection.Requested, len(g.RevisionForNewNodes().GetZones()) > 1
	for _, n := range g.Select(func(n *group.Node) bool {
		return n.Joined && n.Machine == group.MachineRunning && !n.ReadyToDelete() && !g.Deleting() && (asked || n.Findings.Protects() || n.Draining())
	}) {
		found := &v1.NodeInspected{Held: n.Findings.Held, Empty: n.Findings.Empty, ZonalVolumes: n.Findings.ZonalVolumes}
		if asked && n.Active() && !n.Unneeded {
			found.Held, found.Empty = t.inspectPods(n)
			found.ZonalVolumes = hasZones && (g.Stale(n) || g.Surplus > 0 || n.PreemptionAnnounced()) && slices.ContainsFunc(t.pods.Indexed(n.Name), t.hasZonalVolume)
		}
		node := t.nodeOf(n)
		t.withVolumes(func(volumes *pods.LocalVolumes) {
			if local := volumes.Keeping(n.Name, node, func() map[string]string { return kube.SharedLabels(g, n) }); len(local) > 0 {
				found.LocalVolume, found.LocalVolumeCount = local[0], int32(len(local))
			}
		})
		if found.DoNotDisrupt = node != nil && pods.NodeHold(node, t.clock) != nil; !asked {
			t.delayLifting(n.Findings, found)
		}
		if !group.FindingsOf(found).Equal(n.Findings) {
			reported.Insert(n.Name)
			t.step.Record(n.Name, found)
		}
	}
	if asked {
		t.step.Record("", &v1.InspectionFinished{})
	}
	return reported
}

// delayLifting keeps the log's protections until the group has been quiet for a moment. Two drainers whose caches differ would
// otherwise answer each other without a pause.
func (t *turn) delayLifting(known group.Findings, found *v1.NodeInspected) {
	if !known.Protects() || group.FindingsOf(found).Equal(known) || !t.step.Before(t.g.LastCommitAt.Add(time.Second)) {
		return
	}
	if found.DoNotDisrupt = found.GetDoNotDisrupt() || known.DoNotDisrupt; known.LocalVolume != nil {
		found.LocalVolume, found.LocalVolumeCount = known.LocalVolume, int32(known.LocalVolumeCount)
	}
}

// inspectPods leaves out what can't change the scheduler's choice, since each finding is an event.
func (t *turn) inspectPods(n *group.Node) (held, empty bool) {
	shrinks := t.g.Surplus > 0
	if !shrinks && !t.g.Outdated(n) && !n.Expired {
		return false, false
	}
	movable := slices.DeleteFunc(t.pods.Indexed(n.Name), func(pod *corev1.Pod) bool { return !pods.IsMovable(pod) })
	return slices.ContainsFunc(movable, t.wouldHold), shrinks && len(movable) == 0
}

func (t *turn) hasZonalVolume(pod *corev1.Pod) bool {
	return pods.IsMovable(pod) && slices.ContainsFunc(pods.LastingClaims(pod), func(key string) bool {
		claim := t.claims.Get(key)
		if claim == nil {
			return false
		}
		volume := t.Volumes.Get(claim.Spec.VolumeName)
		return volume != nil && pods.IsZonal(volume)
	})
}

// wouldHold reports whether a drain would have to wait for the pod, and for more than a successor's start.
func (t *turn) wouldHold(pod *corev1.Pod) bool {
	// No deadline here is worth another decision.
	if pods.Hold(pod, pods.Clock{Log: &group.Deadlines{Now: t.step.Now}, Ahead: t.clock.Ahead}) != nil {
		return true
	}
	return pods.Eviction(pod, t.allowance.budgets.Of(pod)).IsLasting() && !t.maySurge(pod)
}
