package ssh

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/eventlog"
	"github.com/drover-project/drover/pkg/provider"
)

// ExportClaims hands over each pool's claims as they are stored. It creates nothing.
func ExportClaims(ctx context.Context, js jetstream.JetStream, each func(pool string, data []byte) error) error {
	stream, err := js.Stream(ctx, Stream)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	}
	var info *jetstream.StreamInfo
	if err == nil {
		info, err = stream.Info(ctx, jetstream.WithSubjectFilter(subjectPrefix+"*"))
	}
	if err != nil {
		return fmt.Errorf("list the ssh pools: %w", err)
	}
	for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
		pool := strings.TrimPrefix(subject, subjectPrefix)
		msg, err := stream.GetLastMsgForSubject(ctx, subject)
		if err != nil {
			return fmt.Errorf("read the claims of ssh pool %s: %w", pool, err)
		}
		if err := each(pool, msg.Data); err != nil {
			return err
		}
	}
	return nil
}

// ImportClaims stores what ExportClaims gave, unless the pool still has claims. Those are newer, and the hosts don't go back in time.
func ImportClaims(ctx context.Context, js jetstream.JetStream, replicas int, pool string, data []byte) error {
	_, err := (&claims{js: js, replicas: replicas}).open(ctx)
	if err == nil {
		_, err = js.Publish(ctx, subjectPrefix+pool, data, jetstream.WithExpectLastSequencePerSubject(0))
	}
	if err != nil && !eventlog.LostRace(err) {
		return fmt.Errorf("store the claims of ssh pool %s: %w", pool, eventlog.ExplainFull(err))
	}
	return nil
}

// Verify asks the host that a provider ID names whether it is this machine, and makes the claims agree. They may be
// lost, or from an old backup. It changes nothing on the host.
func (p *Provider) Verify(ctx context.Context, machine provider.Machine) error {
	address := strings.TrimSuffix(strings.TrimPrefix(machine.ProviderID, "ssh://"), "/"+machine.Name)
	told := claim{Name: machine.Name, Address: address, Tags: machine.Tags, Stage: joined}
	if told.machine().ProviderID != machine.ProviderID {
		return nil
	}
	unlock, err := p.lock(ctx, machine.Name)
	if err != nil {
		return err
	}
	defer unlock()
	exists := false
	if p.hosts[address] != nil {
		err := p.withHost(ctx, told, func(h *host) error {
			exists = h.marked
			return nil
		})
		if err != nil && !errors.Is(err, errOccupied) {
			return fmt.Errorf("%w; if the host is off for good, take it out of the inventory", err)
		}
	}
	return p.claims.change(ctx, func(all map[string]claim) error {
		stored, claimed := all[told.Name]
		if claimed {
			// It may have been released.
			told.Tags = stored.Tags
		}
		if exists {
			maps.DeleteFunc(all, func(_ string, c claim) bool { return c.Address == address })
			all[told.Name] = told
		} else if stored.Address == address {
			delete(all, told.Name)
		}
		return nil
	})
}
