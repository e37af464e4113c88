package api

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/explain/plan"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
)

// readWorkloads lists a cluster once for the plans of all its groups.
func readWorkloads(ctx context.Context, cluster kube.Cluster, now time.Time, plans []*groupPlan) error {
	var inputs []*plan.Input
	for _, p := range plans {
		inputs = append(inputs, &p.Input)
	}
	survey := plan.NewSurvey(inputs, kube.ClockOf(cluster, &group.Deadlines{Now: now}), kube.SharedLabels)
	if err := cluster.EachNode(ctx, func(node *corev1.Node) {
		node = kube.NodeRule.Trim(node)
		survey.AddNode(plan.Node{
			Node: node, GroupPrefix: kube.GroupPrefix(node), Ready: kube.ReadyCondition(node).Status == corev1.ConditionTrue,
			CordonedByDrover: kube.CordonedByDrover(node), HasIdentity: func(identity string) bool { return kube.Own(node, identity) != nil },
		})
	}); err != nil {
		return fmt.Errorf("list the Nodes: %w", err)
	}
	for _, list := range []struct {
		kind string
		read func() error
	}{
		{"disruption budgets", func() error { return cluster.EachBudget(ctx, survey.AddBudget) }},
		{"Deployments", func() error { return cluster.EachDeployment(ctx, survey.AddDeployment) }},
		{"claims", func() error { return cluster.EachClaim(ctx, survey.AddClaim) }},
		{"volumes", func() error { return cluster.EachVolume(ctx, survey.AddVolume) }},
		{"Services", func() error { return cluster.EachService(ctx, survey.AddService) }},
	} {
		if err := list.read(); err != nil {
			return fmt.Errorf("list the %s: %w", list.kind, err)
		}
	}
	if err := cluster.EachPod(ctx, func(pod *corev1.Pod) {
		if ctx.Err() == nil {
			survey.AddPod(pod)
		}
	}); err != nil || ctx.Err() != nil {
		return fmt.Errorf("list the pods: %w", cmp.Or(err, ctx.Err()))
	}
	survey.Finish()
	return nil
}
