package providers_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/codes"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/platform/spans"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/pkg/provider"
)

// indiscreet gives the user data away in both ways that it has.
type indiscreet struct{ provider.Provider }

func (indiscreet) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	_, span := trace.SpanFromContext(ctx).TracerProvider().Tracer("client").Start(ctx, request.UserData)
	span.End()
	return provider.Machine{}, fmt.Errorf("%w for %s", provider.ErrQuota, request.UserData)
}

func (indiscreet) List(context.Context, string, string) ([]provider.Machine, error) { return nil, nil }

func TestACallsSpanHasOnlyTheKindOfItsFailureAndAPollHasNone(t *testing.T) {
	exported := tracetest.NewInMemoryExporter()
	ctx := spans.With(t.Context(), sdktrace.NewTracerProvider(sdktrace.WithSyncer(exported)).Tracer("test"))
	var calls []string
	record := func(method, result string, _ time.Duration) { calls = append(calls, method+" "+result) }
	wrapped := providers.Wrap(indiscreet{}, time.Minute, &providers.Observer{Provider: "sim", Record: record})

	_, err := wrapped.Create(ctx, provider.Request{Name: "a", UserData: "hunter2"})
	require.ErrorIs(t, err, provider.ErrQuota)
	_, err = wrapped.List(ctx, "test", "dev")
	require.NoError(t, err)

	assert.Equal(t, []string{"Create quota", "List ok"}, calls)
	require.Len(t, exported.GetSpans(), 1)
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "quota"}, exported.GetSpans()[0].Status)
	assert.NotContains(t, fmt.Sprint(exported.GetSpans()), "hunter2")
}

// hanging has every optional method, and answers none.
type hanging struct{ provider.Provider }

func (hanging) Verify(ctx context.Context, _ provider.Machine) error {
	<-ctx.Done()
	return ctx.Err()
}

func (h hanging) Adopt(ctx context.Context, _ provider.Node, _ provider.Tags) (provider.Machine, error) {
	return provider.Machine{}, h.Verify(ctx, provider.Machine{})
}

func (h hanging) JoinFailure(ctx context.Context, _ string) (string, error) {
	return "", h.Verify(ctx, provider.Machine{})
}

func TestOptionalCallsReachAProviderThatHasThemAndTimeOut(t *testing.T) {
	errorsOf := func(w providers.Wrapper) []error {
		_, adopt := w.Adopt(t.Context(), provider.Node{}, provider.Tags{})
		_, joinFailure := w.JoinFailure(t.Context(), "a")
		return []error{adopt, joinFailure, w.Verify(t.Context(), provider.Machine{})}
	}
	timeouts := []error{context.DeadlineExceeded, context.DeadlineExceeded, context.DeadlineExceeded}
	var calls []string
	observer := &providers.Observer{Record: func(method, result string, _ time.Duration) { calls = append(calls, method+" "+result) }}

	assert.Equal(t, timeouts, errorsOf(providers.Wrap(hanging{}, time.Millisecond, nil)))
	assert.Equal(t, timeouts, errorsOf(providers.Wrap(hanging{}, time.Millisecond, observer)))
	assert.Equal(t, []error{provider.ErrNotFound, nil, nil}, errorsOf(providers.Wrap(indiscreet{}, time.Minute, observer)))
	assert.Equal(t, []string{"Adopt timeout", "JoinFailure timeout", "Verify timeout"}, calls)
}
