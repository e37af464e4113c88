package nebiustest

import (
	"context"
	"fmt"

	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

// operationCalls is how long an operation takes. Time is counted in the calls that the server gets, so that no test sleeps.
const operationCalls = 2

type operation struct {
	*commonv1.Operation

	callsLeft int
	finish    func() *status.Status
}

func (s *Server) newID(kind string) string {
	s.serial++
	return fmt.Sprintf("%s-%06d", kind, s.serial)
}

// begin puts an instance in a transitional state. Either succeed or fail is called at the operation's end.
func (s *Server) begin(instance *computev1.Instance, during computev1.InstanceStatus_InstanceState, succeed, fail func()) *commonv1.Operation {
	before, failure := instance.GetStatus().GetState(), s.fault.Fail
	instance.Status.State, instance.Status.Reconciling = during, true
	started := &operation{
		Operation: &commonv1.Operation{Id: s.newID("computeoperation"), ResourceId: instance.GetMetadata().GetId(), CreatedAt: timestamppb.New(s.now())},
		callsLeft: operationCalls,
		finish: func() *status.Status {
			instance.Status.State, instance.Status.Reconciling = before, false
			if failure != nil {
				fail()
				return failure.ofOperation()
			}
			succeed()
			return &status.Status{}
		},
	}
	s.operations = append(s.operations, started)
	return proto.CloneOf(started.Operation)
}

func (s *Server) progress() {
	for _, o := range s.operations {
		if o.GetStatus() != nil || s.held {
			continue
		}
		if o.callsLeft--; o.callsLeft == 0 {
			o.Status, o.FinishedAt = o.finish(), timestamppb.New(s.now())
		}
	}
}

// idle returns the instance of this id, if it can take an operation.
func (s *Server) idle(id string) (*computev1.Instance, error) {
	for _, o := range s.operations {
		if o.GetResourceId() == id && o.GetStatus() == nil {
			return nil, operationConflict(o.GetId()).ofCall()
		}
	}
	for _, instance := range s.instances {
		if instance.GetMetadata().GetId() == id {
			return instance, nil
		}
	}
	return nil, NotFound(id).ofCall()
}

type operationService struct{ *Server }

func (s operationService) Get(_ context.Context, request *commonv1.GetOperationRequest) (*commonv1.Operation, error) {
	for _, o := range s.operations {
		if o.GetId() == request.GetId() {
			return proto.CloneOf(o.Operation), nil
		}
	}
	return nil, NotFound(request.GetId()).ofCall()
}
