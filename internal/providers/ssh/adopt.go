package ssh

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/drover-project/drover/pkg/provider"
)

// Adopt implements provider.Adopter. It looks among the inventory's hosts that have one of the Node's addresses, for the
// one that has its boot ID or machine ID. All that it writes there is the Node's name.
func (p *Provider) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	unlock, err := p.locks.Lock(ctx, node.Name)
	if err != nil {
		return provider.Machine{}, err
	}
	defer unlock()
	addresses, err := p.hostsAt(ctx, append([]string{node.Name}, node.Addresses...))
	for _, address := range addresses {
		c := claim{Name: node.Name, Address: address, Tags: tags, Stage: joined}
		switch failure := p.onHost(ctx, address, func(h *host) error { return p.takeOver(ctx, h, node, c) }); {
		case failure == nil:
			return c.machine(), nil
		case !errors.Is(failure, provider.ErrNotFound):
			err = fmt.Errorf("%w; if Drover is not to manage it, take it out of the inventory", failure)
		}
	}
	if err == nil {
		err = fmt.Errorf("%w: no host of the inventory is Node %s", provider.ErrNotFound, node.Name)
	}
	return provider.Machine{}, err
}

// hostsAt returns the inventory's hosts that have one of these names or IP addresses. It uses DNS only if no address
// matches as it is written.
func (p *Provider) hostsAt(ctx context.Context, known []string) (addresses []string, err error) {
	isKnown := func(name string) bool {
		return slices.ContainsFunc(known, func(other string) bool { return strings.EqualFold(name, other) })
	}
	for address := range p.hosts {
		if name, _, _ := net.SplitHostPort(address); isKnown(name) {
			addresses = append(addresses, address)
		}
	}
	if len(addresses) > 0 {
		return addresses, nil
	}
	for address := range p.hosts {
		name, _, _ := net.SplitHostPort(address)
		resolved, failure := net.DefaultResolver.LookupHost(ctx, name)
		if dns, ok := errors.AsType[*net.DNSError](failure); failure != nil && (!ok || !dns.IsNotFound) {
			err = failure
		}
		if slices.ContainsFunc(resolved, isKnown) {
			addresses = append(addresses, address)
		}
	}
	return addresses, err
}

// takeOver writes the Node's name to the host, and then claims it. In the other order, a crash could leave a claimed
// host that Delete would not reset.
func (p *Provider) takeOver(ctx context.Context, h *host, node provider.Node, c claim) error {
	// The default reset knows only where kubeadm and Drover put things.
	resettable := h.owner == node.Name || h.owner == kubeadmOwner || (h.owner == "" || h.owner == otherOwner) && p.config.GetResetCommand() != ""
	if !resettable {
		return provider.ErrNotFound
	}
	output, err := h.run(ctx, "finding its ids", idsScript)
	if err != nil {
		return err
	}
	if ids := strings.Fields(output); !slices.Contains(ids, node.BootID) && !slices.Contains(ids, node.MachineID) || slices.Contains(ids, controlPlaneMark) {
		return provider.ErrNotFound
	}
	if _, err := h.run(ctx, "marking it", "mkdir -p /etc/drover\nprintf %s "+quote(node.Name)+" >/etc/drover/name"); err != nil {
		return err
	}
	return p.claims.change(ctx, func(all map[string]claim) error {
		for _, other := range all {
			sameHost, sameName := other.Address == c.Address, other.Name == c.Name
			switch {
			case sameHost && other.Stage == reserved:
				// A create is about to find that the host is not free.
				return errClaimChanged
			case sameHost != sameName, sameName && other.Tags != (provider.Tags{}) && other.Tags != c.Tags:
				return provider.ErrNotFound
			}
		}
		all[c.Name] = c
		return nil
	})
}
