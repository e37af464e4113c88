package drainer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// listing is a node's pods as they were read live, because the cache keeps too little to tell which must stay.
type listing struct {
	pods []*corev1.Pod
	// covers holds the drain's start, and the version of each pod that the cache had before the read.
	covers map[string]bool
}

func (t *turn) scaleInRules() pods.ScaleInRules {
	return pods.ScaleInRules{
		Clock: t.clock, PriorityCutoff: t.priorityCutoff, Budgets: t.allowance.budgets, DeploymentOf: t.Deployments.Get, ClaimOf: t.claims.Get,
	}
}

// isExpendable reports whether the pod may go without ado, because its node is being scaled in and such a pod keeps none.
func (d *drain) isExpendable(pod *corev1.Pod) bool {
	return d.n.RemovalOptional() && pods.IsExpendable(pod, d.priorityCutoff)
}

// recheck reports whether the cached pods of a cordoned, unneeded node may be evicted. It looks again whenever one is
// new or has changed. A budget calls the removal off only at first, since the drain itself then uses it up.
func (d *drain) recheck(cached []*corev1.Pod) bool {
	listed := d.listLive(cached)
	if !listed.Done {
		d.report(kubernetesError("its pods can't be looked at again", listed.Err))
		return false
	}
	objection := d.scaleInRules().WhyPinned(d.node, listed.Value.pods)
	if !d.n.Drain.Confirmed {
		objection = cmp.Or(objection, pods.NewBudgets(d.budgets.Indexed).WhyHeld(listed.Value.pods))
	}
	switch {
	case objection != "":
		d.step.Record(d.n.Name, &v1.RemovalCalledOff{Reason: objection})
	case !d.n.Drain.Confirmed:
		d.step.Record(d.n.Name, &v1.RemovalConfirmed{Workloads: d.workloadsToMove(listed.Value.pods)})
	}
	return objection == ""
}

func (d *drain) listLive(cached []*corev1.Pod) loop.Outcome[listing] {
	wanted := []string{d.n.Drain.StartedAt.String()}
	for _, pod := range cached {
		if pods.IsMovable(pod) {
			wanted = append(wanted, fmt.Sprint(pod.UID, "@", pod.ResourceVersion))
		}
	}
	key := loop.Key{Action: "look at the pods again", Subject: d.n.Name}
	last, _ := loop.Recall[listing](d.step, key)
	// The listing still holds as the pods leave.
	if last.Done && !slices.ContainsFunc(wanted, func(version string) bool { return !last.Value.covers[version] }) {
		return last
	}
	slices.Sort(wanted)
	name := d.n.Name
	return loop.Await(d.step, key, strings.Join(wanted, " "), loop.ReadOnly, func(ctx context.Context) (listed listing, err error) {
		listed.covers = map[string]bool{}
		for _, version := range wanted {
			listed.covers[version] = true
		}
		listed.pods, err = d.cluster.ListPods(ctx, name)
		return listed, err
	})
}
