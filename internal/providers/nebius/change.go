package nebius

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/nebius/gosdk/proto/fieldmask/grpcheader"
	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
	"google.golang.org/grpc/metadata"

	"github.com/drover-project/drover/pkg/provider"
)

// errBusy makes reconcile wait a moment and read the instance again.
var errBusy = errors.New("the instance is busy")

// reconcile reads an instance and calls step with it, or with nil if it doesn't exist, until step is done.
// Each step starts from what Compute reports, so the work resumes after a crash or another caller's change.
func (p *Provider) reconcile(ctx context.Context, find finder, name string, step func(*computev1.Instance) (done bool, err error)) error {
	for failures := 0; ; {
		instance, err := find(ctx, name)
		if err != nil {
			return err
		}
		done, err := step(instance)
		switch f := failureOf(err); {
		case err == nil && done:
			return nil
		case err == nil:
		case errors.Is(err, errBusy) || f.busy():
			err = sleep(ctx, p.pollInterval)
		case failures+1 < maxTries && (f.shouldStartOver() || instance != nil && f.missing(p.project)):
			failures++
			err = p.backOff(ctx, failures)
		}
		if err != nil {
			return err
		}
	}
}

// Delete implements provider.Provider.
func (p *Provider) Delete(ctx context.Context, name string) error {
	return failedTo("delete", name, p.remove(ctx, name, ""))
}

// remove deletes the instance of that name, unless an id is given and it has another.
func (p *Provider) remove(ctx context.Context, name, id string) error {
	var (
		deleteRequested bool
		bootDisk        string
	)
	err := p.reconcile(ctx, p.find, name, func(instance *computev1.Instance) (bool, error) {
		if instance == nil || id != "" && id != instance.GetMetadata().GetId() {
			return true, nil
		}
		id = instance.GetMetadata().GetId()
		if adoptedAs(instance) != "" {
			if err := checkSecondaryDisks(instance); err != nil {
				return false, err
			}
			bootDisk = instance.GetSpec().GetBootDisk().GetExistingDisk().GetId()
		}
		// Don't wait for other operations to end, so that a create that hangs can be canceled.
		if status := instance.GetStatus(); deleteRequested || status.GetState() == computev1.InstanceStatus_DELETING && status.GetReconciling() {
			return false, errBusy
		}
		err := runOperation(ctx, p, p.instances.Delete, &computev1.DeleteInstanceRequest{Id: id})
		deleteRequested = err == nil
		return false, err
	})
	if err != nil || bootDisk == "" {
		return err
	}
	return p.removeDisk(ctx, bootDisk)
}

// removeDisk deletes the boot disk that an adopted instance has left. No later call could find it, so its error names it.
func (p *Provider) removeDisk(ctx context.Context, id string) error {
	for try := 1; ; try++ {
		err := runOperation(ctx, p, p.disks.Delete, &computev1.DeleteDiskRequest{Id: id})
		f := failureOf(err)
		if err == nil || f.missing(p.project) {
			return nil
		}
		if try == maxTries || !f.busy() && !f.shouldStartOver() || p.backOff(ctx, try) != nil {
			return fmt.Errorf("it is gone, but its boot disk %s is left; delete that by hand: %w", id, err)
		}
	}
}

// Restart implements provider.Provider. It stops the instance and starts it, which also takes it off a host that is
// due for maintenance.
func (p *Provider) Restart(ctx context.Context, name string) error {
	var wentDown, started bool
	return failedTo("restart", name, p.reconcile(ctx, p.find, name, func(instance *computev1.Instance) (done bool, err error) {
		id := instance.GetMetadata().GetId()
		wentDown = wentDown || stopped(instance)
		switch {
		case instance == nil:
			return false, provider.ErrNotFound
		case !settled(instance):
			return false, errBusy
		case started || wentDown && running(instance):
			if !restarting(instance) {
				return true, nil
			}
			return true, p.relabel(ctx, instance, func(labels map[string]string) { delete(labels, labelRestarting) })
		case wentDown:
			err = runOperation(ctx, p, p.instances.Start, &computev1.StartInstanceRequest{Id: id})
			started = err == nil
		case preemptible(instance) && !restarting(instance):
			err = p.relabel(ctx, instance, func(labels map[string]string) { labels[labelRestarting] = "true" })
		default:
			err = runOperation(ctx, p, p.instances.Stop, &computev1.StopInstanceRequest{Id: id})
			wentDown = err == nil
		}
		return false, err
	}))
}

// Release implements provider.Provider.
func (p *Provider) Release(ctx context.Context, name string) error {
	return failedTo("release", name, p.reconcile(ctx, p.find, name, func(instance *computev1.Instance) (bool, error) {
		if instance == nil {
			return true, nil
		}
		if !settled(instance) {
			return false, errBusy
		}
		return true, p.relabel(ctx, instance, func(labels map[string]string) {
			for _, key := range ownLabels {
				delete(labels, key)
			}
		})
	}))
}

// relabel edits the labels. It sends the resource version that it read, so that it can't undo a concurrent change.
func (p *Provider) relabel(ctx context.Context, instance *computev1.Instance, edit func(map[string]string)) error {
	was, labels := instance.GetMetadata(), map[string]string{}
	maps.Copy(labels, was.GetLabels())
	if edit(labels); maps.Equal(labels, was.GetLabels()) {
		return nil
	}
	// The mask clears the labels if none is left. It must name nothing else: the SDK's default mask names every field that
	// a request lacks, and this one lacks the whole spec.
	ctx = metadata.AppendToOutgoingContext(ctx, grpcheader.ResetMask, "metadata.labels")
	return runOperation(ctx, p, p.instances.Update, &computev1.UpdateInstanceRequest{Metadata: &commonv1.ResourceMetadata{
		Id: was.GetId(), ParentId: was.GetParentId(), Name: was.GetName(), ResourceVersion: was.GetResourceVersion(), Labels: labels,
	}})
}

func failedTo(action, name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s the instance %s: %w", action, name, err)
	}
	return nil
}
