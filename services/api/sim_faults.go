package api

import (
	"context"
	"errors"
	"strings"
	"time"

	"connectrpc.com/connect"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers/sim"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	maxOutage = 7 * 24 * time.Hour
	// maxNodeNameLength is Kubernetes' limit for a label value. A node's name is also its hostname label.
	maxNodeNameLength = 63
)

func (s *server) SetCondition(ctx context.Context, request *v1.SetConditionRequest) (*v1.SetConditionResponse, error) {
	return &v1.SetConditionResponse{}, s.onMachine(ctx, request.GetNode(), func(p *sim.Provider) error {
		return p.SetCondition(ctx, request.GetNode(), corev1.NodeConditionType(request.GetType()), corev1.ConditionStatus(request.GetStatus()))
	})
}

func (s *server) Preempt(ctx context.Context, request *v1.PreemptRequest) (*v1.PreemptResponse, error) {
	return &v1.PreemptResponse{}, s.onMachine(ctx, request.GetNode(), func(p *sim.Provider) error { return p.Preempt(request.GetNode()) })
}

func (s *server) SetNotice(ctx context.Context, request *v1.SetNoticeRequest) (*v1.SetNoticeResponse, error) {
	return &v1.SetNoticeResponse{}, s.onMachine(ctx, request.GetNode(), func(p *sim.Provider) error {
		switch deadline := request.GetNotice().GetDeadline(); {
		case request.GetNotice() == nil:
			return p.CancelMaintenance(request.GetNode())
		case deadline == nil:
			return p.ScheduleMaintenance(request.GetNode(), time.Time{})
		case !withinNextYear(deadline, s.View.Now()):
			return errorf(connect.CodeInvalidArgument, "the deadline is in the past, or more than a year ahead; correct it, or leave it out for none")
		default:
			return p.ScheduleMaintenance(request.GetNode(), deadline.AsTime())
		}
	})
}

// onMachine runs a call about one machine, and turns the provider's errors into API errors with advice.
func (s *server) onMachine(ctx context.Context, name string, do func(*sim.Provider) error) error {
	p, err := s.simProvider(ctx)
	if err != nil {
		return err
	}
	// The provider uses the name as a file name.
	if err = provider.ErrNotFound; len(name) <= maxNodeNameLength && !strings.ContainsAny(name, "/\\\x00") {
		err = do(p)
	}
	switch {
	case errors.Is(err, provider.ErrNotFound):
		return errorf(connect.CodeNotFound, "the provider has no machine %.80q; `drover sim machines` lists them", name)
	case errors.Is(err, sim.ErrPreempted):
		return admission.Refuse("%s was preempted and no longer runs; choose another from `drover sim machines`", name)
	case errors.Is(err, provider.ErrInvalid):
		return errorf(connect.CodeInvalidArgument, "%s", strings.TrimPrefix(err.Error(), provider.ErrInvalid.Error()+": "))
	default:
		return err
	}
}

func (s *server) StartOutage(ctx context.Context, request *v1.StartOutageRequest) (*v1.StartOutageResponse, error) {
	p, err := s.simProvider(ctx)
	if err != nil {
		return nil, err
	}
	length := request.GetDuration()
	if !length.IsValid() || length.AsDuration() < 0 || length.AsDuration() > maxOutage {
		return nil, errorf(connect.CodeInvalidArgument, "an outage needs a duration of up to 7d; 0 ends one")
	}
	if err := s.checkZone(ctx, p, request.GetZone(), "to cut off all machines"); err != nil {
		return nil, err
	}
	nodes, err := p.StartOutage(ctx, request.GetZone(), length.AsDuration())
	return &v1.StartOutageResponse{Nodes: nodes}, err
}

// checkZone refuses a zone that no machine or group has. Otherwise a typo would look like a fault that did no harm.
func (s *server) checkZone(ctx context.Context, p *sim.Provider, zone, withoutZone string) error {
	if zone == "" {
		return nil
	}
	cluster, err := s.cluster(ctx, "")
	if err != nil {
		return err
	}
	machines, err := p.Machines()
	if err != nil {
		return err
	}
	zones := sets.New[string]()
	for _, machine := range machines {
		zones.Insert(machine.GetZone())
	}
	for _, entry := range s.live(cluster.Config.GetName()) {
		zones.Insert(group.SpecZones(entry.Group.Spec)...)
	}
	switch zones.Delete(""); {
	case zones.Has(zone):
		return nil
	case len(zones) == 0:
		return errorf(connect.CodeNotFound, "no group has a zone; add %.80q to the spec.zones of one, or leave the zone out %s", zone, withoutZone)
	default:
		return errorf(connect.CodeNotFound, "nothing is in zone %.80q; use one of %s, or leave the zone out %s", zone, strings.Join(sets.List(zones), ", "), withoutZone)
	}
}
