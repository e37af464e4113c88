// Package provisioner is the service that makes machines, and their Nodes' labels, taints and tenancy, match the log.
package provisioner

import (
	"context"
	"errors"
	"time"

	"golang.org/x/time/rate"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	"github.com/drover-project/drover/internal/store/catalogs"
	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Options are what the provisioner of one cluster works with.
type Options struct {
	Installation string
	// Config has its defaults filled in.
	Config   *configv1.Cluster
	Cluster  kube.Cluster
	Provider provider.Provider
	Secrets  *secrets.Store
	Catalogs *catalogs.Store
	// Observer is nil if the calls to the provider get no spans or metrics.
	Observer *providers.Observer
	// Tokens is nil where the machines have no kubelet to join.
	Tokens kube.Tokens
	// Join returns how a machine joins now, without a token, and what it will lack. It is needed only with Tokens.
	Join func(context.Context) (join provider.Join, warning string, err error)
	// Report hears what keeps the provisioner from its work, and nil once nothing does.
	Report func(error)
	// ReportCatalog hears the same of the catalog. It is needed only with a provider that lists one.
	ReportCatalog func(error)
}

// New returns the provisioner of a cluster. It decides nothing until it has read the log, the Nodes and the machines.
func New(opts Options) loop.Service {
	limits := opts.Config.GetMachines()
	machines := providers.Wrap(opts.Provider, limits.GetCallTimeout().AsDuration(), opts.Observer)
	notifier, _ := opts.Provider.(provider.Notifier)
	lister, _ := opts.Provider.(provider.Cataloger)
	opts.Provider = machines
	start := func(ctx context.Context, l *loop.Loop) (_ loop.Decide, err error) {
		perMinute := int(limits.GetSweepPerMinute())
		p := &provisioner{
			Options: opts, limits: limits, loop: l, policies: newPolicyWatch(), inventory: newInventory(), machines: machines, notifier: notifier,
			pendingAtStart: pendingAtStart(l),
			sweepLimiter:   rate.NewLimiter(rate.Every(time.Minute/time.Duration(perMinute)), perMinute),
		}
		if lister != nil {
			go opts.Catalogs.Keep(ctx, opts.Config, lister, opts.ReportCatalog)
		}
		if err := p.startMarking(ctx); err != nil {
			return nil, err
		}
		if p.nodes, err = opts.Cluster.WatchNodes(ctx, kube.OnNodeChange(l.WakeOwner)); err != nil {
			return nil, err
		}
		l.Go("find the tenancy policies", func() { p.findPolicies(ctx) })
		l.Go("find the secrets of deleted groups", func() { p.findSecrets(ctx) })
		return p.decide, p.startInventory(ctx)
	}
	return loop.Service{Concurrency: int(limits.GetConcurrency()), Start: start}
}

type provisioner struct {
	Options

	limits         *configv1.Machines
	loop           *loop.Loop
	nodes          kube.Cache[*corev1.Node]
	policies       *policyWatch
	inventory      *inventory
	pendingAtStart map[string]time.Time
	sweepLimiter   *rate.Limiter
	// machines is Provider, with the optional calls too.
	machines providers.Wrapper
	// notifier is nil if the provider has to be polled for everything.
	notifier provider.Notifier
}

// decide asks for tenancy first and then for what frees quota, because effects start in the order in which they are asked for.
func (p *provisioner) decide(s *loop.Step) {
	listed := p.inventory.of(s.Group.ID)
	switch {
	case s.Group.OnHold():
		p.survey(s, listed)
		return
	case p.existedInLostLog(s):
		s.Record("", &v1.NodeGroupRestored{})
		return
	}
	mayCreate := p.enforceTenancy(s) && !s.Group.LossBraked()
	p.adopt(s)
	for _, n := range s.Nodes() {
		switch next := lifecycle.ForMachine(n); {
		case p.lostItsCordon(n):
		case next == lifecycle.Release:
			p.release(s, n)
		case next == lifecycle.Identify:
			p.identify(s, n)
		case next == lifecycle.LeaveToOwner, next == lifecycle.Delete && takenOver(n, p.nodes.Get(n.Name)):
			p.leaveToOwner(s, n)
		case next == lifecycle.Delete:
			p.delete(s, n)
		case next == lifecycle.Restart:
			p.restart(s, n)
		case next == lifecycle.Watch:
			p.checkMachine(s, n, listed)
			p.watchJoin(s, n, listed)
			p.linkNode(s, n, listed)
		}
	}
	p.create(s, listed, mayCreate)
	for _, n := range s.Nodes() {
		if n.Joined && !n.ReadyToDelete() && !n.Released {
			p.removeToken(s, n)
		}
		// A node records only one stall, so a failing restart and a failing edit would overwrite each other for ever.
		if node := p.nodeOf(n); node != nil && n.Active() && !n.Unconfirmed && (!n.Rebooting() || !n.Restart.At.IsZero()) {
			p.syncMetadata(s, n, node)
		}
	}
	p.offerImage(s)
	p.checkLeftNodes(s)
	p.checkFinalizingNodes(s)
	p.deleteOrphanNodes(s, listed)
	p.sweep(s, listed)
	if g := s.Group; g.Deleted {
		final := loop.Unguarded("the group is deleted, and no other gets its id")
		loop.Do(s, loop.Key{Action: "forget the secrets", Subject: g.ID}, "", final, func(ctx context.Context) error { return p.Secrets.Forget(ctx, g.ID) })
	}
}

// findSecrets wakes the groups that were deleted while no provisioner ran, and still have secrets.
func (p *provisioner) findSecrets(ctx context.Context) {
	ids, _ := retry.Until(ctx, "the secrets", func() ([]string, error) { return p.Secrets.GroupIDs(ctx) })
	for _, id := range ids {
		if p.loop.View().IsDeleted(id) {
			p.loop.Wake(id)
		}
	}
}

func (p *provisioner) nodeOf(n *group.Node) *corev1.Node {
	return kube.Own(p.nodes.Get(n.Name), n.Identity())
}

// findOwn returns the machine of that name if it has the group's tags, and otherwise nil.
func (p *provisioner) findOwn(ctx context.Context, groupID, name string) (*provider.Machine, error) {
	machine, err := p.find(ctx, name)
	if machine == nil || !p.tagged(*machine, groupID) {
		return nil, err
	}
	return machine, nil
}

// findMachineOf returns the very machine that the log says the node has, or nil if that one is gone.
func (p *provisioner) findMachineOf(ctx context.Context, n *group.Node) (*provider.Machine, error) {
	switch machine, err := p.Provider.Get(ctx, n.Name); {
	case errors.Is(err, provider.ErrNotListed) && p.loop.Now().Sub(n.CreatedAt) < p.limits.GetSettleTime().AsDuration():
		return nil, errNotListedYet
	case err != nil || machine.ProviderID != n.ProviderID:
		return nil, provider.IgnoreNotFound(err)
	default:
		return &machine, nil
	}
}

func (p *provisioner) find(ctx context.Context, name string) (*provider.Machine, error) {
	switch machine, err := p.Provider.Get(ctx, name); {
	case errors.Is(err, provider.ErrNotFound):
		return nil, nil
	case err != nil:
		return nil, err
	default:
		return &machine, nil
	}
}

func (p *provisioner) tagged(machine provider.Machine, groupID string) bool {
	tags := machine.Tags
	return tags.Installation == p.Installation && tags.Cluster == p.Config.GetName() && tags.GroupID == groupID
}
