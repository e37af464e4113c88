package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/pkg/provider"
)

const (
	pageSize = 1000
	// unansweredReads is low, because an outage has other ways to read.
	unansweredReads = 3
)

func filter(name string, values ...string) types.Filter {
	return types.Filter{Name: &name, Values: values}
}

// instancesWhere may lack a new instance, and show an old state of any. It fails while any zone of the region is down.
func (p *Provider) instancesWhere(ctx context.Context, filters ...types.Filter) ([]*types.Instance, error) {
	return p.readInstances(ctx, &ec2.DescribeInstancesInput{Filters: filters, MaxResults: new(int32(pageSize))})
}

// instanceByID returns nil for one that isn't listed. It works while other zones are down.
func (p *Provider) instanceByID(ctx context.Context, id string) (*types.Instance, error) {
	listed, err := p.readInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: []string{id}})
	if len(listed) > 0 {
		return listed[0], err
	} else if isUnknownID(err) {
		return nil, nil
	}
	return nil, err
}

func (p *Provider) readInstances(ctx context.Context, input *ec2.DescribeInstancesInput) (instances []*types.Instance, err error) {
	err = eachPage(func(token *string) (*string, error) {
		input.NextToken = token
		page, err := p.describeInstances(ctx, input, (&tryWatcher{mostUnanswered: unansweredReads}).watch)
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

// knownInstances is for an outage. It reads those that this process has seen, in each zone that answers.
func (p *Provider) knownInstances(ctx context.Context) (instances []*types.Instance) {
	for _, ids := range p.memory.liveByZone() {
		for chunk := range slices.Chunk(ids, pageSize) {
			instances = append(instances, p.listedAmong(ctx, chunk)...)
		}
	}
	return instances
}

// listedAmong halves the ids until it is rid of those that EC2 doesn't list, since one of them fails the whole read.
func (p *Provider) listedAmong(ctx context.Context, ids []string) []*types.Instance {
	found, err := p.readInstances(ctx, &ec2.DescribeInstancesInput{InstanceIds: ids})
	if half := len(ids) / 2; half > 0 && isUnknownID(err) {
		return append(p.listedAmong(ctx, ids[:half]), p.listedAmong(ctx, ids[half:])...)
	}
	return found
}

func isUnknownID(err error) bool { return strings.HasPrefix(codeOf(err), "InvalidInstanceID.") }

// named returns the instances that go or went by the name.
func (p *Provider) named(ctx context.Context, name string) ([]*types.Instance, error) {
	last, err := p.lastNamed(ctx, name)
	if err != nil {
		return nil, err
	}
	if last != nil && !terminated(last) {
		return []*types.Instance{last}, nil
	}
	instances, err := p.instancesWhere(ctx, filter("tag:"+tagNode, name))
	if last != nil && isOutage(err) {
		err = nil
	}
	instances = slices.DeleteFunc(instances, func(instance *types.Instance) bool {
		return nameOf(instance) != name || p.adoptedElsewhere(instance) || last != nil && idOf(instance) == idOf(last)
	})
	if last != nil {
		instances = append(instances, last)
	}
	return instances, err
}

// lastNamed reads the instance that this process last saw under the name, or returns nil. It waits for one that was there a
// moment ago, since even a terminated one stays listed for an hour or so.
func (p *Provider) lastNamed(ctx context.Context, name string) (instance *types.Instance, err error) {
	id, known := p.memory.lastNamed(name)
	if id == "" {
		return nil, nil
	}
	err = p.poll(ctx, func() (done bool, err error) {
		instance, err = p.instanceByID(ctx, id)
		return instance != nil || known.ended || time.Since(known.seenAt) > listingLag, err
	})
	switch {
	case err != nil && ctx.Err() != nil:
		return nil, fmt.Errorf("EC2 doesn't list %s yet: %w", id, err)
	case instance == nil:
		return nil, err
	case terminated(instance) && tagOf(instance, tagNode) == "":
		// EC2 removes the tags of a terminated instance while it still lists that.
		instance.Tags = known.tags
	}
	if nameOf(instance) != name || p.adoptedElsewhere(instance) {
		return nil, nil
	}
	return instance, nil
}

// choose returns the machine among the instances of one name, or nil. A preempted instance is one until it is deleted, so
// that Drover can say what became of it.
func (p *Provider) choose(named []*types.Instance) *types.Instance {
	named = slices.DeleteFunc(slices.Clone(named), func(instance *types.Instance) bool {
		if terminated(instance) {
			p.memory.saw(instance)
		}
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
	p.memory.saw(chosen)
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
	err = p.poll(ctx, func() (done bool, err error) {
		instance, err = p.instanceByID(ctx, id)
		return instance != nil && (terminated(instance) || wanted(instance)), err
	})
	if err != nil {
		return nil, fmt.Errorf("wait until %s is %s: %w", id, condition, err)
	}
	p.memory.saw(instance)
	return instance, nil
}
