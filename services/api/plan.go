package api

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/explain/plan"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// planReadTimeout bounds the reads of the log and of Kubernetes, which run side by side. The call's other time is for the forecasts.
	planReadTimeout = 20 * time.Second
	// minEffort is the forecast effort that every group gets. It also gets a share of the default effort, by its size.
	minEffort = plan.DefaultEffort / 200
)

// groupPlan is one group of a plan.
type groupPlan struct {
	checkedChange
	plan.Input

	item *v1.GroupPlan
}

func (s *server) Plan(ctx context.Context, request *v1.PlanRequest) (*v1.PlanResponse, error) {
	dryRun := &v1.ApplyResponse{}
	checked, err := s.checkChanges(ctx, &v1.ApplyRequest{ParentId: request.GetParentId(), NodeGroups: request.GetNodeGroups(), Manifests: request.GetManifests()}, true, dryRun)
	if err != nil {
		return nil, err
	}
	deletions, err := s.planDeletions(ctx, request.GetDeletedIds(), checked)
	if err != nil {
		return nil, err
	}
	// A plan needs much memory however small its request is, so it always counts as a large call.
	reservationOf(ctx).release()
	if err := reservationOf(ctx).acquire(ctx, largeCallBytes); err != nil {
		return nil, err
	}

	var all []*groupPlan
	adopted := adoptedNodes{}
	for i, c := range checked {
		p, err := s.newGroupPlan(c, dryRun.GetItems()[i])
		if err == nil {
			err = s.adoptForPlan(ctx, p, adopted)
		}
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	all = append(all, deletions...)

	working := map[string][]*groupPlan{}
	for _, p := range all {
		if plan.HasWork(p.After, s.View.Now()) {
			working[p.After.Cluster] = append(working[p.After.Cluster], p)
		}
	}
	if err := s.readSupplies(working); err != nil {
		return nil, err
	}
	size := 0
	for _, name := range slices.Sorted(maps.Keys(working)) {
		bystanders := s.planBystanders(name, working[name], all)
		all, working[name] = append(all, bystanders...), append(working[name], bystanders...)
		for _, p := range working[name] {
			size += p.size()
		}
	}
	s.readForPlans(ctx, working)

	inputs, now := make([]plan.Input, len(all)), s.View.Now().UTC()
	for i, p := range all {
		p.Now, p.Effort = now, minEffort+int(plan.DefaultEffort*int64(p.size())/int64(max(size, p.size())))
		inputs[i] = p.Input
	}
	response, err := plan.MakeAll(ctx, inputs)
	for i, item := range response.GetItems() {
		proto.Merge(item, all[i].item)
	}
	return response, err
}

// planBystanders starts a plan for each group that is not among all, and whose pods may need the room of the working ones.
func (s *server) planBystanders(cluster string, working, all []*groupPlan) (plans []*groupPlan) {
	if !slices.ContainsFunc(working, (*groupPlan).hasNodes) {
		return nil
	}
	for _, entry := range sortedByName(s.live(cluster)) {
		if entry.Broken == nil && plan.IsShrinking(entry.Group) && !slices.ContainsFunc(all, func(p *groupPlan) bool { return p.After.ID == entry.ID }) {
			p, _ := s.newGroupPlan(checkedChange{entry: entry}, nil) // Only an event can fail.
			p.Bystander, p.Supply, plans = true, working[0].Supply, append(plans, p)
		}
	}
	return plans
}

func (p *groupPlan) size() int { return 1 + max(len(p.After.Nodes), p.After.Target()) }

func (p *groupPlan) hasNodes() bool { return len(p.After.Nodes) > 0 }

// newGroupPlan starts a plan whose After is the group with the change and the cluster's rollout thresholds applied.
func (s *server) newGroupPlan(change checkedChange, result *v1.ApplyResult) (p *groupPlan, err error) {
	entry := change.entry
	config := s.Clusters[entry.Cluster].Config
	p = &groupPlan{checkedChange: change, item: &v1.GroupPlan{Change: result}, Input: plan.Input{
		Before: entry.Group, After: entry.Group, History: plan.NewHistory(0),
		Concurrency: int(config.GetMachines().GetConcurrency()), ForcedGrace: config.GetDrain().GetForcedGracePeriod().AsDuration(),
		LoadBalancerWait: config.GetDrain().GetLoadBalancerWait(), Catalog: s.pricesOf(entry),
	}}
	if entry.Group != nil {
		p.Requested = s.Usages.ShareOf(entry.Group)
	}
	if config.GetRollout().GetMaxDisruptedNodes().GetPercent() > 0 {
		for _, other := range s.live(entry.Cluster) {
			if other.ID != entry.ID {
				p.OtherNodes += other.Group.SizeForLimit()
			}
		}
	}
	// A respelling asks for nothing new.
	if change.event != nil && change.event.GetNodeGroupUpdated().GetAction() != v1.NodeGroupUpdated_RESPELL {
		thresholds := group.NewEvent("", &v1.ThresholdsChanged{Thresholds: config.GetRollout()})
		commit := entry.NextCommit("plan", s.View.Now().UTC(), nil)
		commit.Events = []*v1.Event{change.event, thresholds}
		p.After, err = group.Fold(entry.Group, commit)
	}
	return p, err
}

// readForPlans reads the groups' histories and their clusters' workloads. A failed read becomes a note in the plan.
func (s *server) readForPlans(ctx context.Context, byCluster map[string][]*groupPlan) {
	ctx, cancel := context.WithTimeout(ctx, planReadTimeout)
	defer cancel()
	var reading sync.WaitGroup
	defer reading.Wait()
	reading.Go(func() {
		for _, p := range slices.Concat(slices.Collect(maps.Values(byCluster))...) {
			if err := s.readHistory(ctx, p); err != nil {
				p.item.Notes = append(p.item.Notes, "The group's history could not be read whole: "+group.ShortError(err))
			}
		}
	})
	for name, plans := range byCluster {
		if !slices.ContainsFunc(plans, (*groupPlan).hasNodes) {
			continue
		}
		reached, err := s.kubeOf(ctx, name)
		if err == nil {
			err = readWorkloads(ctx, reached, s.surroundingsOf(name, reached, plans), plans)
		}
		if err != nil {
			for _, p := range plans {
				if p.hasNodes() {
					p.Workloads, p.KubernetesError = nil, group.ShortError(err)
				}
			}
		}
	}
}
