// Package libvirt is the provider whose machines are virtual machines on the user's own hypervisors.
// docs/provider-libvirt.md describes it.
package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/digitalocean/go-libvirt"
	"github.com/nats-io/nats.go/jetstream"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/claimstore"
	"github.com/drover-project/drover/internal/providers/keylock"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits says that a boot disk has only a size.
var Traits = provider.Traits{Name: "libvirt", Honours: []string{
	"zone", "cloud_init_user_data", "boot_disk.size_bytes", "boot_disk.size_kibibytes", "boot_disk.size_mebibytes", "boot_disk.size_gibibytes",
}}

// pollInterval is how often to check on something that libvirt is doing.
const pollInterval = 200 * time.Millisecond

// Options are what Open needs.
type Options struct {
	Config *configv1.LibvirtProvider
	// Catalog is used only by Check.
	Catalog *v1.Catalog
	// JetStream stores the claims of this cluster, and Replicas is the number of copies.
	Cluster   string
	JetStream jetstream.JetStream
	Replicas  int

	// AnswerTimeout is how long a hypervisor may take to connect, or to list its domains. Default: 15 seconds.
	AnswerTimeout time.Duration
	// ShutdownTimeout is how long a restart waits for a guest to shut down. Default: 2 minutes.
	ShutdownTimeout time.Duration
}

// Provider implements provider.Provider, Adopter and JoinWatcher. All that it knows of a machine is in its domain's metadata.
type Provider struct {
	hypervisors     []*hypervisor
	catalog         *v1.Catalog
	claims          *claims
	shutdownTimeout time.Duration

	locks keylock.Locks
}

// Open parses the hypervisors' URIs, and does not connect to them.
func Open(options Options) (*Provider, error) {
	p := &Provider{
		catalog: options.Catalog, shutdownTimeout: cmp.Or(options.ShutdownTimeout, 2*time.Minute),
		claims: &claims{store: claimstore.New(options.JetStream, Stream, options.Replicas), cluster: options.Cluster},
	}
	for i, config := range options.Config.GetHypervisors() {
		endpoint, err := parseURI(config.GetUri())
		if err != nil {
			return nil, fmt.Errorf("provider.libvirt.hypervisors[%d].uri: %w", i, err)
		}
		p.hypervisors = append(p.hypervisors, &hypervisor{
			config: config, endpoint: endpoint, timeout: cmp.Or(options.AnswerTimeout, 15*time.Second), logins: make(chan struct{}, concurrentLogins),
		})
	}
	return p, nil
}

// Get implements provider.Provider.
func (p *Provider) Get(ctx context.Context, name string) (provider.Machine, error) {
	hosts := p.connectAll(ctx)
	defer hosts.close()
	d, err := hosts.find(name)
	if err != nil {
		return provider.Machine{}, err
	}
	return d.machine(), nil
}

// List implements provider.Provider.
func (p *Provider) List(ctx context.Context, installation, cluster string) (machines []provider.Machine, err error) {
	hosts := p.connectAll(ctx)
	defer hosts.close()
	if err = hosts.unreachableError(); err != nil && slices.ContainsFunc(hosts, func(h *host) bool { return h.unreachable == nil }) {
		err = fmt.Errorf("%w: %w", provider.ErrIncomplete, err)
	}
	for _, d := range hosts.domains(func(d *domain) bool { return d.record.Installation == installation && d.record.Cluster == cluster }) {
		if d.managed() && hosts.named(d.name())[0] == d {
			machines = append(machines, d.machine())
		}
	}
	return machines, err
}

// Release implements provider.Provider. The domain keeps the rest of its record, and so its name and its volumes.
func (p *Provider) Release(ctx context.Context, name string) error {
	return p.withMachineLock(ctx, name, func(hosts fleet) error {
		if _, err := hosts.find(name); err != nil && !errors.Is(err, provider.ErrNotFound) {
			return err
		}
		for _, d := range hosts.named(name) {
			err := d.editRecord(func(r *record) { r.setTags(provider.Tags{}) })
			if ignoreCodes(err, libvirt.ErrNoDomain) != nil {
				return d.host.wrapError("remove the tags of "+name, err)
			}
		}
		return p.claims.drop(ctx, name)
	})
}

// withMachineLock locks the machine within this process, reads all hypervisors, and runs work.
func (p *Provider) withMachineLock(ctx context.Context, name string, work func(fleet) error) error {
	unlock, err := p.locks.Lock(ctx, name)
	if err != nil {
		return err
	}
	defer unlock()
	hosts := p.connectAll(ctx)
	defer hosts.close()
	return work(hosts)
}

// fleetLock is the lock key for placing or adopting a domain, which depends on all the others. Every other key is a machine's name.
type fleetLock struct{}
