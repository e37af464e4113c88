package autoscaler

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/packing"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// retryRemovalAfter is the least time until a node whose removal was called off is named again.
const retryRemovalAfter = time.Minute

// usage knows since when each node has been little used. It is kept in memory alone: after a restart the delays begin
// again, and a node stays longer rather than shorter.
type usage struct {
	nodes map[string]*nodeUsage

	mu sync.Mutex
	// touched has the nodes that have changed, or whose pods have, since the last update.
	touched map[string]bool
}

type nodeUsage struct {
	known, empty bool
	share        float64
	lowSince     time.Time
	chosenAt     time.Time
}

// candidate is a node that has been little used for its group's delay.
type candidate struct {
	group  *group.Group
	node   *group.Node
	object *corev1.Node
	share  float64
}

func newUsage() *usage { return &usage{touched: map[string]bool{}} }

func (u *usage) touch(node string) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.touched[node] = true
}

func (u *usage) takeTouched() map[string]bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	touched := u.touched
	u.touched = map[string]bool{}
	return touched
}

// restartDelays starts the nodes' delays again, in case they stay after all.
func (u *usage) restartDelays(nodes []string, now time.Time) {
	for _, name := range nodes {
		u.nodes[name] = &nodeUsage{chosenAt: now}
	}
}

// update returns the candidates for a scale-in. It adds up only the pods of the nodes that were touched.
func (u *usage) update(s *clusterState) (idle []candidate) {
	touched, before := u.takeTouched(), u.nodes
	u.nodes = make(map[string]*nodeUsage, len(before))
	for _, g := range s.autoscaled {
		settings := g.Spec.GetAutoscaling()
		if settings.GetMode() != v1.NodeGroupAutoscalingSpec_ON {
			continue
		}
		for _, n := range g.Nodes {
			used := before[n.Name]
			if used == nil {
				used = &nodeUsage{}
			}
			u.nodes[n.Name] = used
			object := kube.Own(s.nodes.Get(n.Name), n.Identity())
			if object == nil || !n.Available() || n.Unneeded {
				*used = nodeUsage{chosenAt: used.chosenAt}
				continue
			}
			if !used.known || touched[n.Name] {
				pods := s.Pods.Indexed(n.Name)
				used.known, used.share, used.empty = true, packing.Utilization(object, pods), packing.IsEmpty(pods)
			}
			if used.idle(s, g) && int64(g.Target()) > settings.GetMinNodeCount() {
				idle = append(idle, candidate{g, n, object, used.share})
			}
		}
	}
	return idle
}

func (u *nodeUsage) idle(s *clusterState, g *group.Group) bool {
	if !u.empty && u.share >= g.ScaleInThreshold() {
		u.lowSince = time.Time{}
		return false
	}
	u.lowSince = group.Earlier(u.lowSince, s.Now)
	return !s.Before(group.Later(u.lowSince.Add(g.ScaleInDelay()), u.chosenAt.Add(retryRemovalAfter)))
}
