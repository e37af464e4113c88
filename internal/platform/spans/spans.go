// Package spans starts the spans of a service. The tracer travels in the context, and not in a global, because one
// process may run many services. Without a tracer nothing is recorded, and a trace's context is still passed on.
package spans

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// The attributes that say what a span is about.
const (
	Cluster attribute.Key = "drover.cluster"
	Group   attribute.Key = "drover.group"
	Subject attribute.Key = "drover.subject"
)

type tracerKey struct{}

// With returns a context whose spans are the tracer's. A nil tracer changes nothing.
func With(ctx context.Context, tracer trace.Tracer) context.Context {
	if tracer == nil {
		return ctx
	}
	return context.WithValue(ctx, tracerKey{}, tracer)
}

// Start starts a span if ctx has a tracer. A span that is never ended is never exported.
func Start(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if tracer, ok := ctx.Value(tracerKey{}).(trace.Tracer); ok {
		return tracer.Start(ctx, name, options...)
	}
	return ctx, noop.Span{}
}

// Join is like Start, but starts a span only if ctx is already part of a trace.
func Join(ctx context.Context, name string, options ...trace.SpanStartOption) (context.Context, trace.Span) {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ctx, noop.Span{}
	}
	return Start(ctx, name, options...)
}

// Fail marks a span with a kind of failure. No span gets an error's text, which may quote whatever was sent.
func Fail(span trace.Span, kind string) {
	span.SetAttributes(attribute.String("error.type", kind))
	span.SetStatus(codes.Error, kind)
}

// End ends a span, as failed if there is an error.
func End(span trace.Span, err error) {
	if err != nil {
		Fail(span, KindOf(err))
	}
	span.End()
}

// KindOf classifies an error as timeout, canceled or failed.
func KindOf(err error) string {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "canceled"
	default:
		return "failed"
	}
}
