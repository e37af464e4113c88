package drainer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// drain is one decision about one node.
type drain struct {
	*turn
	n *group.Node
	// node is from the cache, and nil if the machine has none.
	node *corev1.Node
	// waived is set once this decision has recorded BudgetsWaived, and gaveUp once it has recorded that a successor failed.
	waived, gaveUp bool
	// setCordon is true if this process has cordoned the Node for this drain. Any other cordon may be left only in the cache.
	setCordon bool
}

func (t *turn) drainOf(n *group.Node) *drain { return &drain{turn: t, n: n, node: t.nodeOf(n)} }

// start records the drain's start, once its hooks allow that.
func (d *drain) start() {
	if d.passedHooks(v1.Hook_BEFORE_DRAIN) {
		d.step.Record(d.n.Name, &v1.DrainStarted{})
		d.noteWorkloads(d.pods.Indexed(d.n.Name))
	}
}

// skip ends the drain of a machine that is stopped or gone.
func (d *drain) skip() {
	d.tellOfDrain()
	d.recordDrained("its machine is stopped or gone, so nothing was waited for", true)
}

// advance takes the drain as far as it can go: cordon, evict, and wait for the pods, their volumes, load balancers and hooks.
func (d *drain) advance() {
	if d.node == nil && d.nodes.Get(d.n.Name) != nil {
		d.step.Record(d.n.Name, &v1.NodeDrained{Note: "the Node of this name belongs to another machine, and was left alone"})
		return
	}
	if d.node != nil {
		d.tellOfDrain()
		if cordoned, err := d.cordon(); !cordoned {
			d.report(kubernetesError("its Node can't be cordoned", err))
			return
		}
	}
	cached := d.pods.Indexed(d.n.Name)
	if d.node != nil && d.n.RemovalOptional() && (!d.recheck(cached) || d.bringBack()) {
		return
	}
	d.noteWorkloads(cached)
	dropped := d.awaitLoadBalancers()
	rules := podRules{
		name: d.n.Name, node: d.node, drain: d.n.Drain, forced: d.forced(), stuckAfter: d.limits.GetStuckPodTimeout().AsDuration(), clusterAhead: d.clock.Ahead,
	}
	onNode := rules.sort(cached, d.step.Now)
	d.step.WakeAt(onNode.nextRelease)
	if onNode.remaining() > 0 {
		d.evictNext(onNode)
		return
	}
	note, detached := d.awaitVolumes(rules, onNode.staying)
	switch {
	case !detached, d.awaitsMovedPods():
	case !dropped:
		d.report(&v1.DrainBlocked{Kind: v1.DrainBlocked_LOAD_BALANCERS})
	case d.passedHooks(v1.Hook_BEFORE_DELETE):
		d.finish(rules, note)
	}
}

func (d *drain) evictNext(onNode sortedPods) {
	if d.step.Reached(d.g.UnreadyDeadline(d.n)) && !d.forced() {
		d.waiveBudgets(slices.ContainsFunc(onNode.nextToGo(), d.isBroken), "its repair has waited long enough for them")
	}
	if blocker := d.remove(onNode); !d.gaveUp && !d.timeOut(onNode.remaining(), blocker) {
		d.report(blocker)
	}
}

// awaitLoadBalancers reports whether they have had their time to drop a Node that has its cordon.
func (d *drain) awaitLoadBalancers() bool {
	if until := d.n.Drain.LoadBalancersUntil; !until.IsZero() {
		return d.g.Deletion.GetForce() || d.step.Reached(until)
	}
	wait := lifecycle.LoadBalancerWait(d.limits.GetLoadBalancerWait(), len(d.Services.Indexed(string(corev1.ServiceTypeLoadBalancer))) > 0)
	if wait == 0 || d.node == nil || !lifecycle.WaitsForLoadBalancers(d.g, d.n) {
		return true
	}
	d.step.Record(d.n.Name, &v1.LoadBalancersNotified{Until: timestamppb.New(d.step.Now.Add(wait))})
	return false
}

// forced reports whether budgets no longer count. Only the log can say so.
func (d *drain) forced() bool { return lifecycle.DeletesPods(d.g, d.n) }

