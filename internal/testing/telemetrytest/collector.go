// Package telemetrytest receives OTLP on loopback.
package telemetrytest

import (
	"context"
	"encoding/hex"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"connectrpc.com/connect"
	commonv1 "go.opentelemetry.io/proto/otlp/common/v1"
	tracev1 "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"
)

const grpcRoute = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"

// Span is one that has arrived. Its ids are in hex, and its attributes include those of its resource.
type Span struct {
	Trace, ID, Parent string
	Service, Name     string
	Attributes        map[string]string
	Failed            bool
}

// Collector takes gRPC and HTTP on one port.
type Collector struct {
	URL string

	mu      sync.Mutex
	spans   []Span
	headers http.Header
	wire    strings.Builder
}

// Start runs a collector until the test ends.
func Start(t testing.TB) *Collector {
	c, mux := &Collector{}, http.NewServeMux()
	// TracesData is the export request under another name, and needs no gRPC stubs.
	mux.Handle(grpcRoute, connect.NewUnaryHandler(grpcRoute, func(_ context.Context, r *connect.Request[tracev1.TracesData]) (*connect.Response[emptypb.Empty], error) {
		c.take(r.Msg, r.Header())
		return connect.NewResponse(&emptypb.Empty{}), nil
	}))
	mux.HandleFunc("POST /v1/traces", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		data := &tracev1.TracesData{}
		if err != nil || proto.Unmarshal(body, data) != nil {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		c.take(data, r.Header)
	})
	server := httptest.NewUnstartedServer(mux)
	server.Config.Protocols = &http.Protocols{}
	server.Config.Protocols.SetHTTP1(true)
	server.Config.Protocols.SetUnencryptedHTTP2(true)
	server.Start()
	t.Cleanup(server.Close)
	c.URL = server.URL
	return c
}

func (c *Collector) take(data *tracev1.TracesData, headers http.Header) {
	c.mu.Lock()
	defer c.mu.Unlock()
	wire, _ := proto.Marshal(data)
	c.wire.Write(wire)
	c.headers = headers.Clone()
	for _, source := range data.GetResourceSpans() {
		for _, scope := range source.GetScopeSpans() {
			for _, span := range scope.GetSpans() {
				attributes := textsOf(slices.Concat(source.GetResource().GetAttributes(), span.GetAttributes()))
				c.spans = append(c.spans, Span{
					Trace: hex.EncodeToString(span.GetTraceId()), ID: hex.EncodeToString(span.GetSpanId()), Parent: hex.EncodeToString(span.GetParentSpanId()),
					Service: attributes["service.name"], Name: span.GetName(), Attributes: attributes,
					Failed: span.GetStatus().GetCode() == tracev1.Status_STATUS_CODE_ERROR,
				})
			}
		}
	}
}

// textsOf joins a list with spaces, and leaves numbers out.
func textsOf(attributes []*commonv1.KeyValue) map[string]string {
	texts := map[string]string{}
	for _, a := range attributes {
		parts := []string{a.GetValue().GetStringValue()}
		for _, item := range a.GetValue().GetArrayValue().GetValues() {
			parts = append(parts, item.GetStringValue())
		}
		texts[a.GetKey()] = strings.TrimSpace(strings.Join(parts, " "))
	}
	return texts
}

// Spans returns all that have arrived.
func (c *Collector) Spans() []Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans)
}

// Deeds returns, by trace, what it shows as "SERVICE: WHAT". That is each span's name, and each event of a commit.
func (c *Collector) Deeds() map[string][]string {
	deeds := map[string][]string{}
	for _, span := range c.Spans() {
		for _, what := range append(strings.Fields(span.Attributes["drover.commit.events"]), span.Name) {
			deeds[span.Trace] = append(deeds[span.Trace], span.Service+": "+what)
		}
	}
	return deeds
}

// Header returns one of the last request.
func (c *Collector) Header(name string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.headers.Get(name)
}

// Wire returns every byte of the spans, to look for what must not be there.
func (c *Collector) Wire() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.wire.String()
}
