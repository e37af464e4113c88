package providers

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/pkg/provider"
)

// Watch gives a provider's calls their spans, and tells called of each. Name is the provider's kind.
func Watch(inner provider.Provider, name string, called func(call, result string, took time.Duration)) provider.Provider {
	return watched{inner, name, called}
}

type watched struct {
	inner  provider.Provider
	name   string
	called func(call, result string, took time.Duration)
}

func (w watched) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	ctx, end := w.begin(ctx, spans.Start, "Create", request.Name)
	machine, err := w.inner.Create(ctx, request)
	return machine, end(err)
}

func (w watched) Get(ctx context.Context, name string) (provider.Machine, error) {
	ctx, end := w.begin(ctx, spans.Join, "Get", name)
	machine, err := w.inner.Get(ctx, name)
	return machine, end(err)
}

func (w watched) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	ctx, end := w.begin(ctx, spans.Join, "List", cluster)
	machines, err := w.inner.List(ctx, installation, cluster)
	return machines, end(err)
}

func (w watched) Delete(ctx context.Context, name string) error {
	ctx, end := w.begin(ctx, spans.Start, "Delete", name)
	return end(w.inner.Delete(ctx, name))
}

func (w watched) Restart(ctx context.Context, name string) error {
	ctx, end := w.begin(ctx, spans.Start, "Restart", name)
	return end(w.inner.Restart(ctx, name))
}

func (w watched) Release(ctx context.Context, name string) error {
	ctx, end := w.begin(ctx, spans.Start, "Release", name)
	return end(w.inner.Release(ctx, name))
}

// Verify has to get through to the ssh provider. Without it, the provisioner would delete each Node whose claim is lost.
func (w watched) Verify(ctx context.Context, machine provider.Machine) error {
	inner, verifies := w.inner.(interface {
		Verify(context.Context, provider.Machine) error
	})
	if !verifies {
		return nil
	}
	ctx, end := w.begin(ctx, spans.Join, "Verify", machine.Name)
	return end(inner.Verify(ctx, machine))
}

// Adopt implements provider.Adopter, also for a provider that can identify no machine.
func (w watched) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	inner, adopts := w.inner.(provider.Adopter)
	if !adopts {
		return provider.Machine{}, provider.ErrNotFound
	}
	ctx, end := w.begin(ctx, spans.Start, "Adopt", node.Name)
	machine, err := inner.Adopt(ctx, node, tags)
	return machine, end(err)
}

// JoinFailure implements provider.JoinWatcher, also for a provider that can't see its machines.
func (w watched) JoinFailure(ctx context.Context, name string) (string, error) {
	inner, watches := w.inner.(provider.JoinWatcher)
	if !watches {
		return "", nil
	}
	ctx, end := w.begin(ctx, spans.Join, "JoinFailure", name)
	output, err := inner.JoinFailure(ctx, name)
	return output, end(err)
}

// starter is spans.Start for a call that changes a machine, which is worth a trace of its own, and spans.Join for a read.
type starter func(context.Context, string, ...trace.SpanStartOption) (context.Context, trace.Span)

func (w watched) begin(ctx context.Context, start starter, call, subject string) (_ context.Context, end func(error) error) {
	began := time.Now()
	ctx, span := start(ctx, "provider."+call, trace.WithSpanKind(trace.SpanKindClient))
	if span.IsRecording() {
		span.SetAttributes(attribute.String("drover.provider", w.name), spans.Subject.String(subject))
		// Docker's client would take the tracer from the span, and export URLs and errors' texts with it.
		ctx = trace.ContextWithSpanContext(ctx, span.SpanContext())
	}
	return ctx, func(err error) error {
		result := resultOf(err)
		w.called(call, result, time.Since(began))
		if err != nil && !errors.Is(err, provider.ErrNotFound) {
			spans.Fail(span, result)
		}
		span.End()
		return err
	}
}

func resultOf(err error) string {
	switch {
	case err == nil:
		return "ok"
	case errors.Is(err, provider.ErrNotFound):
		return "not_found"
	case errors.Is(err, provider.ErrQuota):
		return "quota"
	case errors.Is(err, provider.ErrNoCapacity):
		return "no_capacity"
	case errors.Is(err, provider.ErrInvalid):
		return "invalid"
	default:
		return spans.KindOf(err)
	}
}