// timeOut records the end of the drain's timeout, and reports whether it has.
func (d *drain) timeOut(remainingPods int, blocker *v1.DrainBlocked) bool {
	deadline, deletesPods := lifecycle.NextDrainTimeout(d.g, d.n)
	if !d.step.Reached(deadline) {
		return false
	}
	if d.isNews(blocker) {
		d.step.Record(d.n.Name, blocker)
	}
	d.step.Record(d.n.Name, &v1.DrainTimedOut{DeletesPods: deletesPods, RemainingPods: int32(remainingPods), Deadline: timestamppb.New(deadline)})
	return true
}

// finish reads the cluster live, because the caches may lack a pod that was bound just before the cordon, or have a cordon that is gone.
func (d *drain) finish(rules podRules, note string) {
	n, setCordon, optional, scaleIn := d.n, d.setCordon, rules.node != nil && d.n.RemovalOptional(), d.scaleInRules()
	version := fmt.Sprint(n.Drain.StartedAt, n.Hooks.Passed)
	confirmed := loop.Await(d.step, loop.Key{Action: "confirm the drain", Subject: n.Name}, version, loop.ReadOnly, func(ctx context.Context) (podsLeft bool, err error) {
		if !setCordon {
			switch node, err := kube.ReadOwn(ctx, d.cluster, n.Name, n.Identity()); {
			case err != nil:
				return false, err
			case node != nil && rules.node == nil:
				return false, errors.New("the Node has just registered")
			case node != nil && !node.Spec.Unschedulable:
				return false, errors.New("the Node has just lost its cordon")
			}
		}
		live, err := d.cluster.ListPods(ctx, n.Name)
		now := &group.Deadlines{Now: d.loop.Now()}
		scaleIn.Clock, scaleIn.Budgets = kube.ClockOf(d.cluster, now), pods.NewBudgets(d.budgets.Indexed)
		if err != nil || rules.sort(live, now.Now).remaining() > 0 || optional && scaleIn.WhyPinned(rules.node, live) != "" {
			return false, cmp.Or(err, errors.New("a pod has just arrived"))
		}
		return slices.ContainsFunc(live, isLeftover), nil
	})
	if !confirmed.Done {
		d.report(kubernetesError("its pods can't be confirmed gone", confirmed.Err))
		return
	}
	unreachable := rules.node != nil && rules.unreachable()
	if unreachable {
		note = "the node is unreachable, so its pods end with its machine"
	}
	d.recordDrained(note, confirmed.Value || unreachable)
}

// recordDrained also says what will be left once a retired node's machine is deleted.
func (d *drain) recordDrained(note string, podsLeft bool) {
	drained := &v1.NodeDrained{Note: note}
	if d.n.Retired() && d.n.Joined && d.n.Origin != group.Unmanaged {
		drained.LocalVolumes = d.localVolumes(d.n, d.node)
		drained.LocalVolumes = drained.GetLocalVolumes()[:min(len(drained.GetLocalVolumes()), loggedVolumes)]
		drained.Leftovers = podsLeft || len(drained.GetLocalVolumes()) > 0 || len(d.attachedVolumes()) > 0
	}
	d.step.Record(d.n.Name, drained)
}

func (d *drain) report(blocker *v1.DrainBlocked) {
	if d.isNews(blocker) && d.step.Reached(d.n.Drain.NextReportAt()) {
		d.step.Record(d.n.Name, blocker)
	}
}

// isNews reports whether the blocker differs from the one in the log. Two errors of Kubernetes count as the same, because
// their texts vary from try to try.
func (d *drain) isNews(blocker *v1.DrainBlocked) bool {
	switch known := d.n.Drain.Blocker; {
	case blocker == nil:
		return false
	case blocker.GetKind() == v1.DrainBlocked_NO_SUCCESSOR && known.GetKind() == blocker.GetKind():
		// The first report has the cause.
		return false
	case blocker.GetKind() != known.GetKind() || blocker.GetPod() != known.GetPod():
		return true
	default:
		return blocker.GetKind() != v1.DrainBlocked_KUBERNETES_ERROR && !proto.Equal(blocker, known)
	}
}

func kubernetesError(trouble string, err error) *v1.DrainBlocked {
	if err == nil {
		return nil
	}
	return &v1.DrainBlocked{Kind: v1.DrainBlocked_KUBERNETES_ERROR, Detail: trouble + ": " + group.ShortError(err)}
}

func nameOf(pod *corev1.Pod) string { return pod.Namespace + "/" + pod.Name }
