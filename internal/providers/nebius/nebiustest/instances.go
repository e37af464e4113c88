package nebiustest

import (
	"context"
	"slices"
	"strings"

	"connectrpc.com/connect"
	"github.com/nebius/gosdk/proto/fieldmask/grpcheader"
	"github.com/nebius/gosdk/proto/fieldmask/mask"
	"github.com/nebius/gosdk/proto/fieldmask/protobuf"
	"google.golang.org/protobuf/proto"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

type instanceService struct{ *Server }

func (s *Server) named(name string) *computev1.Instance {
	for _, instance := range s.instances {
		if instance.GetMetadata().GetName() == name {
			return instance
		}
	}
	return nil
}

func (s *Server) run(instance *computev1.Instance) {
	instance.Status.State = computev1.InstanceStatus_RUNNING
	if s.options.Boot != nil {
		s.options.Boot(proto.CloneOf(instance))
	}
}

func (s *Server) leaveHost(instance *computev1.Instance) {
	s.events = slices.DeleteFunc(s.events, func(e *computev1.MaintenanceEvent) bool {
		return e.GetId() == instance.GetStatus().GetMaintenanceEventId()
	})
	instance.Status.State, instance.Status.MaintenanceEventId = computev1.InstanceStatus_STOPPED, ""
}

func (s *Server) discard(instance *computev1.Instance) {
	s.leaveHost(instance)
	s.instances = slices.DeleteFunc(s.instances, func(other *computev1.Instance) bool { return other == instance })
}

func nothing() {}

func (s instanceService) Get(_ context.Context, request *computev1.GetInstanceRequest) (*computev1.Instance, error) {
	for _, instance := range s.instances {
		if instance.GetMetadata().GetId() == request.GetId() {
			return proto.CloneOf(instance), nil
		}
	}
	return nil, NotFound(request.GetId()).ofCall()
}

func (s instanceService) GetByName(_ context.Context, request *commonv1.GetByNameRequest) (*computev1.Instance, error) {
	if err := checkParent(request.GetParentId()); err != nil {
		return nil, err
	}
	if instance := s.named(request.GetName()); instance != nil {
		return proto.CloneOf(instance), nil
	}
	return nil, NotFound(request.GetName()).ofCall()
}

func (s instanceService) List(_ context.Context, request *computev1.ListInstancesRequest) (*computev1.ListInstancesResponse, error) {
	shown := s.instances
	if s.listed != nil {
		shown = s.listed
	}
	items, next, err := page(request, shown, func(instance *computev1.Instance) string { return instance.GetMetadata().GetId() })
	return &computev1.ListInstancesResponse{Items: items, NextPageToken: next}, err
}

func (s instanceService) Create(_ context.Context, request *computev1.CreateInstanceRequest) (*commonv1.Operation, error) {
	if err := checkCreate(request); err != nil {
		return nil, err
	}
	if s.quota >= 0 && len(s.instances) >= s.quota {
		return nil, Quota(s.quota).ofCall()
	}
	diskName := func(spec *computev1.InstanceSpec) string { return spec.GetBootDisk().GetManagedDisk().GetName() }
	for _, other := range s.instances {
		if other.GetMetadata().GetName() == request.GetMetadata().GetName() || diskName(other.GetSpec()) == diskName(request.GetSpec()) {
			return nil, alreadyExists().ofCall()
		}
	}
	instance := &computev1.Instance{Metadata: request.GetMetadata(), Spec: request.GetSpec(), Status: s.newStatus()}
	instance.Metadata.Id, instance.Metadata.ResourceVersion = s.newID("computeinstance"), 1
	s.instances = append(s.instances, instance)
	if s.options.Created != nil {
		s.options.Created(instance)
	}
	if s.soldOut != nil && s.soldOut(request.GetSpec()) {
		s.fault.Fail, s.fault.Leave = NoCapacity(), computev1.InstanceStatus_STOPPED
	}
	leave := s.fault.Leave
	return s.begin(instance, computev1.InstanceStatus_CREATING, func() { s.run(instance) }, func() {
		if instance.Status.State = leave; leave == computev1.InstanceStatus_UNSPECIFIED {
			s.discard(instance)
		}
	}), nil
}

// Update merges as the SDK says that Compute does. It refuses a request or a reset mask that would change more than labels.
func (s instanceService) Update(ctx context.Context, request *computev1.UpdateInstanceRequest) (*commonv1.Operation, error) {
	wanted := request.GetMetadata()
	if err := checkParent(wanted.GetParentId()); err != nil {
		return nil, err
	}
	instance, err := s.idle(wanted.GetId())
	if err != nil {
		return nil, err
	}
	if version := wanted.GetResourceVersion(); version != 0 && version != instance.GetMetadata().GetResourceVersion() {
		return nil, staleVersion().ofCall()
	}
	call, _ := connect.CallInfoForHandlerContext(ctx)
	reset, err := mask.Parse(strings.Join(call.RequestHeader().Values(grpcheader.ResetMask), ","))
	if err != nil {
		return nil, BadRequest(grpcheader.ResetMask, err.Error()).ofCall()
	}
	before := &computev1.UpdateInstanceRequest{Metadata: instance.GetMetadata(), Spec: instance.GetSpec()}
	after := proto.CloneOf(before)
	if err := protobuf.PatchWithResetMask(after, request, reset); err != nil {
		return nil, BadRequest(grpcheader.ResetMask, err.Error()).ofCall()
	}
	if !proto.Equal(before.GetSpec(), after.GetSpec()) || before.GetMetadata().GetName() != after.GetMetadata().GetName() {
		return nil, BadRequest("spec", "or the name would change").ofCall()
	}
	instance.Metadata.Labels = after.GetMetadata().GetLabels()
	instance.Metadata.ResourceVersion++
	return s.begin(instance, computev1.InstanceStatus_UPDATING, nothing, nothing), nil
}

func (s instanceService) Delete(_ context.Context, request *computev1.DeleteInstanceRequest) (*commonv1.Operation, error) {
	instance, err := s.idle(request.GetId())
	if err != nil {
		return nil, err
	}
	return s.begin(instance, computev1.InstanceStatus_DELETING, func() { s.discard(instance) }, nothing), nil
}

func (s instanceService) Start(_ context.Context, request *computev1.StartInstanceRequest) (*commonv1.Operation, error) {
	instance, err := s.idle(request.GetId())
	if err != nil {
		return nil, err
	}
	if instance.GetStatus().GetState() != computev1.InstanceStatus_STOPPED {
		return nil, badState("it is not stopped").ofCall()
	}
	return s.begin(instance, computev1.InstanceStatus_STARTING, func() { s.run(instance) }, nothing), nil
}

func (s instanceService) Stop(_ context.Context, request *computev1.StopInstanceRequest) (*commonv1.Operation, error) {
	instance, err := s.idle(request.GetId())
	if err != nil {
		return nil, err
	}
	if instance.GetStatus().GetState() != computev1.InstanceStatus_RUNNING {
		return nil, badState("it is not running").ofCall()
	}
	return s.begin(instance, computev1.InstanceStatus_STOPPING, func() { s.leaveHost(instance) }, nothing), nil
}
