package ssh

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/drover-project/drover/pkg/provider"
)

const maxFailuresShown = 3

var errNoFreeHost = errors.New("no free host")

// Create implements provider.Provider. It skips each host that it can't log in to, and leaves that one untouched.
func (p *Provider) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	unlock, err := p.locks.Lock(ctx, request.Name)
	if err != nil {
		return provider.Machine{}, err
	}
	defer unlock()
	if _, err := request.JoinScript("", nil); err != nil {
		return provider.Machine{}, err
	}
	candidates := p.candidates(request)
	var failures []string
	for {
		c, err := p.reserve(ctx, request, candidates)
		if errors.Is(err, errNoFreeHost) {
			return provider.Machine{}, noHost(request, len(candidates), failures)
		}
		if err != nil || c.Stage == joined {
			return c.machine(), err
		}
		err = p.onClaimedHost(ctx, c, func(h *host) error { return p.join(ctx, h, &c, request) })
		if err == nil {
			return c.machine(), nil
		}
		p.failedAt.Store(c.Address, time.Now())
		if c.Stage != reserved && !errors.Is(err, errOccupied) || ctx.Err() != nil {
			return provider.Machine{}, err
		}
		if err := p.claims.drop(ctx, c); err != nil {
			return provider.Machine{}, err
		}
		failures = append(failures, err.Error())
		candidates = slices.DeleteFunc(candidates, func(address string) bool { return address == c.Address })
	}
}

// candidates returns the hosts that fit the request, in the inventory's order. Those that have failed before come last.
func (p *Provider) candidates(request provider.Request) (addresses []string) {
	for _, h := range p.config.GetHosts() {
		if h.GetPlatform() == request.Template.GetResources().GetPlatform() && h.GetPreset() == request.Preset.GetName() &&
			(request.Zone == "" || request.Zone == h.GetZone()) {
			addresses = append(addresses, withPort(h.GetAddress()))
		}
	}
	failedAt := func(address string) time.Time {
		stored, _ := p.failedAt.Load(address)
		at, _ := stored.(time.Time)
		return at
	}
	slices.SortStableFunc(addresses, func(a, b string) int { return failedAt(a).Compare(failedAt(b)) })
	return addresses
}

// reserve returns the request's claim, after making one on the first free candidate if it has none.
func (p *Provider) reserve(ctx context.Context, request provider.Request, candidates []string) (c claim, err error) {
	err = p.claims.change(ctx, func(all map[string]claim) error {
		var found bool
		if c, found = all[request.Name]; found {
			return nil
		}
		taken := map[string]bool{}
		for _, other := range all {
			taken[other.Address] = true
		}
		i := slices.IndexFunc(candidates, func(address string) bool { return !taken[address] })
		if i < 0 {
			return errNoFreeHost
		}
		c = claim{Name: request.Name, Address: candidates[i], Tags: request.Tags, Stage: reserved}
		all[c.Name] = c
		return nil
	})
	return c, err
}

// join joins the host to the cluster. Unless it resumes an earlier attempt, it first resets the host to remove old state.
func (p *Provider) join(ctx context.Context, h *host, c *claim, request provider.Request) error {
	if zone := p.hosts[c.Address].GetZone(); zone != "" {
		request.Labels = labels.Merge(labels.Set{corev1.LabelTopologyZone: zone}, request.Labels)
	}
	request.Join.KubeletFlags = slices.Concat(request.Join.KubeletFlags, p.hosts[c.Address].GetKubeletFlags())
	script, err := request.JoinScript(c.machine().ProviderID, nil)
	if err != nil {
		return err
	}
	if err := p.claims.setStage(ctx, c, joining); err != nil {
		return err
	}
	if h.owner == "" {
		if err := h.reset(ctx); err != nil {
			// Nothing of this node is on the host, so there is no reason to hold it.
			return p.freeAfterFailure(ctx, err, *c, func() error { return nil })
		}
	}
	if err := h.join(ctx, script, request); err != nil {
		return p.freeAfterFailure(ctx, err, *c, func() error { return h.reset(ctx) })
	}
	return p.claims.setStage(ctx, c, joined)
}

// freeAfterFailure frees a host on which a command has failed, once it is clean, so that the next try may take another.
// Where the connection broke instead, the command may still be running.
func (p *Provider) freeAfterFailure(ctx context.Context, failure error, c claim, clean func() error) error {
	if _, commandFailed := errors.AsType[*commandError](failure); !commandFailed {
		return failure
	}
	if err := clean(); err != nil {
		return errors.Join(failure, err)
	}
	return errors.Join(failure, p.claims.drop(ctx, c))
}

// noHost explains why a request gets no host, when so many of its kind are taken and the others have failed.
func noHost(request provider.Request, taken int, failures []string) error {
	wanted := request.Template.GetResources().GetPlatform() + " " + request.Preset.GetName()
	if request.Zone != "" {
		wanted += " in zone " + request.Zone
	}
	if taken+len(failures) == 0 {
		return fmt.Errorf("%w: the pool has no host of %s; correct the group, or add one to provider.ssh.hosts", provider.ErrInvalid, wanted)
	}
	if len(failures) == 0 {
		return fmt.Errorf("%w: the pool has no free host of %s; add one, or let a rollout delete first with max_surge: 0", provider.ErrNoCapacity, wanted)
	}
	return fmt.Errorf("%w: no free host of %s can be used: %s", provider.ErrNoCapacity, wanted, strings.Join(failures[:min(len(failures), maxFailuresShown)], "; "))
}
