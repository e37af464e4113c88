package nebius

import (
	"context"
	"fmt"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/pkg/provider"
)

// finder returns nil for an instance that is known not to exist.
type finder func(ctx context.Context, key string) (*computev1.Instance, error)

// find returns the instance that Drover knows by this name. An adopted one wins over an untagged one that has the name in Compute.
func (p *Provider) find(ctx context.Context, name string) (*computev1.Instance, error) {
	named, err := p.findByName(ctx, name)
	if err != nil {
		return nil, err
	}
	if other := adoptedAs(named); other != "" && other != name {
		named = nil
	} else if other == name || tagsOf(named) != (provider.Tags{}) {
		return named, nil
	}
	adopted, err := p.findAdopted(ctx, name)
	if adopted != nil || err != nil {
		return adopted, err
	}
	return named, nil
}

// findForCreate is find, but takes the adopted names from the last list, so that a create need not read the whole project.
func (p *Provider) findForCreate(ctx context.Context, name string) (*computev1.Instance, error) {
	if adopted := p.adopted.Load(); adopted == nil || (*adopted)[name] != "" {
		return p.find(ctx, name)
	}
	return p.findByName(ctx, name)
}

// findAdopted takes only an id from a list, which may lag, and reads the instance itself.
func (p *Provider) findAdopted(ctx context.Context, name string) (*computev1.Instance, error) {
	if known := p.adopted.Load(); known != nil && (*known)[name] != "" {
		if instance, err := p.findByID(ctx, (*known)[name]); err != nil || adoptedAs(instance) == name {
			return instance, err
		}
	}
	listed, err := p.listAdoptedAs(ctx, name)
	for _, candidate := range listed {
		if instance, err := p.findByID(ctx, candidate.GetMetadata().GetId()); err != nil || adoptedAs(instance) == name {
			return instance, err
		}
	}
	return nil, err
}

func (p *Provider) listAdoptedAs(ctx context.Context, name string) ([]*computev1.Instance, error) {
	return p.listWhere(ctx, func(instance *computev1.Instance) bool { return adoptedAs(instance) == name })
}

func (p *Provider) findByName(ctx context.Context, name string) (*computev1.Instance, error) {
	instance, err := p.instances.GetByName(ctx, &commonv1.GetByNameRequest{ParentId: p.project, Name: name})
	if err != nil && !failureOf(err).missing(p.project) {
		return nil, fmt.Errorf("look for the instance %s: %w", name, err)
	}
	return instance, nil
}

func (p *Provider) findByID(ctx context.Context, id string) (*computev1.Instance, error) {
	instance, err := p.instances.Get(ctx, &computev1.GetInstanceRequest{Id: id})
	if err != nil && !failureOf(err).missing(p.project) {
		return nil, fmt.Errorf("look for the instance %s: %w", id, err)
	}
	return instance, nil
}

// listWhere reads the whole project, and notes which instances are adopted.
func (p *Provider) listWhere(ctx context.Context, wanted func(*computev1.Instance) bool) (instances []*computev1.Instance, err error) {
	adopted := map[string]string{}
	err = eachPage(func(token string) (string, error) {
		page, err := p.instances.List(ctx, &computev1.ListInstancesRequest{ParentId: p.project, PageSize: pageSize, PageToken: token})
		for _, instance := range page.GetItems() {
			if name := adoptedAs(instance); name != "" {
				adopted[name] = instance.GetMetadata().GetId()
			}
			if wanted(instance) {
				instances = append(instances, instance)
			}
		}
		return page.GetNextPageToken(), err
	})
	if err != nil {
		return nil, fmt.Errorf("list the instances of %s: %w", p.project, err)
	}
	p.adopted.Store(&adopted)
	return instances, nil
}
