package aws

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws/retry"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/smithy-go"

	"github.com/drover-project/drover/pkg/provider"
)

var (
	quotaCodes = []string{
		"VcpuLimitExceeded", "InstanceLimitExceeded", "MaxSpotInstanceCountExceeded", "VolumeLimitExceeded", "MaxIOPSLimitExceeded",
		"NetworkInterfaceLimitExceeded", "AddressLimitExceeded", "ResourceCountExceeded",
	}
	capacityCodes = []string{
		"InsufficientInstanceCapacity", "InsufficientHostCapacity", "InsufficientCapacity", "InsufficientReservedInstanceCapacity",
		"InsufficientVolumeCapacity", "InsufficientAddressCapacity", "InsufficientFreeAddressesInSubnet", "UnfulfillableCapacity", "SpotMaxPriceTooLow",
	}
	// A subnet or a security group that isn't found is not among these. It may be new, or a mistake in the configuration.
	invalidCodes = []string{
		"Unsupported", "UnsupportedOperation", "UnsupportedHostConfiguration", "InvalidBlockDeviceMapping", "InvalidInstanceType", "InvalidInput",
		"InvalidParameter", "InvalidParameterValue", "InvalidParameterCombination", "InvalidUserData.Malformed", "InvalidZone.NotFound",
		"InvalidAMIID.Malformed", "InvalidAMIID.NotFound", "InvalidAMIID.Unavailable", "InvalidSubnetID.Malformed",
		"InvalidGroupId.Malformed", "SecurityGroupsPerInstanceLimitExceeded",
		"SecurityGroupsPerInterfaceLimitExceeded", "TagLimitExceeded",
	}
	deniedCodes = []string{"UnauthorizedOperation", "AccessDenied", "AccessDeniedException"}
)

// classOf returns the provider's error that the code of a refused or failed launch amounts to, or nil.
func classOf(code string) error {
	switch {
	case slices.Contains(quotaCodes, code):
		return provider.ErrQuota
	case slices.Contains(capacityCodes, code):
		return provider.ErrNoCapacity
	case slices.Contains(invalidCodes, code):
		return provider.ErrInvalid
	default:
		return nil
	}
}

// codeOf is empty unless the service itself has answered.
func codeOf(err error) string {
	if answer, ok := errors.AsType[smithy.APIError](err); ok {
		return answer.ErrorCode()
	}
	return ""
}

func isThrottled(err error) bool {
	return retry.IsErrorThrottles(retry.DefaultThrottles).IsErrorThrottle(err).Bool()
}

// isOutage reports whether EC2 has answered with a fault of its own.
func isOutage(err error) bool {
	answer, answered := errors.AsType[*awshttp.ResponseError](err)
	return answered && answer.HTTPStatusCode() >= http.StatusInternalServerError && !isThrottled(err)
}

// briefError has the operation, the code and the message. The SDK's own text is so long that status would cut off the cause.
type briefError struct {
	error

	text string
}

func (e briefError) Error() string { return e.text }
func (e briefError) Unwrap() error { return e.error }

func brief[In, Out, Options any](method call[In, Out, Options]) call[In, Out, Options] {
	return func(ctx context.Context, in *In, options ...func(*Options)) (*Out, error) {
		out, err := method(ctx, in, options...)
		operation, _ := errors.AsType[*smithy.OperationError](err)
		answer, answered := errors.AsType[smithy.APIError](err)
		if operation == nil || !answered {
			return out, err
		}
		// An error of STS on the way to the credentials is named after its own operation.
		if inner, ok := errors.AsType[*smithy.OperationError](operation.Err); ok {
			operation = inner
		}
		message, _, _ := strings.Cut(answer.ErrorMessage(), " Encoded authorization failure message")
		text := fmt.Sprintf("%s: %s: %s", operation.OperationName, answer.ErrorCode(), message)
		if slices.Contains(deniedCodes, answer.ErrorCode()) {
			text = fmt.Sprintf("%s is denied; check the role and its IAM policy: %s", operation.OperationName, message)
		}
		return nil, briefError{err, text}
	}
}

func failedTo(action, name string, err error) error {
	if err != nil {
		return fmt.Errorf("%s the instance %s: %w", action, name, err)
	}
	return nil
}
