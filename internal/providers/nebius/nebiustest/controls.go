package nebiustest

import (
	"slices"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

// Fault is what goes wrong with one call. The zero value lets it pass.
type Fault struct {
	// Refuse is the answer, and the call does nothing.
	Refuse *Error
	// LoseReply breaks the stream once the call has done its work.
	LoseReply bool
	// Fail is how the call's operation ends.
	Fail *Error
	// Leave is the state of the instance after a create that fails. Without one, it is gone.
	Leave computev1.InstanceStatus_InstanceState
}

func (s *Server) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

// Inject gives the next calls of a method one fault each.
func (s *Server) Inject(method string, faults ...Fault) {
	s.locked(func() { s.faults[method] = append(s.faults[method], faults...) })
}

// Calls returns the calls of a method so far.
func (s *Server) Calls(method string) (calls []Call) {
	s.locked(func() {
		calls = slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return c.Method != method })
	})
	return calls
}

// Advance moves the time by which tokens expire.
func (s *Server) Advance(d time.Duration) { s.locked(func() { s.ahead += d }) }

// Hold keeps all operations from finishing while held is true.
func (s *Server) Hold(held bool) { s.locked(func() { s.held = held }) }

// SetQuota limits the project's instances, stopped ones included.
func (s *Server) SetQuota(instances int) { s.locked(func() { s.quota = instances }) }

// SellOut has the creates of such instances fail for lack of a host, and leave them stopped. With nil, none does.
func (s *Server) SellOut(matches func(*computev1.InstanceSpec) bool) {
	s.locked(func() { s.soldOut = matches })
}

// Names returns the names of all instances.
func (s *Server) Names() (names []string) {
	s.locked(func() {
		for _, instance := range s.instances {
			names = append(names, instance.GetMetadata().GetName())
		}
	})
	return names
}

// Instance returns a copy of an instance, or nil.
func (s *Server) Instance(name string) (instance *computev1.Instance) {
	s.locked(func() { instance = proto.CloneOf(s.named(name)) })
	return instance
}

// SetState changes an instance's state, as a failed host or a user at the console would.
func (s *Server) SetState(name string, state computev1.InstanceStatus_InstanceState) {
	s.locked(func() { s.named(name).Status.State = state })
}

// Preempt stops an instance, if it is preemptible.
func (s *Server) Preempt(name string) {
	s.locked(func() {
		if instance := s.named(name); instance.GetSpec().GetPreemptible() != nil {
			instance.Status.State = computev1.InstanceStatus_STOPPED
		}
	})
}

// Label adds somebody else's label to an instance.
func (s *Server) Label(name, key, value string) {
	s.locked(func() {
		metadata := s.named(name).GetMetadata()
		if metadata.Labels == nil {
			metadata.Labels = map[string]string{}
		}
		metadata.Labels[key] = value
		metadata.ResourceVersion++
	})
}

// Announce gives an instance a maintenance event, which its next stop ends. The deadline may be zero.
func (s *Server) Announce(name string, deadline time.Time) (id string) {
	s.locked(func() {
		id = s.newID("computemaintenance")
		event := &computev1.MaintenanceEvent{Id: id, Status: &computev1.MaintenanceEventStatus{}}
		if !deadline.IsZero() {
			event.Status.SlaDeadlineTs = timestamppb.New(deadline)
		}
		s.events, s.named(name).Status.MaintenanceEventId = append(s.events, event), id
	})
	return id
}
