package nebiustest

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

// newStatus has a private address that no other instance has.
func (s *Server) newStatus() *computev1.InstanceStatus {
	s.serial++
	address := &computev1.IPAddressStatus{Address: fmt.Sprintf("10.0.%d.%d/32", s.serial/256, s.serial%256)}
	return &computev1.InstanceStatus{NetworkInterfaces: []*computev1.NetworkInterfaceStatus{{IpAddress: address}}}
}

// AddInstance starts an instance as somebody else would, and returns a copy of it.
func (s *Server) AddInstance(name string, spec *computev1.InstanceSpec) (instance *computev1.Instance) {
	s.locked(func() {
		instance = &computev1.Instance{
			Metadata: &commonv1.ResourceMetadata{Id: s.newID("computeinstance"), ParentId: Project, Name: name, ResourceVersion: 1},
			Spec:     spec, Status: s.newStatus(),
		}
		instance.Status.State = computev1.InstanceStatus_RUNNING
		s.instances = append(s.instances, proto.CloneOf(instance))
	})
	return instance
}

// Edit changes an instance as somebody else would.
func (s *Server) Edit(name string, edit func(*computev1.Instance)) {
	s.locked(func() { edit(s.named(name)) })
}

// Lag freezes what List shows, or makes it current again.
func (s *Server) Lag(lagging bool) {
	s.locked(func() {
		if s.listed = nil; lagging {
			s.listed = []*computev1.Instance{}
			for _, instance := range s.instances {
				s.listed = append(s.listed, proto.CloneOf(instance))
			}
		}
	})
}

// AddDisk makes a disk that outlives any instance, and returns what attaches it.
func (s *Server) AddDisk() *computev1.AttachedDiskSpec {
	disk := &computev1.ExistingDisk{}
	s.locked(func() {
		disk.Id = s.newID("computedisk")
		s.disks = append(s.disks, disk.GetId())
	})
	return &computev1.AttachedDiskSpec{AttachMode: computev1.AttachedDiskSpec_READ_WRITE, Type: &computev1.AttachedDiskSpec_ExistingDisk{ExistingDisk: disk}}
}

// Disks returns the ids of those from AddDisk that still exist.
func (s *Server) Disks() (ids []string) {
	s.locked(func() { ids = slices.Clone(s.disks) })
	return ids
}

type diskService struct{ *Server }

func (s diskService) Delete(_ context.Context, request *computev1.DeleteDiskRequest) (*commonv1.Operation, error) {
	id := request.GetId()
	if !slices.Contains(s.disks, id) {
		return nil, NotFound(id).ofCall()
	}
	isIt := func(disk *computev1.AttachedDiskSpec) bool { return disk.GetExistingDisk().GetId() == id }
	for _, instance := range s.instances {
		if isIt(instance.GetSpec().GetBootDisk()) || slices.ContainsFunc(instance.GetSpec().GetSecondaryDisks(), isIt) {
			return nil, badState("it is attached").ofCall()
		}
	}
	failure := s.fault.Fail
	started := &operation{
		Operation: &commonv1.Operation{Id: s.newID("computeoperation"), ResourceId: id, CreatedAt: timestamppb.New(s.now())},
		callsLeft: operationCalls,
		finish: func() *status.Status {
			if failure != nil {
				return failure.ofOperation()
			}
			s.disks = slices.DeleteFunc(s.disks, func(other string) bool { return other == id })
			return &status.Status{}
		},
	}
	s.operations = append(s.operations, started)
	return proto.CloneOf(started.Operation), nil
}
