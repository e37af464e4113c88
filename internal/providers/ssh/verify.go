package ssh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"strings"

	"github.com/drover-project/drover/pkg/provider"
)

// Verify asks the host that a provider ID names whether it is this machine, and makes the claims agree. They may be
// lost, or from an old backup. It changes nothing on the host.
func (p *Provider) Verify(ctx context.Context, machine provider.Machine) error {
	address := strings.TrimSuffix(strings.TrimPrefix(machine.ProviderID, "ssh://"), "/"+machine.Name)
	expected := claim{Name: machine.Name, Address: address, Tags: machine.Tags, Stage: joined}
	if expected.machine().ProviderID != machine.ProviderID {
		return nil
	}
	unlock, err := p.locks.Lock(ctx, machine.Name)
	if err != nil {
		return err
	}
	defer unlock()
	exists := false
	if p.hosts[address] != nil {
		err := p.onClaimedHost(ctx, expected, func(h *host) error {
			exists = h.owner != ""
			return nil
		})
		if err != nil && !errors.Is(err, errOccupied) {
			return fmt.Errorf("%w; if the host is off for good, take it out of the inventory", err)
		}
	}
	return p.claims.change(ctx, func(all map[string]claim) error {
		stored, claimed := all[expected.Name]
		if claimed {
			// It may have been released.
			expected.Tags = stored.Tags
		}
		if exists {
			maps.DeleteFunc(all, func(_ string, c claim) bool { return c.Address == address })
			all[expected.Name] = expected
		} else if stored.Address == address {
			delete(all, expected.Name)
		}
		return nil
	})
}
