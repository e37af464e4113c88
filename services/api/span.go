package api

import (
	"context"
	"strings"

	"connectrpc.com/connect"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/platform/spans"
)

// startSpan starts a change's span, in the caller's trace if it has one. It replaces otelconnect, which would export the
// text of errors.
func (s *server) startSpan(ctx context.Context, request connect.AnyRequest) (context.Context, trace.Span) {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(request.Header()))
	method := strings.TrimPrefix(request.Spec().Procedure, "/")
	return spans.Start(spans.With(ctx, s.Tracer), method, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("rpc.method", method)))
}

// endSpan marks the span as failed only for a server error, and not for a request that was refused.
func endSpan(span trace.Span, err error) {
	status := "OK"
	if err != nil {
		code := connect.CodeOf(err)
		status = strings.ToUpper(code.String())
		if code == connect.CodeUnavailable || code == connect.CodeInternal || code == connect.CodeDeadlineExceeded || code == connect.CodeUnknown {
			spans.Fail(span, status)
		}
	}
	span.SetAttributes(attribute.String("rpc.response.status_code", status))
	span.End()
}
