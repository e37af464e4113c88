package telemetry_test

import (
	"net"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/platform/telemetry"
	"github.com/drover-project/drover/internal/testing/telemetrytest"
)

const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT="

// start sees no OTEL_ variable but these.
func start(t *testing.T, services []string, variables ...string) (telemetry.Tracing, error) {
	for _, inherited := range os.Environ() {
		if name, _, _ := strings.Cut(inherited, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	return telemetry.Start(t.Context(), "v1.2.3", services...)
}

// oneSpanEach has every service make a span, and closes the tracing.
func oneSpanEach(t *testing.T, services []string, variables ...string) {
	tracing, err := start(t, services, append(variables, "OTEL_BSP_SCHEDULE_DELAY=3600000")...)
	require.NoError(t, err)
	for _, service := range services {
		_, span := tracing.Tracer(service).Start(t.Context(), "work")
		span.End()
	}
	tracing.Close()
}

var api = []string{"api"}

func TestNothingIsTracedUnlessACollectorIsNamed(t *testing.T) {
	collector := endpoint + telemetrytest.Start(t).URL
	for _, variables := range [][]string{
		nil,
		{endpoint + " ", "OTEL_SERVICE_NAME=x", "OTEL_EXPORTER_OTLP_PROTOCOL=grpc"},
		{collector, "OTEL_SDK_DISABLED=TRUE", "OTEL_EXPORTER_OTLP_PROTOCOL=smoke"},
		{collector, "OTEL_TRACES_EXPORTER=none"},
	} {
		tracing, err := start(t, api, variables...)
		require.NoError(t, err, variables)
		assert.Zero(t, tracing, variables)
		tracing.Close()
	}
}

func TestCloseSendsWhatIsLeftInEitherProtocol(t *testing.T) {
	for protocol, contentType := range map[string]string{"": "application/x-protobuf", "http/protobuf": "application/x-protobuf", "grpc": "application/grpc"} {
		collector := telemetrytest.Start(t)

		oneSpanEach(t, api, endpoint+collector.URL, "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol,
			"OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20key, x-team=a", "OTEL_RESOURCE_ATTRIBUTES=region=north")

		require.Len(t, collector.Spans(), 1, protocol)
		assert.Subset(t, collector.Spans()[0].Attributes, map[string]string{"service.name": "drover-api", "service.version": "v1.2.3", "region": "north"})
		assert.Equal(t, contentType, collector.Header("Content-Type"))
		assert.Equal(t, "Bearer key", collector.Header("Authorization"))
	}
}

func TestEachServiceOfAProcessStaysRecognisable(t *testing.T) {
	both := []string{"api", "drainer"}
	for _, c := range []struct {
		services []string
		variable string
		want     []string
	}{
		{both, "OTEL_SERVICE_NAME=", []string{"drover-api", "drover-drainer"}},
		{both, "OTEL_SERVICE_NAME=lab", []string{"lab-api", "lab-drainer"}},
		{api, "OTEL_SERVICE_NAME=lab", []string{"lab"}},
		{api, "OTEL_RESOURCE_ATTRIBUTES=service.name=lab", []string{"lab"}},
		{api, "OTEL_TRACES_SAMPLER=always_off", nil},
	} {
		collector := telemetrytest.Start(t)
		oneSpanEach(t, c.services, "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT="+collector.URL+"/v1/traces", c.variable)
		var names []string
		for _, span := range collector.Spans() {
			names = append(names, span.Service)
		}
		assert.ElementsMatch(t, c.want, names, c.variable)
	}
}

func TestAnUnsupportedValueIsNamedAndNoSecretIsRepeated(t *testing.T) {
	url := telemetrytest.Start(t).URL
	for _, variable := range []string{
		"OTEL_SDK_DISABLED=1",
		"OTEL_TRACES_EXPORTER=zipkin",
		endpoint + strings.TrimPrefix(url, "http://"),
		endpoint + "http://:4318",
		endpoint + strings.Replace(url, "//", "//me:hunter2@", 1),
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=" + url + "?key=hunter2",
		"OTEL_EXPORTER_OTLP_PROTOCOL=http/json",
		"OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http",
		"OTEL_EXPORTER_OTLP_COMPRESSION=zstd",
		"OTEL_EXPORTER_OTLP_HEADERS=Authorization: hunter2",
		"OTEL_EXPORTER_OTLP_HEADERS=a=hunter2%zz",
		"OTEL_EXPORTER_OTLP_HEADERS=a=hunter2%0Ab",
		"OTEL_EXPORTER_OTLP_TIMEOUT=10s",
		"OTEL_EXPORTER_OTLP_CERTIFICATE=telemetry.go",
		"OTEL_EXPORTER_OTLP_CLIENT_KEY=alone.pem",
		"OTEL_TRACES_SAMPLER=jaeger_remote",
		"OTEL_TRACES_SAMPLER_ARG=NaN",
		"OTEL_TRACES_SAMPLER_ARG=10",
		"OTEL_PROPAGATORS=b3",
		"OTEL_BSP_MAX_QUEUE_SIZE=-1",
		"OTEL_RESOURCE_ATTRIBUTES=north",
	} {
		_, err := start(t, api, endpoint+url, "OTEL_TRACES_SAMPLER=traceidratio", variable)
		name, _, _ := strings.Cut(variable, "=")
		require.ErrorContains(t, err, name, variable)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := start(t, api, "OTEL_TRACES_EXPORTER=otlp")
	require.ErrorContains(t, err, "set OTEL_EXPORTER_OTLP_ENDPOINT")
}

func TestCloseGivesUpOnACollectorThatNeverAnswers(t *testing.T) {
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()

	// With these timeouts, nothing but Close's own ends the test.
	oneSpanEach(t, api, endpoint+"http://"+silent.Addr().String(), "OTEL_EXPORTER_OTLP_TIMEOUT=3600000", "OTEL_BSP_EXPORT_TIMEOUT=3600000")

	attempt, err := silent.Accept()
	require.NoError(t, err, "it did try")
	require.NoError(t, attempt.Close())
}
