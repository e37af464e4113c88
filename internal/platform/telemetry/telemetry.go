// Package telemetry exports a process's traces over OTLP, as the standard OTEL_* variables say.
package telemetry

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"golang.org/x/time/rate"
)

const (
	// flushTimeout is the longest that an unreachable collector can delay the process's exit.
	flushTimeout    = 3 * time.Second
	warningInterval = time.Minute

	serviceName attribute.Key = "service.name"
)

// Tracing holds a tracer for each service of a process. The zero value has none.
type Tracing struct {
	tracers   map[string]trace.Tracer
	processor sdktrace.SpanProcessor
}

// Start returns the zero Tracing unless the environment names a collector. It does not wait for a connection.
func Start(ctx context.Context, version string, services ...string) (Tracing, error) {
	if on, err := tracingEnabled(); err != nil || !on {
		return Tracing{}, err
	}
	process, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.version", version), attribute.String("service.instance.id", strings.ToLower(rand.Text()))),
		resource.WithTelemetrySDK(), resource.WithHost(), resource.WithFromEnv(),
	)
	if errors.Is(err, resource.ErrPartialResource) {
		return Tracing{}, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w; use NAME=VALUE,NAME=VALUE", err)
	}
	if err != nil {
		return Tracing{}, err
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return Tracing{}, fmt.Errorf("%s: %w", exporterVariable("ENDPOINT").name, err)
	}
	t := Tracing{
		tracers:   map[string]trace.Tracer{},
		processor: sdktrace.NewBatchSpanProcessor(&loggingExporter{SpanExporter: exporter, warning: rate.Sometimes{Interval: warningInterval}}),
	}
	for _, service := range services {
		name := "drover-" + service
		if given, ok := process.Set().Value(serviceName); ok && len(services) == 1 {
			name = given.AsString()
		} else if ok {
			name = given.AsString() + "-" + service
		}
		own := resource.NewWithAttributes(process.SchemaURL(), append(process.Attributes(), serviceName.String(name), attribute.String("drover.service", service))...)
		provider := sdktrace.NewTracerProvider(sdktrace.WithResource(own), sdktrace.WithSpanProcessor(t.processor))
		t.tracers[service] = provider.Tracer("github.com/drover-project/drover")
	}
	return t, nil
}

func newExporter(ctx context.Context) (sdktrace.SpanExporter, error) {
	if exporterVariable("PROTOCOL").is(protocolGRPC) {
		return otlptracegrpc.New(ctx)
	}
	return otlptracehttp.New(ctx)
}

// Tracer returns a service's tracer, or nil.
func (t Tracing) Tracer(service string) trace.Tracer { return t.tracers[service] }

// Close sends the spans that are left, if the collector takes them soon.
func (t Tracing) Close() {
	if t.processor == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.processor.Shutdown(ctx); err != nil {
		slog.WarnContext(ctx, "the last spans did not reach the collector", "error", err)
	}
}

// loggingExporter logs failed exports at a limited rate. The SDK's global handler would print each one, bypassing slog.
type loggingExporter struct {
	sdktrace.SpanExporter

	warning rate.Sometimes
}

func (l *loggingExporter) ExportSpans(ctx context.Context, spans []sdktrace.ReadOnlySpan) error {
	if err := l.SpanExporter.ExportSpans(ctx, spans); err != nil {
		l.warning.Do(func() {
			slog.WarnContext(ctx, "spans did not reach the collector; check OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_PROTOCOL", "error", err)
		})
	}
	return nil
}
