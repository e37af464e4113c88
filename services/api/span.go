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

// startSpan begins a change's trace, or goes on with the caller's. otelconnect would do that too, but exports the
// text of errors.
func (s *server) startSpan(ctx context.Context, request connect.AnyRequest) (context.Context, trace.Span) {
	ctx = propagation.TraceContext{}.Extract(ctx, propagation.HeaderCarrier(request.Header()))
	method := strings.TrimPrefix(request.Spec().Procedure, "/")
	return spans.Start(spans.With(ctx, s.Tracer), method, trace.WithSpanKind(trace.SpanKindServer), trace.WithAttributes(attribute.String("rpc.method", method)))
}

// endSpan marks only the server's own faults as failures. A refusal is the api at work.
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
