package simulation

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/invariant"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const mostCommitsAtOnce = 500

// witness checks each commit and each effect as it happens, against what the provider and the cluster really have.
// From the log it takes only what was asked for and what is exempt.
type witness struct {
	*simulation

	mu      sync.Mutex
	commits []*v1.Commit
	times   []time.Time
	endless bool
	states  map[string]*group.Group
	// made has the provider ID of each requested node, or "" until it has a machine.
	made map[string]string
	// claims has the nodes that were taken out of service at the budget's cost.
	claims map[string]*claim
	// excused has the nodes whose absence is not Drover's doing.
	excused map[string]bool
	// forced has the nodes whose pods may be deleted.
	forced map[string]bool
	// shrunk has the groups whose target has been lowered since they were last at rest. Only those can have nodes to scale in.
	shrunk map[string]bool
	// waived has those whose unready pods may be deleted.
	waived map[string]bool
	// pinned has those with a local volume, and whether a user has given it up.
	pinned map[string]bool
}

// claim holds the fewest available nodes that a group has allowed itself since it took a node, whose cordon may come
// long after.
type claim struct {
	groupID string
	floor   int
	// others were available when the node was taken.
	others []*group.Node
}

func newWitness(s *simulation) *witness {
	return &witness{
		simulation: s, states: map[string]*group.Group{}, made: map[string]string{},
		claims: map[string]*claim{}, excused: map[string]bool{}, forced: map[string]bool{},
		shrunk: map[string]bool{}, waived: map[string]bool{}, pinned: map[string]bool{},
	}
}

func (w *witness) appendedAt(sequence uint64) time.Time {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.times[sequence-1]
}

// burstOf reports whether this instant has had so many commits. It needs the lock.
func (w *witness) burstOf(commits int) bool {
	first := len(w.times) - commits
	return first >= 0 && w.times[first].Equal(time.Now())
}

func (w *witness) busy() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.burstOf(4)
}

func (w *witness) excuse(names ...string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, name := range names {
		w.excused[name] = true
	}
}

func (w *witness) append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.endless && w.burstOf(mostCommitsAtOnce) {
		w.endless = true
		w.Errorf("progress: %d commits in one instant", mostCommitsAtOnce)
	}
	if w.endless {
		// The error makes the writers back off, so that time moves on and the story can end.
		return 0, errLostReply
	}
	sequence, err := w.log.Append(ctx, commit, after)
	if err != nil {
		return 0, err
	}
	w.commits, w.times = append(w.commits, commit), append(w.times, time.Now())
	before := w.states[commit.GetGroupId()]
	g, broken, err := invariant.Check(before, commit)
	for _, breach := range broken {
		w.Errorf("the log, at version %d: %v", commit.GetVersion(), breach)
	}
	if !assert.NoError(w, err) {
		return sequence, nil
	}
	w.states[g.ID], w.shrunk[g.ID] = g, before != nil && (g.Target() < before.Target() || w.shrunk[g.ID] && before.Reconciling)
	if slices.ContainsFunc(commit.GetEvents(), spendsBudget) {
		w.follow(before, commit)
	}
	w.lowerFloors(g)
	w.countMixedEvents(g, commit)
	for _, n := range g.Nodes {
		if n.ReplacementRequested {
			w.excused[n.Name] = true
		}
		if n.Drain.DeletesPods || g.Deletion.GetForce() {
			w.forced[n.Name] = true
		}
		if n.Drain.DeletesUnready {
			w.waived[n.Name] = true
		}
		if _, pinned := w.pinned[n.Name]; pinned && (n.Forced || g.Deleting() || g.Strategy.DeletesLocalVolumes || n.MachineLost()) {
			w.pinned[n.Name] = true
		}
	}
	return sequence, nil
}

func (w *witness) countMixedEvents(g *group.Group, commit *v1.Commit) {
	for _, event := range commit.GetEvents() {
		switch {
		case event.GetSwapConfirmed() != nil && g.Swap != nil:
			w.tally.add("a swap for " + g.Swap.GetReason().String())
		case event.GetSwapEnded().GetFailure() != "":
			w.tally.add("a swap that is given up")
		case event.GetNodeRequested().GetChoice() != "":
			w.tally.add("a fallback")
		case event.GetNodeExpired() != nil:
			w.tally.add("an expired node")
		}
	}
}

func spendsBudget(event *v1.Event) bool { return event.GetNodeRequested() != nil || takesNode(event) }

func takesNode(event *v1.Event) bool {
	return event.GetNodeRetired() != nil || event.GetRestartRequested() != nil || event.GetNodeHeldBack() != nil
}

func (w *witness) follow(before *group.Group, commit *v1.Commit) {
	draft, err := group.Begin(before, commit)
	for _, event := range commit.GetEvents() {
		if !assert.NoError(w, err) {
			return
		}
		g, name := &draft.Group, event.GetNode()
		if event.GetNodeRequested() != nil {
			w.request(g, name)
		}
		if n := g.Node(name); takesNode(event) {
			w.disrupt(g, n)
			delete(w.claims, name)
			if n.Available() && !n.ReplacementRequested {
				w.claims[name] = &claim{groupID: g.ID, floor: g.Target(), others: g.Select((*group.Node).Available)}
			}
		}
		err = draft.Apply(event)
		w.lowerFloors(g)
	}
}

