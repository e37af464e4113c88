package api

import (
	"context"
	"net/http"
	"reflect"
	"time"

	"connectrpc.com/connect"
	"go.opentelemetry.io/otel/trace"
)

const (
	// callTimeout bounds a call that is not a stream.
	callTimeout = 30 * time.Second
	// recheckInterval is how long a stream may outlive its token.
	recheckInterval = time.Second
)

// interceptor does what every call needs.
type interceptor struct{ *server }

func (i interceptor) WrapUnary(next connect.UnaryFunc) connect.UnaryFunc {
	return func(ctx context.Context, request connect.AnyRequest) (_ connect.AnyResponse, err error) {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if request.Spec().IdempotencyLevel != connect.IdempotencyNoSideEffects {
			var span trace.Span
			ctx, span = i.startSpan(ctx, request)
			defer func() { endSpan(span, err) }()
		}
		if err := i.begin(ctx); err != nil {
			return nil, toConnect(err)
		}
		response, err := next(withCallKey(ctx, request.Header()), request)
		if err = toConnect(err); request.Peer().Protocol == connect.ProtocolGRPC {
			err = fitTrailer(err)
		}
		return response, err
	}
}

func (i interceptor) WrapStreamingHandler(next connect.StreamingHandlerFunc) connect.StreamingHandlerFunc {
	return func(ctx context.Context, conn connect.StreamingHandlerConn) error {
		closeStream, err := i.usageOf(callerOf(ctx)).openStream()
		defer closeStream()
		if err != nil {
			return err
		}
		ctx, cancel := context.WithCancelCause(ctx)
		defer cancel(nil)
		go i.recheck(ctx, conn.RequestHeader().Clone(), cancel)
		if err = i.begin(ctx); err == nil {
			err = next(ctx, conn)
		}
		if err != nil && ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		return toConnect(err)
	}
}

func (interceptor) WrapStreamingClient(next connect.StreamingClientFunc) connect.StreamingClientFunc {
	return next
}

// begin catches up with the log, so that a client reads its own writes from any replica.
func (i interceptor) begin(ctx context.Context) error { return i.View.Sync(ctx) }

// recheck ends a stream whose token is revoked or changed.
func (i interceptor) recheck(ctx context.Context, header http.Header, end context.CancelCauseFunc) {
	for ticks := time.Tick(recheckInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
		}
		if caller, err := i.identify(ctx, header); err != nil {
			end(err)
		} else if !reflect.DeepEqual(caller, callerOf(ctx)) {
			end(failure(connect.CodeUnavailable, "the token's rights have changed; call again"))
		}
	}
}
