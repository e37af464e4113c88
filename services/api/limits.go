package api

import (
	"compress/gzip"
	"io"
	"sync/atomic"

	"connectrpc.com/connect"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/drover-project/drover/internal/platform/access"
)

const (
	maxRequestBytes = 4 << 20
	// maxBodyBytes leaves room for gRPC's frame around a request.
	maxBodyBytes = maxRequestBytes + 5
	maxReadBytes = 16 << 10
)

// requestLimit gives reads a small limit, because they reserve no memory for their request and a stream keeps it.
func requestLimit(call connect.Spec) []connect.HandlerOption {
	if isReadOnly(call.Procedure) {
		return []connect.HandlerOption{connect.WithReadMaxBytes(maxReadBytes)}
	}
	return []connect.HandlerOption{connect.WithReadMaxBytes(maxRequestBytes)}
}

func errTooLarge() error {
	return errorf(connect.CodeResourceExhausted, "the request is larger than the limit of 4 MiB; send it in parts")
}

// usage counts what one token uses on this replica. Limits are per token, so that no caller can shut out another.
type usage struct {
	calls      *rate.Limiter
	streams    atomic.Int32
	maxStreams int32
	// buffered and inFlight are the totals of the token's reservations.
	buffered atomic.Int64
	inFlight *semaphore.Weighted
}

func (s *server) usageOf(caller access.Caller) *usage {
	known, found := s.usage.Load(caller.Name)
	if !found {
		limits := s.Config.GetApi()
		perSecond := int(limits.GetRequestsPerSecond())
		known, _ = s.usage.LoadOrStore(caller.Name, &usage{
			calls: rate.NewLimiter(rate.Limit(perSecond), 2*perSecond), maxStreams: limits.GetStreamsPerToken(),
			inFlight: semaphore.NewWeighted(maxLargeCalls * largeCallBytes),
		})
	}
	return known.(*usage)
}

func (u *usage) allowCall() error {
	if u.calls.Allow() {
		return nil
	}
	return errorf(connect.CodeResourceExhausted, "this is more than %v calls a second; slow down, or raise api.requests_per_second", u.calls.Limit())
}

// openStream counts a stream. The caller must call closeStream, even after an error.
func (u *usage) openStream() (closeStream func(), err error) {
	if u.streams.Add(1) > u.maxStreams {
		err = errorf(connect.CodeResourceExhausted, "%d streams are open already; close one, or raise api.streams_per_token", u.maxStreams)
	}
	return func() { u.streams.Add(-1) }, err
}

// checkGroupLimit is not covered by the compare-and-swap, so concurrent creates may exceed the limit by a few.
func (s *server) checkGroupLimit(cluster string, more int) error {
	groups, limit := len(s.live(cluster))+more, int(s.Config.GetApi().GetGroupsPerCluster())
	if groups <= limit {
		return nil
	}
	return errorf(connect.CodeResourceExhausted, "cluster %s would have %d groups, and the limit is %d; delete some, or raise api.groups_per_cluster", cluster, groups, limit)
}

// boundedGzip stops decompressing at the size limit. Connect's own would go on, only to report the full size.
func boundedGzip() connect.HandlerOption {
	return connect.WithCompression("gzip", func() connect.Decompressor { return &gunzip{} }, func() connect.Compressor { return gzip.NewWriter(io.Discard) })
}

type gunzip struct {
	inflated gzip.Reader
	limited  io.LimitedReader
}

func (g *gunzip) Read(p []byte) (int, error) { return g.limited.Read(p) }
func (g *gunzip) Close() error               { return g.inflated.Close() }

func (g *gunzip) Reset(source io.Reader) error {
	g.limited = io.LimitedReader{R: &g.inflated, N: maxRequestBytes + 1}
	return g.inflated.Reset(source)
}
