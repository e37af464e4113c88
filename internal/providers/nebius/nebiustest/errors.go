package nebiustest

import (
	"errors"
	"strconv"

	"connectrpc.com/connect"
	"google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/protobuf/types/known/anypb"

	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
)

// Error is how a call or an operation fails.
type Error struct {
	Code    connect.Code
	Message string
	// Detail may be nil.
	Detail *commonv1.ServiceError
}

// Retry sets the error's retry_type, and returns the error.
func (e *Error) Retry(retry commonv1.ServiceError_RetryType) *Error {
	if e.Detail == nil {
		e.Detail = &commonv1.ServiceError{}
	}
	e.Detail.RetryType = retry
	return e
}

func (e *Error) ofCall() error {
	err := connect.NewError(e.Code, errors.New(e.Message))
	if e.Detail != nil {
		detail, _ := connect.NewErrorDetail(e.Detail)
		err.AddDetail(detail)
	}
	return err
}

func (e *Error) ofOperation() *status.Status {
	result := &status.Status{Code: int32(e.Code), Message: e.Message}
	// An operation has fewer codes than a call, and leaves the rest to the details.
	if e.Code == connect.CodeInvalidArgument || e.Code == connect.CodeNotFound || e.Code == connect.CodeAlreadyExists {
		result.Code = int32(connect.CodeFailedPrecondition)
	}
	if e.Detail != nil {
		detail, _ := anypb.New(e.Detail)
		result.Details = append(result.Details, detail)
	}
	return result
}

// BadRequest says that a field is wrong.
func BadRequest(field, message string) *Error {
	return &Error{connect.CodeInvalidArgument, "the request is invalid", &commonv1.ServiceError{Details: &commonv1.ServiceError_BadRequest{
		BadRequest: &commonv1.BadRequest{Violations: []*commonv1.BadRequest_Violation{{Field: field, Message: message}}},
	}}}
}

// NotFound says that a resource doesn't exist.
func NotFound(id string) *Error {
	return &Error{connect.CodeNotFound, "it was not found", &commonv1.ServiceError{Details: &commonv1.ServiceError_ResourceNotFound{
		ResourceNotFound: &commonv1.ResourceNotFound{ResourceId: id},
	}}}
}

// Denied says that the account lacks a permission.
func Denied() *Error {
	return &Error{connect.CodePermissionDenied, "no permission", &commonv1.ServiceError{Details: &commonv1.ServiceError_PermissionDenied{
		PermissionDenied: &commonv1.PermissionDenied{ResourceId: Project},
	}}}
}

// Quota says that the project may have no more instances than this.
func Quota(limit int) *Error {
	violation := &commonv1.QuotaFailure_Violation{Quota: "compute.instance.count", Limit: strconv.Itoa(limit), Requested: strconv.Itoa(limit + 1)}
	return &Error{connect.CodeResourceExhausted, "over quota", &commonv1.ServiceError{Details: &commonv1.ServiceError_QuotaFailure{
		QuotaFailure: &commonv1.QuotaFailure{Violations: []*commonv1.QuotaFailure_Violation{violation}},
	}}}
}

// NoCapacity says that Compute has no host.
func NoCapacity() *Error {
	return &Error{connect.CodeResourceExhausted, "not enough resources", &commonv1.ServiceError{Details: &commonv1.ServiceError_NotEnoughResources{
		NotEnoughResources: &commonv1.NotEnoughResources{Violations: []*commonv1.NotEnoughResources_Violation{{Message: "no host is free"}}},
	}}}
}

// TooManyRequests has the code of Quota and NoCapacity, and is neither.
func TooManyRequests() *Error {
	return &Error{connect.CodeResourceExhausted, "slow down", &commonv1.ServiceError{Details: &commonv1.ServiceError_TooManyRequests{
		TooManyRequests: &commonv1.TooManyRequests{},
	}}}
}

// Internal is Compute's own fault.
func Internal() *Error {
	return &Error{connect.CodeInternal, "something broke", &commonv1.ServiceError{Details: &commonv1.ServiceError_InternalError{
		InternalError: &commonv1.InternalError{RequestId: "request-1"},
	}}}
}

func alreadyExists() *Error {
	return &Error{connect.CodeAlreadyExists, "the name is taken", &commonv1.ServiceError{Details: &commonv1.ServiceError_ResourceAlreadyExists{
		ResourceAlreadyExists: &commonv1.ResourceAlreadyExists{},
	}}}
}

func badState(message string) *Error {
	return &Error{connect.CodeFailedPrecondition, "bad state", &commonv1.ServiceError{Details: &commonv1.ServiceError_BadResourceState{
		BadResourceState: &commonv1.BadResourceState{Message: message},
	}}}
}

func staleVersion() *Error {
	return &Error{connect.CodeAborted, "resource_version is not the current one", &commonv1.ServiceError{Details: &commonv1.ServiceError_ResourceConflict{
		ResourceConflict: &commonv1.ResourceConflict{},
	}}}
}

func operationConflict(id string) *Error {
	return &Error{connect.CodeAborted, "another operation is running", &commonv1.ServiceError{Details: &commonv1.ServiceError_OperationConflict{
		OperationConflict: &commonv1.OperationConflict{ConflictingOperationId: id},
	}}}
}
