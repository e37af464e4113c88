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

// Wrapper is a provider whose every call has a timeout, so that one that hangs can't block a node for ever.
// It has the optional methods too, whether or not the inner provider does.
type Wrapper struct {
	inner    provider.Provider
	timeout  time.Duration
	observer *Observer
}

// Observer asks for a span and a measurement of each call.
type Observer struct {
	// Provider is the provider's name in the spans.
	Provider string
	Record   func(method, result string, took time.Duration)
}

// Wrap returns the Wrapper of a provider. The observer may be nil.
func Wrap(inner provider.Provider, timeout time.Duration, observer *Observer) Wrapper {
	return Wrapper{inner, timeout, observer}
}

func (w Wrapper) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	ctx, end := w.begin(ctx, spans.Start, "Create", request.Name)
	machine, err := w.inner.Create(ctx, request)
	return machine, end(err)
}

func (w Wrapper) Get(ctx context.Context, name string) (provider.Machine, error) {
	ctx, end := w.begin(ctx, spans.Join, "Get", name)
	machine, err := w.inner.Get(ctx, name)
	return machine, end(err)
}

func (w Wrapper) List(ctx context.Context, installation, cluster string) ([]provider.Machine, error) {
	ctx, end := w.begin(ctx, spans.Join, "List", cluster)
	machines, err := w.inner.List(ctx, installation, cluster)
	return machines, end(err)
}

func (w Wrapper) Delete(ctx context.Context, name string) error {
	ctx, end := w.begin(ctx, spans.Start, "Delete", name)
	return end(w.inner.Delete(ctx, name))
}

func (w Wrapper) Restart(ctx context.Context, name string) error {
	ctx, end := w.begin(ctx, spans.Start, "Restart", name)
	return end(w.inner.Restart(ctx, name))
}

func (w Wrapper) Release(ctx context.Context, name string) error {
	ctx, end := w.begin(ctx, spans.Start, "Release", name)
	return end(w.inner.Release(ctx, name))
}

// Verify makes a provider that records its machines in NATS check that record against the machine itself, since the
// record may be lost or restored from an old backup. For any other provider it does nothing.
func (w Wrapper) Verify(ctx context.Context, machine provider.Machine) error {
	inner, verifies := w.inner.(interface {
		Verify(context.Context, provider.Machine) error
	})
	if !verifies {
		return nil
	}
	ctx, end := w.begin(ctx, spans.Join, "Verify", machine.Name)
	return end(inner.Verify(ctx, machine))
}

// Adopt implements provider.Adopter. A provider that can't adopt finds no machine.
func (w Wrapper) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	inner, adopts := w.inner.(provider.Adopter)
	if !adopts {
		return provider.Machine{}, provider.ErrNotFound
	}
	ctx, end := w.begin(ctx, spans.Start, "Adopt", node.Name)
	machine, err := inner.Adopt(ctx, node, tags)
	return machine, end(err)
}

// LinkNode implements provider.NodeLinker. For any other provider it does nothing.
func (w Wrapper) LinkNode(ctx context.Context, name string) error {
	inner, links := w.inner.(provider.NodeLinker)
	if !links {
		return nil
	}
	ctx, end := w.begin(ctx, spans.Join, "LinkNode", name)
	return end(inner.LinkNode(ctx, name))
}

// JoinFailure implements provider.JoinWatcher. A provider that can't see a machine's output reports no failure.
func (w Wrapper) JoinFailure(ctx context.Context, name string) (string, error) {
	inner, watches := w.inner.(provider.JoinWatcher)
	if !watches {
		return "", nil
	}
	ctx, end := w.begin(ctx, spans.Join, "JoinFailure", name)
	output, err := inner.JoinFailure(ctx, name)
	return output, end(err)
}

// spanStarter is spans.Start for a call that changes a machine, which gets a trace of its own, and spans.Join for a read.
type spanStarter func(context.Context, string, ...trace.SpanStartOption) (context.Context, trace.Span)

// begin returns the context of a call, and a function that takes the call's error and returns it unchanged.
func (w Wrapper) begin(ctx context.Context, start spanStarter, method, subject string) (_ context.Context, end func(error) error) {
	ctx, cancel := context.WithTimeout(ctx, w.timeout)
	if w.observer == nil {
		return ctx, func(err error) error { cancel(); return err }
	}
	began := time.Now()
	ctx, span := start(ctx, "provider."+method, trace.WithSpanKind(trace.SpanKindClient))
	if span.IsRecording() {
		span.SetAttributes(attribute.String("drover.provider", w.observer.Provider), spans.Subject.String(subject))
		// Hide the tracer. Docker's client would take it from the span, and export URLs and the text of errors.
		ctx = trace.ContextWithSpanContext(ctx, span.SpanContext())
	}
	return ctx, func(err error) error {
		cancel()
		result := resultOf(err)
		w.observer.Record(method, result, time.Since(began))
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
