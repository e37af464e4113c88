// Package ssh is the provider whose machines are the user's own hosts. Creating one claims a free host and joins it,
// and deleting one resets the host and frees it.
package ssh

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/claimstore"
	"github.com/drover-project/drover/internal/providers/keylock"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits has only the fields that choose a host and its image, since Drover does not build the host.
var Traits = provider.Traits{Name: "ssh", Honours: []string{"zone", "gpu_settings"}}

// Options configure the provider.
type Options struct {
	Config *configv1.SshProvider
	// Pool is the key of the claims in JetStream, and Replicas is the number of copies.
	Pool      string
	JetStream jetstream.JetStream
	Replicas  int
}

// Provider implements provider.Provider. A machine exists as long as its claim does, even if the host does not respond.
type Provider struct {
	config *configv1.SshProvider
	dialer *dialer
	claims *claims
	// hosts is the inventory, by address with its port.
	hosts map[string]*configv1.SshHost

	// locks keep a repeated call from running its commands in the middle of the first one's.
	locks keylock.Locks
	// failedAt holds when each host last failed to join, so that the others are tried first.
	failedAt sync.Map
}

// Open reads the key, and contacts no host.
func Open(opts Options) (*Provider, error) {
	dialer, err := newDialer(opts.Config)
	if err != nil {
		return nil, err
	}
	p := &Provider{
		config: opts.Config, dialer: dialer, hosts: map[string]*configv1.SshHost{},
		claims: &claims{store: claimstore.New(opts.JetStream, Stream, opts.Replicas), pool: opts.Pool},
	}
	for _, host := range opts.Config.GetHosts() {
		p.hosts[withPort(host.GetAddress())] = host
	}
	return p, nil
}

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, name string) (provider.Machine, error) {
	found, err := p.claims.find(ctx, name)
	if err != nil {
		return provider.Machine{}, err
	}
	return found.machine(), nil
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	all, _, err := p.claims.read(ctx)
	var machines []provider.Machine
	for _, c := range all {
		if c.Tags.Installation == installation && c.Tags.Cluster == cluster {
			machines = append(machines, c.machine())
		}
	}
	return machines, err
}

// Delete implements provider.Provider. It fails for as long as the host doesn't answer, because its pods may be running.
func (p *Provider) Delete(ctx context.Context, name string) error {
	unlock, err := p.locks.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	found, err := p.claims.find(ctx, name)
	if err != nil {
		return provider.IgnoreNotFound(err)
	}
	// Taking a host out of the inventory is how a user says that it is dead.
	if found.Stage != reserved && p.hosts[found.Address] != nil {
		if err := p.onClaimedHost(ctx, found, func(h *host) error { return h.reset(ctx) }); err != nil && !errors.Is(err, errOccupied) {
			return fmt.Errorf("%w; if the host is off for good, take it out of the inventory", err)
		}
	}
	return p.claims.drop(ctx, found)
}

// Restart implements provider.Provider.
func (p *Provider) Restart(ctx context.Context, name string) error {
	found, err := p.claims.find(ctx, name)
	if err != nil {
		return err
	}
	return p.onClaimedHost(ctx, found, func(h *host) error { return h.reboot(ctx) })
}

// Release implements provider.Provider. The host stays claimed, since it keeps running.
func (p *Provider) Release(ctx context.Context, name string) error {
	return p.claims.change(ctx, func(all map[string]claim) error {
		if found, ok := all[name]; ok {
			found.Tags = provider.Tags{}
			all[name] = found
		}
		return nil
	})
}

// JoinFailure implements provider.JoinWatcher.
func (p *Provider) JoinFailure(ctx context.Context, name string) (failure string, err error) {
	found, err := p.claims.find(ctx, name)
	if err != nil {
		return "", err
	}
	err = p.onClaimedHost(ctx, found, func(h *host) error {
		output, err := h.run(ctx, "reading its last failure", joinFailureScript)
		failure = provider.LastJoinFailure(output)
		return err
	})
	return failure, err
}

// Check logs in to every host, and changes nothing there. A host that another installer joined passes, since it can be adopted.
func (p *Provider) Check(ctx context.Context) error {
	all, _, err := p.claims.read(ctx)
	if err != nil {
		return err
	}
	owners := map[string]string{}
	for _, c := range all {
		owners[c.Address] = c.Name
	}
	var logins errgroup.Group
	logins.SetLimit(64)
	problems := make([]error, len(p.config.GetHosts()))
	for i, listed := range p.config.GetHosts() {
		address := withPort(listed.GetAddress())
		logins.Go(func() error {
			problems[i] = p.onHost(ctx, address, func(h *host) error {
				if h.owner != "" && h.owner != owners[address] && h.owner != kubeadmOwner && h.owner != otherOwner {
					return errOccupied
				}
				return nil
			})
			return nil
		})
	}
	return errors.Join(logins.Wait(), errors.Join(problems...))
}
