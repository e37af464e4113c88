package aws

import (
	"context"
	"fmt"
	"log/slog"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/pkg/provider"
)

// Delete implements provider.Provider.
func (p *Provider) Delete(ctx context.Context, name string) error {
	instance, err := p.mustFind(ctx, name)
	if err != nil {
		return provider.IgnoreNotFound(err)
	}
	return failedTo("delete", name, p.terminate(ctx, instance))
}

func (p *Provider) terminate(ctx context.Context, instance *types.Instance) (err error) {
	id := idOf(instance)
	if !ending(instance) {
		// Drover's own instances have only their image's volumes and those of pods.
		if err := checkVolumes(instance); err != nil && tagOf(instance, tagInstance) != "" {
			return err
		}
		if _, err := p.terminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{id}}); err != nil {
			return err
		}
	}
	if instance, err = p.await(ctx, id, "terminated", terminated); err != nil {
		return err
	}
	p.memory.note(id, func(known *recollection) { known.deleted = true })
	if preempted(instance) {
		// With its tags, the next provisioner would report it as a stray for as long as EC2 lists it.
		if err := p.untag(ctx, id); err != nil {
			slog.WarnContext(ctx, "a preempted instance keeps its tags", "instance", id, "error", err)
		}
	}
	return nil
}

// Restart implements provider.Provider. A stop and a start take the instance off a host that is failing or due for
// maintenance. An instance that a stop would harm is rebooted, and EC2 doesn't tell when that has begun.
func (p *Provider) Restart(ctx context.Context, name string) error {
	instance, err := p.mustFind(ctx, name)
	if err != nil {
		return err
	}
	return failedTo("restart", name, p.restart(ctx, idOf(instance)))
}

func (p *Provider) restart(ctx context.Context, id string) error {
	instance, err := p.await(ctx, id, "running or stopped", settled)
	if err != nil {
		return err
	}
	if !terminated(instance) && !stopped(instance) {
		harm, err := p.harmOfStop(ctx, instance)
		if err != nil {
			return err
		}
		if harm != "" {
			return p.reboot(ctx, id, harm)
		}
		if _, err := p.stopInstances(ctx, &ec2.StopInstancesInput{InstanceIds: []string{id}}); err != nil {
			return err
		}
		if instance, err = p.await(ctx, id, "stopped", stopped); err != nil {
			return err
		}
	}
	if terminated(instance) {
		return provider.ErrNotFound
	}
	if _, err := p.startInstances(ctx, &ec2.StartInstancesInput{InstanceIds: []string{id}}); err != nil {
		return err
	}
	_, err = p.await(ctx, id, "running", func(instance *types.Instance) bool { return isIn(instance, types.InstanceStateNameRunning) })
	return err
}

// harmOfStop says why the instance must not be stopped, or returns "".
func (p *Provider) harmOfStop(ctx context.Context, instance *types.Instance) (string, error) {
	if isSpot(instance) {
		return "a Spot instance can't be stopped", nil
	}
	found, err := p.describeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{InstanceTypes: []types.InstanceType{instance.InstanceType}})
	if err != nil {
		return "", err
	}
	if len(found.InstanceTypes) != 1 || awssdk.ToBool(found.InstanceTypes[0].InstanceStorageSupported) {
		return "a stop would wipe its instance store", nil
	}
	return "", nil
}

func (p *Provider) reboot(ctx context.Context, id, harmOfStop string) error {
	notices, err := p.notices(ctx, id)
	if err != nil {
		return err
	}
	if next := notices[id]; next.needsStop {
		return fmt.Errorf("only a stop ends its scheduled event %s, and %s; run `drover replace`", next.ID, harmOfStop)
	}
	_, err = p.rebootInstances(ctx, &ec2.RebootInstancesInput{InstanceIds: []string{id}})
	return err
}

// Release implements provider.Provider.
func (p *Provider) Release(ctx context.Context, name string) error {
	instance, err := p.mustFind(ctx, name)
	if err != nil {
		return provider.IgnoreNotFound(err)
	}
	untagged := func(instance *types.Instance) bool { return tagsOf(instance) == provider.Tags{} }
	if untagged(instance) || terminated(instance) {
		return nil
	}
	if err = p.untag(ctx, idOf(instance)); err == nil {
		_, err = p.await(ctx, idOf(instance), "without its tags", untagged)
	}
	return failedTo("release", name, err)
}

func (p *Provider) untag(ctx context.Context, id string) error {
	// A tag without a value is removed whatever its value.
	var tags []types.Tag
	for _, key := range tagKeys.All() {
		tags = append(tags, types.Tag{Key: &key})
	}
	_, err := p.deleteTags(ctx, &ec2.DeleteTagsInput{Resources: []string{id}, Tags: tags})
	return err
}
