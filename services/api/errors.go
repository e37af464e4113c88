package api

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"connectrpc.com/connect"

	"github.com/drover-project/drover/internal/admission"
	"github.com/drover-project/drover/internal/secrets"
	"github.com/drover-project/drover/internal/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// maxSpecErrors keeps an error within what a gRPC trailer can carry.
	maxSpecErrors   = 100
	errorsInMessage = 5
)

func failure(code connect.Code, format string, args ...any) error {
	return connect.NewError(code, fmt.Errorf(format, args...))
}

// toConnect gives an error the code that a client expects. What has none is the fault of a dependency.
func toConnect(err error) error {
	if err == nil {
		return nil
	}
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		return coded
	}
	if problems, ok := errors.AsType[admission.Problems](err); ok {
		return withSpecErrors(connect.CodeInvalidArgument, specErrors(0, problems))
	}
	_, refused := errors.AsType[admission.RefusedError](err)
	switch {
	case refused, errors.Is(err, secrets.ErrNoKey):
		return connect.NewError(connect.CodeFailedPrecondition, err)
	case errors.Is(err, view.ErrUnfoldable):
		return connect.NewError(connect.CodeInternal, err)
	case errors.Is(err, context.Canceled):
		// Only a client that is still there gets to see this.
		return failure(connect.CodeUnavailable, "the server is stopping; try again")
	default:
		return connect.NewError(connect.CodeUnavailable, err)
	}
}

func specErrors(document int, problems admission.Problems) []*v1.SpecError {
	var errs []*v1.SpecError
	for _, problem := range problems {
		errs = append(errs, &v1.SpecError{Document: int32(document), Field: problem.Field, Message: problem.Message})
	}
	return errs
}

func withSpecErrors(code connect.Code, errs []*v1.SpecError) error {
	var lines []string
	for _, e := range errs[:min(len(errs), errorsInMessage)] {
		lines = append(lines, e.GetField()+": "+e.GetMessage())
	}
	if more := len(errs) - errorsInMessage; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", more))
	}
	err := connect.NewError(code, errors.New(strings.Join(lines, "\n")))
	if detail, failed := connect.NewErrorDetail(&v1.SpecErrors{Errors: errs[:min(len(errs), maxSpecErrors)]}); failed == nil {
		err.AddDetail(detail)
	}
	return err
}
