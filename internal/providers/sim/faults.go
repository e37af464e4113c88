package sim

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/pkg/provider"
)

// ErrPreempted is wrapped by the error of a call that needs a machine that runs.
var ErrPreempted = errors.New("the machine was preempted")

// concurrentReports is how many Nodes an outage reaches at once.
const concurrentReports = 16

var conditionStatuses = []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown}

// Preempt stops a machine as if the provider had taken it back. Its Node turns Unknown at once.
func (p *Provider) Preempt(name string) error {
	return p.disturb(p.alive, name, func(r *record) error {
		r.Preempted, r.Notice = true, provider.Maintenance{}
		return nil
	})
}

// SetCondition has a machine report a condition until it restarts. One that is booting or cut off reports it once it
// can. A bad type or status wraps provider.ErrInvalid.
func (p *Provider) SetCondition(ctx context.Context, name string, kind corev1.NodeConditionType, status corev1.ConditionStatus) error {
	if len(validation.IsQualifiedName(string(kind))) > 0 {
		return fmt.Errorf("%w: %.80q is no condition type; use a name such as Ready or KernelDeadlock", provider.ErrInvalid, kind)
	}
	known := slices.IndexFunc(conditionStatuses, func(s corev1.ConditionStatus) bool { return strings.EqualFold(string(s), string(status)) })
	if known < 0 {
		return fmt.Errorf("%w: %.80q is no status of a condition; use True, False or Unknown", provider.ErrInvalid, status)
	}
	kind = corev1.NodeConditionType(group.ConditionType(string(kind)))
	return p.disturb(ctx, name, func(r *record) error {
		if r.Conditions == nil {
			r.Conditions = map[corev1.NodeConditionType]corev1.ConditionStatus{}
		}
		r.Conditions[kind] = conditionStatuses[known]
		return r.checkNotPreempted()
	})
}

// ScheduleMaintenance gives notice for a machine's host, with no deadline if that is zero. A second call moves the
// deadline. The notice stands until the machine restarts: sim never goes ahead by itself.
func (p *Provider) ScheduleMaintenance(name string, deadline time.Time) error {
	return p.store.update(name, func(r *record) error {
		if r.Notice.ID == "" {
			r.Notice.ID = "notice-" + p.newID(name)
		}
		r.Notice.Deadline = deadline.UTC()
		return r.checkNotPreempted()
	})
}

// CancelMaintenance withdraws a machine's notice, if it has one.
func (p *Provider) CancelMaintenance(name string) error {
	return p.store.update(name, func(r *record) error {
		r.Notice = provider.Maintenance{}
		return nil
	})
}

func (r *record) checkNotPreempted() error {
	if r.Preempted {
		return fmt.Errorf("%s: %w", r.Node.Name, ErrPreempted)
	}
	return nil
}

// outages holds when the outage of each zone ends. The empty zone stands for all that aren't named.
type outages map[string]time.Time

func (o outages) endIn(zone string) time.Time {
	if end, named := o[zone]; named {
		return end
	}
	return o[""]
}

// StartOutage cuts the machines of a zone, or all if it is empty, off from the cluster for d, and returns the names of
// those that run. Their Nodes turn Unknown, and new ones don't join. It replaces the end of an outage under way there,
// so for no time at all it returns those that it connects.
func (p *Provider) StartOutage(ctx context.Context, zone string, d time.Duration) ([]string, error) {
	var names []string
	err := p.store.locked(func() error {
		ends, err := p.store.outages()
		if err != nil {
			return err
		}
		records, err := p.store.all()
		if err != nil {
			return err
		}
		if zone == "" {
			clear(ends)
		}
		ends[zone] = time.Now().Add(d)
		if err := p.store.write(outagesFile, ends); err != nil {
			return err
		}
		for _, r := range records {
			if r.Preempted || zone != "" && r.Zone != zone || d == 0 && !r.CutOffUntil.After(time.Now()) {
				continue
			}
			r.CutOffUntil = ends[zone]
			r.disturbed()
			if err := p.store.put(r); err != nil {
				return err
			}
			names = append(names, r.Node.Name)
		}
		return nil
	})
	var showing errgroup.Group
	showing.SetLimit(concurrentReports)
	for _, name := range names {
		showing.Go(func() error { p.show(ctx, name); return nil })
	}
	return names, errors.Join(err, showing.Wait())
}

// disturb changes a machine in a way that its Node shows.
func (p *Provider) disturb(ctx context.Context, name string, change func(*record) error) error {
	err := p.store.update(name, func(r *record) error {
		r.disturbed()
		return change(r)
	})
	if err == nil {
		p.show(ctx, name)
	}
	return err
}

// show returns once the Node shows what has happened to its machine or, if the cluster is away, leaves that for later.
func (p *Provider) show(ctx context.Context, name string) {
	if next, err := p.catchUp(ctx, name); err != nil || !next.IsZero() {
		p.play(name)
	}
}