func (w *witness) lowerFloors(g *group.Group) {
	_, maxUnavailable := g.Strategy.Limits(g.Target())
	if slices.ContainsFunc(g.Nodes, (*group.Node).Restarting) {
		maxUnavailable = max(1, maxUnavailable)
	}
	for name, c := range w.claims {
		if c.groupID == g.ID {
			if c.floor = min(c.floor, g.Target()-g.WantedSpares()-maxUnavailable); g.Node(name) == nil {
				delete(w.claims, name)
			}
		}
	}
}

// request checks the surge against the machines that the provider has, and those that it is yet to make.
func (w *witness) request(g *group.Group, name string) {
	machines, err := w.cloud.Provider.List(w.Context(), "test", "dev")
	assert.NoError(w, err)
	counted := map[string]bool{}
	for _, n := range g.Select((*group.Node).Pending) {
		counted[n.Name] = true
	}
	for _, machine := range machines {
		// The provisioner may be making the machines of this very commit already.
		if _, earlier := w.made[machine.Name]; earlier && machine.Tags.GroupID == g.ID {
			counted[machine.Name] = !machine.Preempted && w.cloud.withFaults(machine).PreemptAt.IsZero()
		}
	}
	maxSurge, _ := g.Strategy.Limits(g.Target())
	maps.DeleteFunc(counted, func(name string, counts bool) bool {
		n := g.Node(name)
		broken := n != nil && (n.Retirement == v1.NodeRetired_REPAIR || n.Retirement == v1.NodeRetired_MACHINE_LOST || g.KeepsBroken(n))
		return !counts || maxSurge > 0 && (broken || n != nil && n.Retirement == v1.NodeRetired_SCALE_IN && w.shrunk[g.ID])
	})
	if len(counted) >= g.Target()+maxSurge {
		w.Errorf("surge at the provider: %s is requested beside %v, with a target of %d and a max_surge of %d",
			name, slices.Sorted(maps.Keys(counted)), g.Target(), maxSurge)
	}
	w.made[name] = ""
	w.tally.add("a checked request")
}

func (w *witness) create(machine provider.Machine) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch first, requested := w.made[machine.Name]; {
	case !requested:
		w.Errorf("ownership: %s was made without a request", machine.Name)
	case first != "" && first != machine.ProviderID && !w.hasVanished(machine.Name):
		w.Errorf("ownership: the request %s made a second machine", machine.Name)
	}
	w.made[machine.Name] = machine.ProviderID
}

// cordon checks availability against the Nodes that the cluster has.
func (w *witness) cordon(node *corev1.Node, patch func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := patch(); err != nil {
		return err
	}
	g, c := w.states[node.Labels[kube.LabelGroupID]], w.claims[node.Name]
	if n := g.Node(node.Name); n != nil && !n.MustBeEmpty() && !n.Uncordoning && !n.Hooks.BeforeReady {
		assert.True(w, w.hadTwo("drainer"), "availability in the cluster: %s is cordoned, and the log has not taken it", node.Name)
		w.excused[node.Name] = true
		return nil
	}
	if c == nil {
		return nil
	}
	left := map[string]bool{}
	for _, n := range c.others {
		if w.excused[n.Name] && n.Name != node.Name {
			left[n.Name] = true
		}
	}
	for _, other := range w.cluster.Nodes() {
		if other.Labels[kube.LabelGroupID] == g.ID && (takesPods(other) || w.excused[other.Name] && other.Name != node.Name) {
			left[other.Name] = true
		}
	}
	if len(left) < c.floor {
		w.Errorf("availability in the cluster: the cordon of %s leaves %v, and %d must stay", node.Name, slices.Sorted(maps.Keys(left)), c.floor)
	}
	w.tally.add("a checked cordon")
	return nil
}

func takesPods(node *corev1.Node) bool {
	return !node.Spec.Unschedulable && kube.ReadyCondition(node).Status == corev1.ConditionTrue
}

func (w *witness) deleteNode(node *corev1.Node) {
	machine, err := w.cloud.Provider.Get(w.Context(), node.Name)
	assert.False(w, err == nil && machine.ProviderID == node.Spec.ProviderID, "budgets: the Node %s is deleted before its machine", node.Name)
}

func (w *witness) machineOf(name string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.made[name]
}

func (w *witness) nodeOf(request provider.Request) *group.Node {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.states[request.Tags.GroupID].Node(request.Name)
}

func (w *witness) isPending(request provider.Request) bool {
	n := w.nodeOf(request)
	return n != nil && n.Pending()
}

func (w *witness) isDoneWith(request provider.Request) bool {
	n := w.nodeOf(request)
	return (n == nil || n.ReadyToDelete()) && w.machineOf(request.Name) != ""
}
