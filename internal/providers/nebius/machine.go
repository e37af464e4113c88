package nebius

import (
	"context"
	"fmt"
	"slices"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/internal/providers/tagkeys"
	"github.com/drover-project/drover/pkg/provider"
)

// labelRestarting marks a stop that Drover asked for. Compute would otherwise show it just like a preemption.
const labelRestarting = "drover-restarting"

var (
	tagKeys   = tagkeys.Keys{Installation: "drover-installation", Cluster: "drover-cluster", Group: "drover-group", Revision: "drover-revision"}
	ownLabels = append(tagKeys.All(), labelRestarting)
)

func tagsOf(instance *computev1.Instance) provider.Tags {
	return tagKeys.Tags(instance.GetMetadata().GetLabels())
}

// settled reports whether an instance is in a stable state, with no operation under way.
func settled(instance *computev1.Instance) bool {
	status := instance.GetStatus()
	return !status.GetReconciling() && (running(instance) || stopped(instance) || status.GetState() == computev1.InstanceStatus_ERROR)
}

func running(instance *computev1.Instance) bool {
	return instance.GetStatus().GetState() == computev1.InstanceStatus_RUNNING
}

func stopped(instance *computev1.Instance) bool {
	return instance.GetStatus().GetState() == computev1.InstanceStatus_STOPPED
}

func preemptible(instance *computev1.Instance) bool {
	return instance.GetSpec().GetPreemptible() != nil
}

func restarting(instance *computev1.Instance) bool {
	return instance.GetMetadata().GetLabels()[labelRestarting] != ""
}

func (p *Provider) describe(ctx context.Context, instance *computev1.Instance) (provider.Machine, error) {
	machines, err := p.describeAll(ctx, []*computev1.Instance{instance})
	if err != nil {
		return provider.Machine{}, err
	}
	return machines[0], nil
}

func (p *Provider) describeAll(ctx context.Context, instances []*computev1.Instance) (machines []provider.Machine, err error) {
	var notices map[string]provider.Maintenance
	if slices.ContainsFunc(instances, func(i *computev1.Instance) bool { return i.GetStatus().GetMaintenanceEventId() != "" }) {
		if notices, err = p.notices(ctx); err != nil {
			return nil, err
		}
	}
	for _, instance := range instances {
		name, providerID := p.identity(instance)
		down := settled(instance) && !running(instance)
		machines = append(machines, provider.Machine{
			Name: name, ProviderID: providerID, Tags: tagsOf(instance),
			Stopped:     down,
			Preempted:   down && stopped(instance) && preemptible(instance) && !restarting(instance),
			Maintenance: notices[instance.GetStatus().GetMaintenanceEventId()],
		})
	}
	return machines, nil
}

// notices returns the project's active maintenance events by their id.
func (p *Provider) notices(ctx context.Context) (map[string]provider.Maintenance, error) {
	notices := map[string]provider.Maintenance{}
	err := eachPage(func(token string) (string, error) {
		page, err := p.maintenance.ListActive(ctx, &computev1.ListMaintenanceEventsRequest{ParentId: p.project, PageSize: pageSize, PageToken: token})
		for _, event := range page.GetItems() {
			notice := provider.Maintenance{ID: event.GetId()}
			if deadline := event.GetStatus().GetSlaDeadlineTs(); deadline != nil {
				notice.Deadline = deadline.AsTime()
			}
			notices[notice.ID] = notice
		}
		return page.GetNextPageToken(), err
	})
	if err != nil {
		return nil, fmt.Errorf("list the maintenance events of %s: %w", p.project, err)
	}
	return notices, nil
}
