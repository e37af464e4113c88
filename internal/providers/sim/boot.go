package sim

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/pkg/provider"
)

// runInBackground reconciles a machine until it has nothing left to do. Each step starts from the stored record, so
// several goroutines or processes may safely do this for one machine.
func (p *Provider) runInBackground(name string) {
	p.background.Go(func() {
		for {
			next, _ := retry.Until(p.lifetime, "the cluster to hear from "+name, func() (time.Time, error) { return p.reconcile(p.lifetime, name) })
			if next.IsZero() {
				return
			}
			select {
			case <-time.After(time.Until(next)):
			case <-p.lifetime.Done():
				return
			}
		}
	})
}

// reconcile does all that a machine should have done by now. It returns the time of its next step, or zero if there is none.
func (p *Provider) reconcile(ctx context.Context, name string) (time.Time, error) {
	for {
		r, err := p.store.get(name)
		if err != nil {
			return time.Time{}, provider.IgnoreNotFound(err)
		}
		next, err := p.step(ctx, r)
		if err != nil {
			return time.Time{}, err
		}
		stale := false
		err = p.store.update(name, func(stored *record) error {
			if stale = !stored.unchangedSince(r); stale {
				// The record changed during the step, which may have overwritten a newer status of the Node.
				stored.NodeOutOfSync = true
				return nil
			}
			stored.Registered, stored.Booted = stored.Registered || r.Registered, stored.Booted || r.Booted
			stored.NodeOutOfSync = stored.NodeOutOfSync && !next.IsZero()
			return nil
		})
		if err != nil || !stale {
			return next, provider.IgnoreNotFound(err)
		}
	}
}

// step brings the Node in line with r, and notes in r how far the boot has come.
func (p *Provider) step(ctx context.Context, r *record) (next time.Time, err error) {
	now := time.Now()
	state, ends := r.stateAt(now, p.opts.BootTime)
	if state == running && !r.Registered && !r.Booted {
		if err := p.register(ctx, r); err != nil {
			return next, err
		}
		r.Registered = true
	}
	if r.Changes > 0 {
		if err := p.updateNodeStatus(ctx, r, state); err != nil {
			return next, err
		}
	}
	if state != running || r.Booted {
		return ends, nil
	}
	if len(r.StartupTaints) > 0 {
		if due := r.poweredOnAt().Add(2 * p.opts.BootTime); now.Before(due) {
			return due, nil
		}
		err = p.removeStartupTaints(ctx, r)
	}
	r.Booted = err == nil
	return next, err
}

func (p *Provider) register(ctx context.Context, r *record) error {
	if err := p.opts.Cluster.CreateNode(ctx, p.registration(r)); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// registerAgain puts back what the cluster may have lost of a machine.
func (p *Provider) registerAgain(r *record) error {
	if r.Booted {
		r.Node = r.Node.DeepCopy()
		kube.RemoveTaints(r.Node, r.StartupTaints...)
	}
	if r.Booted || r.Registered {
		if err := p.register(p.lifetime, r); err != nil {
			return err
		}
	}
	if r.Changes == 0 {
		return nil
	}
	_, err := p.reconcile(p.lifetime, r.Node.Name)
	return err
}

// removeStartupTaints does what the agents on a real node would.
func (p *Provider) removeStartupTaints(ctx context.Context, r *record) error {
	node, err := kube.ReadOwn(ctx, p.opts.Cluster, r.Node.Name, r.ProviderID)
	if err != nil {
		return err
	}
	return kube.EditNode(ctx, p.opts.Cluster, node, func(node *corev1.Node) { kube.RemoveTaints(node, r.StartupTaints...) })
}
