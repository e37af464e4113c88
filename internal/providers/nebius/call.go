package nebius

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/grpc-ecosystem/go-grpc-middleware/v2/interceptors/retry"
	"github.com/nebius/gosdk/auth"
	"github.com/nebius/gosdk/conn"
	"github.com/nebius/gosdk/operations"
	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	"github.com/nebius/gosdk/serviceerror"
	"google.golang.org/grpc"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	// maxTries limits the tries of one call, and of one reconcile. After that the provisioner retries with its own backoff.
	maxTries = 5
	// tryTimeout ends the wait for a reply that will never come.
	tryTimeout = 30 * time.Second
)

// interceptors returns the SDK's chain, outermost first, with one of ours at each end.
func (p *Provider) interceptors() []grpc.UnaryClientInterceptor {
	logins := map[auth.Selector]auth.Authenticator{auth.Base: auth.NewAuthenticatorFromBearerTokener(p.login)}
	return []grpc.UnaryClientInterceptor{
		asFailure,
		// One key for all tries of a call, and for no other: a key that is repeated returns its first operation, even one
		// that failed. What keeps two calls from making two instances is that names are unique.
		conn.IdempotencyKeyInterceptor,
		auth.UnaryClientInterceptor(sdkLogger(), logins, false),
		p.retries(),
		serviceerror.UnaryClientInterceptor,
		watchTry,
	}
}

func (p *Provider) retries() grpc.UnaryClientInterceptor {
	return retry.UnaryClientInterceptor(
		retry.WithMax(maxTries), retry.WithPerRetryTimeout(tryTimeout), retry.WithRetriable(shouldRetryCall),
		retry.WithBackoff(func(_ context.Context, try uint) time.Duration { return p.delayAfter(int(try)) }),
	)
}

// mayHaveAppliedKey holds a *bool in a call's context, which watchTry sets for asFailure.
type mayHaveAppliedKey struct{}

// asFailure returns an error from Nebius or the network as a failure.
func asFailure(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	var mayHaveApplied bool
	err := invoke(context.WithValue(ctx, mayHaveAppliedKey{}, &mayHaveApplied), method, request, reply, cc, options...)
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if noLogin, ok := errors.AsType[*auth.Error](err); ok {
		// Only its text is kept, so that an answer of the token service is never taken for one about an instance.
		return errors.New(strings.TrimPrefix(noLogin.Error(), "get auth data on the client: "))
	}
	f := failureOfCall(err)
	f.mayHaveApplied = mayHaveApplied
	return f
}

// watchTry sees the error of each try, of which the SDK returns only the last. It takes the access token out of it.
func watchTry(ctx context.Context, method string, request, reply any, cc *grpc.ClientConn, invoke grpc.UnaryInvoker, options ...grpc.CallOption) error {
	err := invoke(ctx, method, request, reply, cc, options...)
	if err == nil {
		return nil
	}
	if mayHaveApplied, ok := ctx.Value(mayHaveAppliedKey{}).(*bool); ok && failureOfCall(err).ambiguous() {
		*mayHaveApplied = true
	}
	answer := status.Convert(err).Proto()
	sent, _ := metadata.FromOutgoingContext(ctx)
	for _, header := range sent.Get(auth.AuthorizationHeader) {
		answer.Message = strings.ReplaceAll(answer.GetMessage(), strings.TrimPrefix(header, "Bearer "), "(the access token)")
	}
	return status.ErrorProto(answer)
}

// runOperation starts an operation, and waits for its end.
func runOperation[R any](ctx context.Context, p *Provider, start func(context.Context, *R, ...grpc.CallOption) (*commonv1.Operation, error), request *R) error {
	started, err := start(ctx, request)
	if err != nil {
		return err
	}
	operation, err := operations.New(started, p.operations)
	if err != nil {
		return fmt.Errorf("its operation is malformed: %w", err)
	}
	switch _, err := operation.Wait(ctx, operations.PollInterval(p.pollInterval)); {
	case err == nil:
		return nil
	case operation.Done():
		return failureOfOperation(operation.Raw())
	case ctx.Err() != nil:
		return fmt.Errorf("wait for the operation %s: %w", operation.ID(), ctx.Err())
	default:
		// The error is not wrapped, because it says nothing about the operation or its instance.
		return fmt.Errorf("wait for the operation %s: %s", operation.ID(), err.Error())
	}
}

// delayAfter grows with each try, by a random amount, so that a group's calls don't all come back at once.
func (p *Provider) delayAfter(try int) time.Duration { return wait.Jitter(p.pollInterval/8<<try, 1) }

func (p *Provider) backOff(ctx context.Context, try int) error { return sleep(ctx, p.delayAfter(try)) }

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}
