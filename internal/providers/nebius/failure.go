package nebius

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/nebius/gosdk/conn"
	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	"github.com/nebius/gosdk/serviceerror"
	statuspb "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/drover-project/drover/pkg/provider"
)

// failure is the error of a call or operation. For its zero value, every predicate is false.
type failure struct {
	code    codes.Code
	message string
	details []*commonv1.ServiceError
	// operation is set if that is what failed. It may have left its resource behind.
	operation *commonv1.Operation
	// mayHaveApplied is set if this or an earlier try of the call may have taken effect.
	mayHaveApplied bool
}

func failureOf(err error) failure {
	found, _ := errors.AsType[failure](err)
	return found
}

func failureOfCall(err error) failure {
	// The wrapper's text would repeat the details.
	if wrapper, ok := errors.AsType[*serviceerror.Error](err); ok {
		err = wrapper.Wrapped
	}
	return failureOfStatus(status.Convert(err).Proto())
}

func failureOfOperation(operation *commonv1.Operation) failure {
	f := failureOfStatus(operation.GetStatus())
	f.operation = operation
	return f
}

func failureOfStatus(answer *statuspb.Status) failure {
	f := failure{code: codes.Code(answer.GetCode()), message: answer.GetMessage()}
	for _, packed := range answer.GetDetails() {
		if detail, err := serviceerror.NewDetailFromAny(packed); err == nil {
			f.details = append(f.details, detail.Proto())
		}
	}
	return f
}

// ambiguous reports whether the call may or may not have taken effect.
func (f failure) ambiguous() bool {
	switch f.code {
	case codes.Canceled, codes.Unknown, codes.DeadlineExceeded, codes.Internal, codes.Unavailable, codes.DataLoss:
		return true
	default:
		// gRPC itself gives this code to a reply that is too large, and to some broken streams.
		return f.code == codes.ResourceExhausted && len(f.details) == 0
	}
}

// detail returns the first detail of one kind, or nil.
func detail[D any](f failure, get func(*commonv1.ServiceError) *D) *D {
	for _, each := range f.details {
		if found := get(each); found != nil {
			return found
		}
	}
	return nil
}

// retryType returns the most cautious retry_type that Compute gave.
func (f failure) retryType() (retryType commonv1.ServiceError_RetryType) {
	for _, each := range f.details {
		retryType = max(retryType, each.GetRetryType())
	}
	return retryType
}

func (f failure) denied() bool {
	return f.code == codes.Unauthenticated || f.code == codes.PermissionDenied ||
		detail(f, (*commonv1.ServiceError).GetPermissionDenied) != nil
}

func (f failure) nameTaken() bool {
	return f.code == codes.AlreadyExists || detail(f, (*commonv1.ServiceError).GetResourceAlreadyExists) != nil
}

// missing reports whether a resource is known not to exist. If the project itself is not found, that is unknown.
func (f failure) missing(project string) bool {
	return f.code == codes.NotFound && !f.denied() && detail(f, (*commonv1.ServiceError).GetResourceNotFound).GetResourceId() != project
}

// shortage returns ErrQuota, ErrNoCapacity or nil. The provider does not retry these, because the group's own backoff does.
func (f failure) shortage() error {
	switch {
	case f.denied():
		return nil
	case detail(f, (*commonv1.ServiceError).GetQuotaFailure) != nil:
		return provider.ErrQuota
	case detail(f, (*commonv1.ServiceError).GetNotEnoughResources) != nil:
		return provider.ErrNoCapacity
	default:
		return nil
	}
}

// providerError returns the provider error that a failed create amounts to if it has made nothing, or nil.
func (f failure) providerError(project string) error {
	invalid := f.code == codes.InvalidArgument || f.missing(project) ||
		detail(f, (*commonv1.ServiceError).GetBadRequest) != nil || detail(f, (*commonv1.ServiceError).GetOutOfRange) != nil
	if f.operation != nil {
		// An operation's status can't be NOT_FOUND.
		absent := detail(f, (*commonv1.ServiceError).GetResourceNotFound)
		invalid = invalid || absent != nil && absent.GetResourceId() != project
	}
	if invalid && !f.denied() && f.retryType() != commonv1.ServiceError_CALL && f.retryType() != commonv1.ServiceError_UNIT_OF_WORK {
		return provider.ErrInvalid
	}
	return f.shortage()
}

// shouldRetryCall reports whether the same call, with the same idempotency key, may succeed. The SDK's rule alone would
// repeat a call that is over quota, and give up on one whose reply was lost.
func shouldRetryCall(err error) bool {
	f := failureOfCall(err)
	if f.shortage() != nil || f.busy() {
		return false
	}
	return conn.IsRetriableNebiusError(err) || f.ambiguous() && f.retryType() == commonv1.ServiceError_UNSPECIFIED
}

// busy reports whether the call conflicted with another operation on the instance.
func (f failure) busy() bool {
	return f.retryType() != commonv1.ServiceError_NOTHING && detail(f, (*commonv1.ServiceError).GetOperationConflict) != nil
}

// shouldStartOver reports whether a fresh read and a new idempotency key may succeed. The old key would return the same failure.
func (f failure) shouldStartOver() bool {
	switch retryType := f.retryType(); {
	case f.shortage() != nil || retryType == commonv1.ServiceError_NOTHING:
		return false
	case retryType == commonv1.ServiceError_UNIT_OF_WORK || retryType == commonv1.ServiceError_CALL && f.operation != nil:
		return true
	default:
		return f.code == codes.Aborted
	}
}

func (f failure) Error() string {
	parts := []string{f.code.String()}
	if f.operation != nil {
		parts[0] = "operation " + f.operation.GetId() + " failed"
	}
	parts = append(parts, f.message)
	for _, each := range f.details {
		parts = append(parts, detailTexts(each)...)
	}
	text := strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), ": ")
	if strings.Contains(text, "pricing_model") {
		text += "; Drover can't send a pricing model, so use machines that aren't preemptible"
	}
	if f.denied() {
		text += "; check project_id, and that the service account may manage that project's instances"
	}
	return text
}

func detailTexts(e *commonv1.ServiceError) (parts []string) {
	for _, v := range e.GetBadRequest().GetViolations() {
		parts = append(parts, v.GetField()+" "+v.GetMessage())
	}
	for _, v := range e.GetQuotaFailure().GetViolations() {
		parts = append(parts, fmt.Sprintf("%s is limited to %s, and %s was asked for", v.GetQuota(), v.GetLimit(), v.GetRequested()))
	}
	for _, v := range e.GetNotEnoughResources().GetViolations() {
		parts = append(parts, v.GetMessage())
	}
	if d := e.GetOutOfRange(); d != nil {
		parts = append(parts, d.GetRequested()+" is past the limit of "+d.GetLimit())
	}
	return append(parts, e.GetBadResourceState().GetMessage(), e.GetResourceNotFound().GetResourceId(), e.GetPermissionDenied().GetResourceId(),
		e.GetOperationConflict().GetConflictingOperationId(), e.GetInternalError().GetRequestId())
}
