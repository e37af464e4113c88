package libvirt

import (
	"context"
	"errors"
	"time"

	"github.com/digitalocean/go-libvirt"
	"k8s.io/apimachinery/pkg/util/wait"
)

// Restart implements provider.Provider. It presses the power button, cuts the power if the guest doesn't shut down in time,
// and starts the domain again.
func (p *Provider) Restart(ctx context.Context, name string) error {
	return p.withMachineLock(ctx, name, func(hosts fleet) error {
		d, err := hosts.findOwn(name)
		if err != nil {
			return err
		}
		gracePeriod := p.shutdownTimeout
		// Leave half of the call's time for cutting the power and starting the domain.
		if deadline, ok := ctx.Deadline(); ok {
			gracePeriod = min(gracePeriod, time.Until(deadline)/2)
		}
		return d.host.wrapError("restart "+name, d.restart(gracePeriod))
	})
}

func (d *domain) restart(gracePeriod time.Duration) error {
	if !d.provisioned() {
		return errors.New("it has never run, so it may lack its disks; create or delete it")
	}
	persistent, err := d.isPersistent()
	if err != nil {
		return err
	}
	if !persistent {
		return errors.New("the domain is transient, so a restart would end it; make it persistent with `virsh define`")
	}
	err = d.editRecord(func(r *record) { r.Unfinished, r.StartsBy = false, time.Now().Add(gracePeriod+startTimeout).Unix() })
	if err != nil {
		return err
	}
	if err = d.shutDown(gracePeriod); err == nil {
		err = d.start()
	}
	// Also after a failure, since the domain may now be stopped for good.
	return errors.Join(err, d.editRecord(func(r *record) { r.StartsBy = 0 }))
}

func (d *domain) shutDown(gracePeriod time.Duration) error {
	// libvirt refuses this for a domain that is stopped or paused, and then there is nothing to wait for.
	if d.host.rpc.DomainShutdownFlags(d.ref, libvirt.DomainShutdownAcpiPowerBtn) == nil {
		// The result doesn't matter, because powerOff follows either way.
		_ = wait.PollUntilContextTimeout(d.host.connCtx, pollInterval, gracePeriod, true, func(context.Context) (bool, error) {
			active, err := d.isActive()
			return !active, err
		})
	}
	return d.powerOff()
}
