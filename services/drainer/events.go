package drainer

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// toldWaits are the waits that kubectl's users are told of. The Event's reason is the wait's code.
var toldWaits = sets.New(group.WaitDrainBlocked, group.WaitLocalVolume, group.WaitDoNotDisrupt, group.WaitHookPending, group.WaitHookFailed,
	group.WaitRepairBraked, group.WaitNodeCordoned)

// tellOfDrain puts on the Node why it is being emptied.
func (d *drain) tellOfDrain() {
	if d.node == nil {
		return
	}
	event := kube.Event{About: d.node, Reason: "Draining", Message: fmt.Sprintf("%s; `drover why %s` has the details", d.n.DrainPurpose(), d.n.Name)}
	if d.n.Lost() {
		if event.Reason, event.Warning = "Repairing", true; d.n.PreemptionAnnounced() {
			event.Reason = "Preempting"
		}
		event.Message = d.n.DescribeLoss() + "; " + event.Message
	}
	d.tell(event, d.n.Drain.StartedAt)
}

// tellOfWaits puts on each Node that is held or kept why that is, in the words of status, and the same on a pod that holds one.
func (t *turn) tellOfWaits() {
	mayWait := func(n *group.Node) bool {
		return n.Drain.EvictionBlocked() && !n.Drain.Blocker.GetPaces() || n.Findings.Protects() || n.Hooks.Current != nil || n.Health.Brake != "" || n.Closed()
	}
	for _, n := range t.g.Select(mayWait) {
		wait, node := t.g.NodeWait(n), t.nodeOf(n)
		if node == nil || !toldWaits.Has(wait.Code) {
			continue
		}
		event := kube.Event{About: node, Warning: wait.Severity == v1.Wait_NEEDS_PERSON, Reason: string(wait.Code), Message: group.Join(wait.Cause, "; ", wait.Advice)}
		t.tell(event, time.Time{})
		if pod := t.pods.Get(n.Drain.Blocker.GetPod()); pod != nil && wait.Code == group.WaitDrainBlocked {
			event.About, event.Message = pod, fmt.Sprintf("it holds the drain of %s, which is %s: %s", n.Name, n.DrainPurpose(), event.Message)
			t.tell(event, time.Time{})
		}
	}
}

// tell writes an Event, and writes it again before Kubernetes forgets it. Its name keeps a crash from making two.
func (t *turn) tell(event kube.Event, since time.Time) {
	round := t.step.Now.Truncate(kube.EventRepeat)
	if !since.IsZero() {
		round = since.Add(t.step.Now.Sub(since).Truncate(kube.EventRepeat))
	}
	t.step.WakeAt(round.Add(kube.EventRepeat))
	id := fmt.Sprint(event.Reason, event.Message, round.UnixNano())
	key := loop.Key{Action: "write the Event " + event.Reason, Subject: string(event.About.GetUID())}
	loop.Do(t.step, key, id, loop.Unguarded("an Event only tells what was so"), func(ctx context.Context) error {
		if err := t.cluster.CreateEvent(ctx, event.Object("drainer", id, t.cluster.Now())); !apierrors.IsAlreadyExists(err) {
			return err
		}
		return nil
	})
}
