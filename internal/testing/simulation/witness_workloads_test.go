package simulation

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// These are the witness's checks of what Drover owes to pods and their data.

func (w *witness) hasMachine(name string) bool {
	machines, err := w.cloud.Machines()
	require.NoError(w, err)
	return slices.ContainsFunc(machines, func(m *v1.SimMachine) bool { return m.GetName() == name })
}

func (w *witness) deletePod(pod *corev1.Pod, grace int64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	node := pod.Spec.NodeName
	switch {
	case grace == 0:
		assert.False(w, w.hasMachine(node), "budgets: %s is removed without grace, and the machine %s exists", pod.Name, node)
	case w.waived[node] && !w.forced[node]:
		serves := func(live *corev1.Pod) bool { return live.UID == pod.UID && pods.IsReady(live) }
		reports := slices.ContainsFunc(w.cluster.Nodes(), func(n *corev1.Node) bool { return n.Name == node && kube.KubeletReports(n) })
		assert.False(w, reports && slices.ContainsFunc(w.cluster.Pods(), serves), "budgets: the ready pod %s is deleted from %s without a timeout", pod.Name, node)
	default:
		assert.True(w, w.forced[node], "budgets: %s is deleted from %s, whose drain is neither timed out nor forced", pod.Name, node)
	}
	w.tally.add("a checked deletion of a pod")
}

// evict checks that solo, which has one replica, never loses it to a drain that could have waited. A cache that lags may
// show a pod as it was before it turned ready, or a successor that has failed since.
func (w *witness) evict(pod *corev1.Pod, evict func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	before := w.servingPods("solo")
	if err := evict(); err != nil || pod.Labels["app"] != "solo" || w.lagging || pods.OptsOut(pod) {
		return err
	}
	for _, g := range w.states {
		if n := g.Node(pod.Spec.NodeName); n != nil && !n.Lost() && g.Target() > 0 && pods.IsReady(pod) {
			assert.False(w, before > 0 && w.servingPods("solo") == 0, "last pod: the eviction of %s from %s leaves none ready", pod.Name, n.Name)
			w.tally.add("a checked eviction of a lone pod")
		}
	}
	return nil
}

// pin ties a volume to a node, unless its removal is decided.
func (w *witness) pin(g *drawnGroup, name string) {
	w.mu.Lock()
	n := w.states[g.id].Node(name)
	_, pinned := w.pinned[name]
	if pinned = pinned || n == nil || !n.Available(); !pinned {
		w.pinned[name] = n.Forced || w.states[g.id].Deleting() || w.states[g.id].Strategy.DeletesLocalVolumes
		w.tieVolume(name)
	}
	w.mu.Unlock()
}

func (w *witness) deleteMachine(name string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if givenUp, pinned := w.pinned[name]; pinned {
		assert.True(w, givenUp || !w.hasMachine(name), "data: %s is deleted with its local volume", name)
		w.tally.add("a checked loss of a volume")
	}
}

// deleteClaim relies on a claim having its node's name.
func (w *witness) deleteClaim(name string) {
	assert.False(w, w.hasMachine(name), "data: the claim %s is deleted before its machine", name)
}

// disrupt checks the cluster's limit, when g is about to take n out of service. It needs the lock.
func (w *witness) disrupt(g *group.Group, n *group.Node) {
	limit := int(g.Thresholds.GetMaxDisruptedNodes().GetCount())
	if limit == 0 || !n.Available() || g.Deletion.GetForce() {
		return
	}
	var out []string
	for id, other := range w.states {
		if id == g.ID {
			other = g
		}
		for _, taken := range other.Nodes {
			if taken.EverAvailable && !w.excused[taken.Name] && !taken.Lost() && (taken.Retired() || taken.Restarting()) && !other.Deletion.GetForce() {
				out = append(out, taken.Name)
			}
		}
	}
	assert.Less(w, len(out), limit, "limit across groups: %s is taken beside %v", n.Name, out)
	w.tally.add("a checked disruption")
}

// requireNoExtraPod holds once every drain has ended.
func (s *simulation) requireNoExtraPod() {
	for _, pod := range s.cluster.Pods() {
		assert.False(s, pods.IsReleased(pod) && pod.DeletionTimestamp == nil && s.witness.hasMachine(pod.Spec.NodeName), "extra pod: %s is left outside its ReplicaSet", pod.Name)
	}
}

// burden is a move that gives drains more to look after.
func (s *simulation) burden(g *drawnGroup) {
	move, names := oneOf(s.story, "solo", "solo", "volume", "volume", "hook", "bad image", "freeze", "thaw", "thaw", "remove"), g.machines()
	switch {
	case g.state().Deleting() || len(names) == 0:
		return
	case move == "solo":
		s.deploy("solo", 1)
	case move == "volume":
		s.witness.pin(g, oneOf(s.story, names...))
	case move == "hook":
		g.hooks = fmt.Sprintf("{name: wait, when: %s, timeout: 1m, on_timeout: CONTINUE}", oneOf(s.story, "BEFORE_READY", "BEFORE_DRAIN", "BEFORE_DELETE"))
		g.declare()
	case move == "bad image":
		s.deploy("picky", 2, "annotations: {sim.drover.dev/fails-on: team=t1}")
	case move == "freeze":
		s.freeze()
	case move == "thaw":
		s.thaw()
	case move == "remove" && !g.autoscaled && g.size > 2:
		if _, err := s.api.RemoveNode(s.Context(), &v1.NodeRequest{Name: oneOf(s.story, names...)}); err == nil {
			g.size--
		}
	}
	s.note(g.name, move)
}
