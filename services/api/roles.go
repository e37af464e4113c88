package api

import (
	"strings"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/drover-project/drover/internal/platform/access"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
)

// mayCall reports whether the caller's role allows a method. A new method needs an operator by default.
func mayCall(caller access.Caller, path string) bool {
	return caller.IsOperator() || isReadOnly(path) || caller.MayPlan() && canPlan(path)
}

// isReadOnly reports whether the schema marks the method NO_SIDE_EFFECTS.
func isReadOnly(path string) bool {
	if strings.HasPrefix(path, "/grpc.reflection.") {
		return true
	}
	method := methodAt(path)
	return method != nil && idempotencyOf(method) == descriptorpb.MethodOptions_NO_SIDE_EFFECTS
}

// methodAt returns nil for a path that is no method's.
func methodAt(path string) protoreflect.MethodDescriptor {
	service, name, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	found, _ := servedSchema{}.FindDescriptorByName(protoreflect.FullName(service + "." + name))
	method, _ := found.(protoreflect.MethodDescriptor)
	return method
}

func idempotencyOf(method protoreflect.MethodDescriptor) descriptorpb.MethodOptions_IdempotencyLevel {
	return method.Options().(*descriptorpb.MethodOptions).GetIdempotencyLevel()
}

// canPlan reports whether the method can say what a change would do without making it. Apply also has to pass checkDryRun.
func canPlan(path string) bool {
	return path == droverv1connect.PlanServicePlanProcedure || path == droverv1connect.NodeGroupServiceApplyProcedure
}

// checkDryRun refuses a planner's Apply without dry_run. The guard can't, because it runs before the request is decoded.
func checkDryRun(caller access.Caller, request connect.AnyRequest) error {
	path := request.Spec().Procedure
	if apply, _ := request.Any().(*v1.ApplyRequest); path == droverv1connect.NodeGroupServiceApplyProcedure && !caller.IsOperator() && !apply.GetDryRun() {
		return errWrongRole(caller, path)
	}
	return nil
}

func errWrongRole(caller access.Caller, path string) error {
	needed := "an operator's"
	switch {
	case canPlan(path) && caller.MayPlan():
		needed += "; a planner may only plan, diff and apply with --dry-run"
	case canPlan(path):
		needed += " or, for a plan or a dry run, a planner's"
	}
	return errorf(connect.CodePermissionDenied, "the token %s is a %s's, and this call needs %s", caller.Name, strings.ToLower(caller.Role.String()), needed)
}
