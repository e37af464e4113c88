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
	watched := providers.Watch(indiscreet{}, "sim", func(call, result string, _ time.Duration) { calls = append(calls, call+" "+result) })

	_, err := watched.Create(ctx, provider.Request{Name: "a", UserData: "hunter2"})
	require.ErrorIs(t, err, provider.ErrQuota)
	_, err = watched.List(ctx, "test", "dev")
	require.NoError(t, err)

	assert.Equal(t, []string{"Create quota", "List ok"}, calls)
	require.Len(t, exported.GetSpans(), 1)
	assert.Equal(t, sdktrace.Status{Code: codes.Error, Description: "quota"}, exported.GetSpans()[0].Status)
	assert.NotContains(t, fmt.Sprint(exported.GetSpans()), "hunter2")
}
