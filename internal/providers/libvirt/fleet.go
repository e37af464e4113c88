package libvirt

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/drover-project/drover/pkg/provider"
)

// fleet is one call's view of all hypervisors, in the order of the configuration.
type fleet []*host

// connectAll reads the domains of all hypervisors at once. The connections last until close, or until ctx ends.
func (p *Provider) connectAll(ctx context.Context) fleet {
	hosts := make(fleet, len(p.hypervisors))
	var wg sync.WaitGroup
	for i, h := range p.hypervisors {
		wg.Go(func() {
			hosts[i] = h.connect(ctx)
			hosts[i].readDomains()
		})
	}
	wg.Wait()
	return hosts
}

func (f fleet) refresh() { f.inParallel((*host).readDomains) }

func (f fleet) close() { f.inParallel((*host).close) }

func (f fleet) inParallel(do func(*host)) {
	var wg sync.WaitGroup
	for _, h := range f {
		wg.Go(func() { do(h) })
	}
	wg.Wait()
}

// unreachableError says which hypervisors gave no answer, or returns nil if all did.
func (f fleet) unreachableError() error {
	var errs []error
	for _, h := range f {
		errs = append(errs, h.unreachable)
	}
	return errors.Join(errs...)
}

func (f fleet) domains(matches func(*domain) bool) (domains []*domain) {
	for _, h := range f {
		for _, d := range h.domains {
			if matches(d) {
				domains = append(domains, d)
			}
		}
	}
	return domains
}

// named returns the domains that go by this name, the most likely machine first.
func (f fleet) named(name string) []*domain {
	domains := f.domains(func(d *domain) bool { return d.name() == name })
	slices.SortStableFunc(domains, func(a, b *domain) int { return b.rank() - a.rank() })
	return domains
}

// find returns the machine of this name. While a hypervisor is unreachable, it fails unless it finds a provisioned one.
func (f fleet) find(name string) (*domain, error) {
	found := f.named(name)
	if len(found) == 0 || !found[0].provisioned() {
		if err := f.unreachableError(); err != nil {
			return nil, fmt.Errorf("%s may be on a hypervisor that can't be reached: %w", name, err)
		}
	}
	if len(found) == 0 {
		return nil, fmt.Errorf("%w: %s", provider.ErrNotFound, name)
	}
	return found[0], nil
}

// findOwn is find for a call that changes the machine. It refuses if that could hit the wrong domain.
func (f fleet) findOwn(name string) (*domain, error) {
	d, err := f.find(name)
	if err != nil {
		return nil, err
	}
	if !d.managed() {
		return nil, fmt.Errorf("domain %s on %s was neither made nor adopted by Drover, so it is left alone", name, d.host.endpoint)
	}
	if found := f.named(name); len(found) > 1 && found[1].provisioned() {
		return nil, fmt.Errorf("%s is on both %s and %s; undefine the copy that a migration left behind, or list the hypervisor only once",
			name, d.host.endpoint, found[1].host.endpoint)
	}
	return d, nil
}
