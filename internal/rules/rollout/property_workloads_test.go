package rollout_test

import (
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// These are the parts of the scheduler's property test that play what is on the nodes.

// burden plays the drainer's and the observer's news of a node, and reports whether there was any.
func (w world) burden(t *rapid.T, n *group.Node) bool {
	if !n.Joined || n.Machine != group.MachineRunning || n.ReadyToDelete() {
		return false
	}
	switch news := rapid.IntRange(0, 6).Draw(t, "burden"); {
	case news == 0:
		w.Record(n.Name, &v1.NodeInspected{LocalVolume: &v1.LocalVolume{Name: "disk"}, LocalVolumeCount: 1})
	case news == 1:
		w.Record(n.Name, &v1.NodeInspected{DoNotDisrupt: true})
	case news == 2:
		w.Record(n.Name, &v1.NodeInspected{Empty: rapid.Bool().Draw(t, "empty"), Held: rapid.Bool().Draw(t, "held")})
	case news == 3:
		w.Record(n.Name, &v1.SchedulingChanged{Cordoned: !n.Cordoned})
	case n.Draining() && n.Drain.Started() && w.WatchesWorkloadsOf(n):
		w.Record(n.Name, &v1.WorkloadsMoving{Workloads: []*v1.MovedWorkload{{Name: "Deployment shop/web", Pods: 1, Ready: 1, Replicas: 1}}})
	default:
		return false
	}
	return true
}

func (w world) playWorkloads(t *rapid.T) {
	switch news, moves := rapid.IntRange(0, 5).Draw(t, "workloads"), w.Watch.Drained(); {
	case news == 0 && len(w.Watch.Baselines) > 0:
		w.Record("", &v1.WorkloadsChecked{Unhealthy: []*v1.UnhealthyWorkload{{
			Name: "Deployment shop/web", Relapsed: rapid.Bool().Draw(t, "relapsed"), TimedOut: rapid.Bool().Draw(t, "timed out"),
		}}})
	case news == 1 && len(moves) > 0:
		w.Record(moves[0].Node, &v1.WorkloadsRecovered{})
	case news == 2 && w.Frozen:
		w.Record("", &v1.ClusterThawed{})
	case news == 2:
		w.Record("", &v1.ClusterFrozen{})
	default:
		w.FinishInspection()
	}
}

// liftBurdens does what status asks of a user, and lets the workloads recover.
func (w world) liftBurdens() {
	if w.Deleted {
		return
	}
	w.Record("", &v1.ClusterThawed{}, &v1.WorkloadsChecked{})
	for _, n := range w.Nodes {
		if n.Findings.Protects() && !n.ReadyToDelete() && n.Machine == group.MachineRunning {
			w.Record(n.Name, &v1.NodeInspected{})
		}
		if n.Cordoned && !n.ReadyToDelete() && n.Machine == group.MachineRunning {
			w.Record(n.Name, &v1.SchedulingChanged{})
		}
	}
}

func (w world) recoverWorkloads() {
	for _, move := range w.Watch.Drained() {
		w.Record(move.Node, &v1.WorkloadsRecovered{})
	}
}
