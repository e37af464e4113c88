package provisioner

import (
	"context"
	"errors"
	"math"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/pkg/provider"
)

// inventory is the provider's last list of machines. A list may lag, so it only raises suspicions:
// nothing is recorded or deleted before a direct read has confirmed one.
type inventory struct {
	last atomic.Pointer[machineList]
	// listing is a lock.
	listing chan struct{}
}

func newInventory() *inventory {
	i := &inventory{listing: make(chan struct{}, 1)}
	i.last.Store(&machineList{})
	return i
}

type machineList struct {
	number  int
	askedAt time.Time
	// partial is set if the provider could list only some machines, so that the lack of one means nothing.
	partial bool
	byGroup map[string]map[string]provider.Machine
	// losses is by group id.
	losses    map[string]lossShare
	allLosses lossShare
	// removed names the machines that this process has deleted or released since.
	removed sync.Map
}

// groupMachines is one group's part of a list.
type groupMachines struct {
	*machineList

	machines map[string]provider.Machine
}

func (i *inventory) of(groupID string) groupMachines {
	last := i.last.Load()
	return groupMachines{machineList: last, machines: last.byGroup[groupID]}
}

func (i *inventory) markRemoved(name string) { i.last.Load().removed.Store(name, nil) }

// version makes an effect run again after each list.
func (c *machineList) version() string { return strconv.Itoa(c.number) }

func (l groupMachines) has(name string) bool {
	_, listed := l.machines[name]
	_, disposed := l.removed.Load(name)
	return listed && !disposed
}

// lacks reports whether the list should have the node's machine, and hasn't.
func (l groupMachines) lacks(n *group.Node) bool {
	if machine, found := l.machines[n.Name]; found {
		return machine.ProviderID != n.ProviderID
	}
	return !l.partial && n.CreatedAt.Before(l.askedAt)
}

// startInventory returns after the first list, and goes on listing until ctx ends.
func (p *provisioner) startInventory(ctx context.Context) error {
	if _, err := retry.Until(ctx, "the provider", func() (any, error) { return nil, p.listMachines(ctx) }); err != nil {
		return err
	}
	warn := func(err error) {
		if err != nil && ctx.Err() == nil {
			p.loop.Logger().WarnContext(ctx, "the provider's machines can't be listed", "error", err)
		}
	}
	p.loop.Every("list the machines", p.limits.GetPollInterval().AsDuration(), func() { warn(p.listMachines(ctx)) })
	if p.notifier != nil {
		go p.followNews(ctx, warn)
	}
	return nil
}

// followNews lists the machines whenever the provider has news. One list serves all that has come during the one before.
func (p *provisioner) followNews(ctx context.Context, warn func(error)) {
	news := make(chan struct{}, 1)
	go p.notifier.Notify(ctx, func() {
		select {
		case news <- struct{}{}:
		default:
		}
	})
	for {
		select {
		case <-ctx.Done():
			return
		case <-news:
			// A list that is under way may have missed the news, so it doesn't count.
			warn(p.listAfter(ctx, math.MaxInt))
		}
	}
}

func (p *provisioner) listMachines(ctx context.Context) error {
	return p.listAfter(ctx, p.inventory.last.Load().number)
}

// listAfter asks the provider for its machines, unless another caller has done so since the list of this number.
func (p *provisioner) listAfter(ctx context.Context, number int) error {
	select {
	case p.inventory.listing <- struct{}{}:
		defer func() { <-p.inventory.listing }()
	case <-ctx.Done():
		return ctx.Err()
	}
	previous := p.inventory.last.Load()
	if previous.number > number {
		return nil
	}
	next := &machineList{askedAt: p.loop.Now(), byGroup: map[string]map[string]provider.Machine{}}
	machines, err := p.Provider.List(ctx, p.Installation, p.Config.GetName())
	if next.partial = errors.Is(err, provider.ErrIncomplete); next.partial {
		p.loop.Logger().WarnContext(ctx, "the provider can list only some of its machines", "error", err)
	} else if err != nil {
		return err
	}
	for _, machine := range machines {
		id := machine.Tags.GroupID
		if next.byGroup[id] == nil {
			next.byGroup[id] = map[string]provider.Machine{}
		}
		next.byGroup[id][machine.Name] = machine
	}
	next.number = previous.number + 1
	p.countLosses(next)
	p.inventory.last.Store(next)
	p.loop.WakeAll()

	for id, machines := range next.byGroup {
		if p.loop.View().IsDeleted(id) {
			p.loop.Wake(id)
		} else if p.loop.View().Get(id) == nil && len(machines) != len(previous.byGroup[id]) {
			// If the log lacks a whole group, it is probably the wrong log, so the machines are not treated as leaks.
			p.loop.Logger().WarnContext(ctx, "machines are tagged with a group that the log does not have; Drover leaves them alone",
				"group", id, "machines", len(machines))
		}
	}
	return nil
}
