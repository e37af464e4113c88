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

// concurrentReports is how many Nodes StartOutage updates at once.
const concurrentReports = 16

var conditionStatuses = []corev1.ConditionStatus{corev1.ConditionTrue, corev1.ConditionFalse, corev1.ConditionUnknown}

// Preempt stops a machine as if the provider had taken it back. Its Node turns Unknown at once.
func (p *Provider) Preempt(name string) error {
	return p.changeMachine(p.lifetime, name, func(r *record) error {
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
	return p.changeMachine(ctx, name, func(r *record) error {
		if r.Conditions == nil {
			r.Conditions = map[corev1.NodeConditionType]corev1.ConditionStatus{}
		}
		r.Conditions[kind] = conditionStatuses[known]
		return r.checkNotPreempted()
	})
}

// ScheduleMaintenance announces maintenance of a machine's host, with no deadline if that is zero. A second call moves
// the deadline. The notice stays until the machine restarts: nothing happens at the deadline.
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

// StartOutage disconnects the machines of a zone, or of all zones if it is empty, from the cluster for d. It returns the
// names of those that run. Their Nodes turn Unknown, and new ones don't join. It replaces the end time of a current
// outage there, so a d of 0 ends that outage and returns the machines that reconnect.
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
			r.markChanged()
			if err := p.store.put(r); err != nil {
				return err
			}
			names = append(names, r.Node.Name)
		}
		return nil
	})
	var syncs errgroup.Group
	syncs.SetLimit(concurrentReports)
	for _, name := range names {
		syncs.Go(func() error { p.syncNode(ctx, name); return nil })
	}
	return names, errors.Join(err, syncs.Wait())
}

// changeMachine edits a machine's record, and then updates its Node.
func (p *Provider) changeMachine(ctx context.Context, name string, change func(*record) error) error {
	err := p.store.update(name, func(r *record) error {
		r.markChanged()
		return change(r)
	})
	if err == nil {
		p.syncNode(ctx, name)
	}
	return err
}

// syncNode updates a machine's Node now. If that fails or a later step is due, it goes on in the background.
func (p *Provider) syncNode(ctx context.Context, name string) {
	if next, err := p.reconcile(ctx, name); err != nil || !next.IsZero() {
		p.runInBackground(name)
	}
}
