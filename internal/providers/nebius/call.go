package nebius

import (
	"context"
	"crypto/rand"
	"fmt"
	"strings"
	"time"

	"connectrpc.com/connect"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-project/drover/internal/gen/nebius/compute/v1/computev1connect"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// maxTries limits the tries of one call, and of one reconcile. After that the provisioner retries with its own backoff.
	maxTries = 5
	// tryTimeout ends the wait for a reply that will never come.
	tryTimeout = 30 * time.Second
)

// authenticateAndRetry is an interceptor that adds the access token to each call, and retries where that may help.
// It returns an error from Compute or the network as a failure.
func (p *Provider) authenticateAndRetry(send connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (connect.AnyResponse, error) {
		// One key for all tries of this call, and for no other: a key that is repeated returns its first operation,
		// even one that failed. What keeps two calls from making two instances is that names are unique.
		request.Header().Set("X-Idempotency-Key", rand.Text())
		if request.Spec().Procedure == computev1connect.InstanceServiceUpdateProcedure {
			// Otherwise an update that has no labels would keep those that there are.
			request.Header().Set("X-ResetMask", "metadata.labels")
		}
		var (
			refused        string
			mayHaveApplied bool
		)
		for try := 1; ; try++ {
			token, err := p.login.token(ctx, refused)
			if err != nil {
				return nil, err
			}
			request.Header().Set("Authorization", "Bearer "+token)
			tryCtx, cancel := context.WithTimeout(ctx, tryTimeout)
			response, err := send(tryCtx, request)
			cancel()
			if err == nil {
				return response, nil
			}
			if ctx.Err() != nil {
				return nil, ctx.Err()
			}
			f := failureOfCall(err)
			mayHaveApplied = mayHaveApplied || f.mayHaveApplied
			f.message, f.mayHaveApplied = strings.ReplaceAll(f.message, token, "(the access token)"), mayHaveApplied
			if f.code == connect.CodeUnauthenticated && refused == "" {
				refused = token
			} else if !f.shouldRetryCall() || try >= maxTries {
				return nil, f
			} else if err := p.backOff(ctx, try); err != nil {
				return nil, err
			}
		}
	}
}

// runOperation starts an operation, and waits for its end.
func runOperation[R any](ctx context.Context, p *Provider, start func(context.Context, *R) (*v1.Operation, error), request *R) error {
	operation, err := start(ctx, request)
	if err != nil {
		return err
	}
	for id := operation.GetId(); operation.GetStatus() == nil; {
		if err = sleep(ctx, p.pollInterval); err == nil {
			operation, err = p.operations.Get(ctx, &v1.GetOperationRequest{Id: id})
		}
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("wait for the operation %s: %w", id, ctx.Err())
		} else if err != nil {
			// The error is not wrapped, because it says nothing about the operation or its instance.
			return fmt.Errorf("wait for the operation %s: %s", id, err.Error())
		}
	}
	if operation.GetStatus().GetCode() != 0 {
		return failureOfOperation(operation)
	}
	return nil
}

// backOff waits longer after each try, by a random amount, so that a group's calls don't all come back at once.
func (p *Provider) backOff(ctx context.Context, try int) error {
	return sleep(ctx, wait.Jitter(p.pollInterval/8<<try, 1))
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
