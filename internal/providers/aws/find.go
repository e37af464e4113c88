package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/pkg/provider"
)

const pageSize = 1000

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// instancesWhere may lack a new instance, and show an old state of any.
func (p *Provider) instancesWhere(ctx context.Context, filters ...types.Filter) (instances []*types.Instance, err error) {
	err = eachPage(func(token *string) (*string, error) {
		page, err := p.describeInstances(ctx, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize)), NextToken: token})
		if err != nil {
			return nil, err
		}
		for _, reservation := range page.Reservations {
			for i := range reservation.Instances {
				instances = append(instances, &reservation.Instances[i])
			}
		}
		return page.NextToken, nil
	})
	return instances, err
}

// named returns every instance that goes or went by the name. It waits for one that this process has seen a moment ago.
func (p *Provider) named(ctx context.Context, name string) (instances []*types.Instance, err error) {
	var missing string
	err = p.poll(ctx, func() (bool, error) {
		missing = p.memory.expected(name)
		if instances, err = p.instancesWhere(ctx, filter("tag:"+tagNode, name)); err != nil {
			return false, err
		}
		instances = slices.DeleteFunc(instances, func(instance *types.Instance) bool { return nameOf(instance) != name })
		return missing == "" || slices.ContainsFunc(instances, func(instance *types.Instance) bool { return idOf(instance) == missing }), nil
	})
	if err != nil && missing != "" && ctx.Err() != nil {
		return nil, fmt.Errorf("EC2 doesn't list %s yet: %w", missing, err)
	}
	return instances, err
}

// choose returns the machine among the instances of one name, or nil. A preempted instance is one until it is deleted, so
// that Drover can say what became of it.
func (p *Provider) choose(named []*types.Instance) *types.Instance {
	named = slices.DeleteFunc(slices.Clone(named), func(instance *types.Instance) bool {
		return p.memory.of(idOf(instance)).deleted || terminated(instance) && (!preempted(instance) || tagsOf(instance) == provider.Tags{})
	})
	if len(named) == 0 {
		return nil
	}
	chosen := slices.MinFunc(named, func(a, b *types.Instance) int {
		switch {
		case terminated(a) == terminated(b):
			return strings.Compare(idOf(a), idOf(b))
		case terminated(a):
			return 1
		default:
			return -1
		}
	})
	if !terminated(chosen) {
		p.memory.saw(nameOf(chosen), idOf(chosen))
	}
	return chosen
}

// mustFind fails with ErrNotFound if the machine is gone, and with ErrNotListed if EC2 shows no trace of it.
func (p *Provider) mustFind(ctx context.Context, name string) (*types.Instance, error) {
	named, err := p.named(ctx, name)
	switch instance := p.choose(named); {
	case err != nil:
		return nil, failedTo("look for", name, err)
	case instance != nil:
		return instance, nil
	case len(named) == 0:
		return nil, fmt.Errorf("%w: %s", provider.ErrNotListed, name)
	default:
		return nil, fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
}

// await returns an instance that exists, once EC2 lists it in the wanted condition or as terminated.
func (p *Provider) await(ctx context.Context, id, condition string, wanted func(*types.Instance) bool) (instance *types.Instance, err error) {
	err = p.poll(ctx, func() (bool, error) {
		listed, err := p.instancesWhere(ctx, filter("instance-id", id))
		if len(listed) == 0 {
			return false, err
		}
		instance = listed[0]
		return terminated(instance) || wanted(instance), nil
	})
	if err != nil {
		return nil, fmt.Errorf("wait until %s is %s: %w", id, condition, err)
	}
	return instance, nil
}
