package group

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// No event says that a pod was bound, so trials are forgotten by age and by number. So are the orders that have ended.
	keptFor    = 24 * time.Hour
	keptTrials = 2000
	shownPods  = 5
)

// Trial says that the group has grown for pods with one signature, first at Since and most recently at Last.
type Trial struct {
	PodSignature uint64
	Since, Last  time.Time
}

// PodBackoff keeps the group from growing for pods with one signature.
type PodBackoff struct {
	*v1.ScaleOutBackedOff

	At time.Time
}

// Order is the nodes that the group has added for a ProvisioningRequest.
type Order struct {
	Request, UID string
	Since        time.Time
	Nodes        int
	EndedAt      time.Time
	// Failure says why the request did not get all its nodes, if it has ended without them.
	Failure string
}

// Open reports whether the request still waits for nodes.
func (o Order) Open() bool { return o.EndedAt.IsZero() }

// Covers reports whether the back-off keeps the group from adding a node of this offering.
func (b PodBackoff) Covers(o Offering) bool {
	return len(b.GetOfferings()) == 0 || slices.ContainsFunc(b.GetOfferings(), func(tried *v1.Offering) bool { return OfferingOf(tried) == o })
}

// BackoffFor returns the back-off for pods with this signature, or nil.
func (s *Scaling) BackoffFor(signature uint64) *PodBackoff {
	if i := slices.IndexFunc(s.Backoffs, func(b PodBackoff) bool { return b.GetPodSignature() == signature }); i >= 0 {
		return &s.Backoffs[i]
	}
	return nil
}

// OrderFor returns the latest order of the request with this UID, or nil.
func (s *Scaling) OrderFor(uid string) *Order {
	if i := slices.IndexFunc(s.Orders, func(o Order) bool { return o.UID == uid }); i >= 0 {
		return &s.Orders[i]
	}
	return nil
}

// startTrials keeps the trials in the order of Last.
func (d *Draft) startTrials(signatures []uint64) {
	if len(signatures) == 0 {
		return
	}
	var trials, again []Trial
	fresh := sets.New(signatures...)
	for _, trial := range d.Scaling.Trials {
		if fresh.Has(trial.PodSignature) {
			fresh.Delete(trial.PodSignature)
			again = append(again, Trial{trial.PodSignature, trial.Since, d.now})
		} else if d.now.Sub(trial.Last) < keptFor {
			trials = append(trials, trial)
		}
	}
	trials = append(trials[max(0, len(trials)-keptTrials):], again...)
	for _, signature := range sets.List(fresh) {
		trials = append(trials, Trial{signature, d.now, d.now})
	}
	d.Scaling.Trials = trials
}

func (d *Draft) backedOff(e *v1.ScaleOutBackedOff) {
	d.dropBackoff(e.GetPodSignature())
	d.Scaling.Backoffs = append(d.Scaling.Backoffs, PodBackoff{e, d.now})
	d.Scaling.Trials = without(d.Scaling.Trials, func(t Trial) bool { return t.PodSignature == e.GetPodSignature() })
	d.markUnused(e.GetUnusedNodes())
}

func (d *Draft) dropBackoff(signature uint64) {
	d.Scaling.Backoffs = without(d.Scaling.Backoffs, func(b PodBackoff) bool { return b.GetPodSignature() == signature })
}

func (d *Draft) markUnused(names []string) {
	for _, name := range names {
		if n := d.Node(name); n != nil {
			d.edit(n, func(n *Node) { n.UnusedAt = d.now })
		}
	}
}

func (d *Draft) addToOrder(e *v1.TargetChanged) {
	order := Order{Request: e.GetRequest(), UID: e.GetRequestUid(), Since: d.now}
	if known := d.Scaling.OrderFor(order.UID); known != nil && known.Open() {
		order = *known
	}
	order.Nodes += int(e.GetTo() - e.GetFrom())
	outdated := func(o Order) bool { return o.UID == order.UID || !o.Open() && d.now.Sub(o.EndedAt) > keptFor }
	d.Scaling.Orders = append(without(d.Scaling.Orders, outdated), order)
}

func (d *Draft) provisioningEnded(e *v1.ProvisioningEnded) error {
	d.Scaling.Orders = slices.Clone(d.Scaling.Orders)
	order := d.Scaling.OrderFor(e.GetRequestUid())
	if order == nil || !order.Open() {
		return errors.New("the group has no open order of that request")
	}
	order.EndedAt, order.Failure = d.now, e.GetFailure()
	d.markUnused(e.GetUnusedNodes())
	return nil
}

// without returns a copy, and nil for an empty one, which is how it comes back from a checkpoint.
func without[T any](items []T, drop func(T) bool) (kept []T) {
	for _, item := range items {
		if !drop(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// DescribeBackoff says which pods a back-off is for, and what the scheduler says of them.
func DescribeBackoff(e *v1.ScaleOutBackedOff) string {
	pods := "pod " + e.GetPod()
	if more := e.GetPodCount() - 1; more > 0 {
		pods += fmt.Sprintf(" and %d more like it", more)
	}
	return BackoffCause(e, pods)
}

// BackoffCause says that a node did not help the pods, and why.
func BackoffCause(e *v1.ScaleOutBackedOff, pods string) string {
	text := "node " + e.GetNode() + " did not help " + pods
	if e.GetMisfit() != "" {
		text += " (" + e.GetMisfit() + ")"
	}
	return Join(text, ", and the scheduler says: ", e.GetSchedulerReason())
}

// BackoffWait is the wait of the pods that one back-off is for.
func (g *Group) BackoffWait(b *PodBackoff) Wait {
	w := Wait{WaitKind: WaitScaleOutBackoff.kind()}
	fillBackoffWait(&w, g, []PodBackoff{*b})
	return w
}

func fillBackoffWait(w *Wait, g *Group, backoffs []PodBackoff) {
	texts := make([]string, len(backoffs))
	for i, b := range backoffs {
		texts[i], w.Until = DescribeBackoff(b.ScaleOutBackedOff), Earlier(w.Until, TimeOf(b.GetUntil()))
	}
	w.Detail = SomeOf(texts, len(texts), shownPods)
	w.Cause = "group " + g.Name + " adds no more nodes for these pods, because " + w.Detail
}

func describePending(pending []*v1.PendingPods) string {
	texts := make([]string, len(pending))
	for i, pods := range pending {
		texts[i] = pods.GetPod() + " (" + pods.GetReason() + ")"
	}
	if len(texts) == 0 {
		return "no pending pod is left without a node"
	}
	return "no group can grow for " + SomeOf(texts, len(texts), shownPods)
}

func describeProvisioning(e *v1.ProvisioningEnded) string {
	if e.GetFailure() == "" {
		return "ProvisioningRequest " + e.GetRequest() + " has all its nodes"
	}
	text := "ProvisioningRequest " + e.GetRequest() + " did not get all its nodes, because " + e.GetFailure()
	if unused := len(e.GetUnusedNodes()); unused > 0 {
		text += "; it leaves " + Plural(unused, "node") + " unused"
	}
	return text
}
