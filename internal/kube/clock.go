package kube

import (
	"net/http"
	"time"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/clock"
	"github.com/drover-project/drover/internal/rules/pods"
)

// The API server tells its time only to the second.
const clockPrecision = time.Second

func (c *client) Now() time.Time { return c.clock.Now() }

// ClockAhead returns how far the control plane's clock, and so the times in its objects, are ahead of the log's time.
func ClockAhead(cluster Cluster, logTime time.Time) time.Duration {
	if ahead := cluster.Now().Sub(logTime); ahead.Abs() > 2*clockPrecision {
		return ahead.Round(clockPrecision)
	}
	return 0
}

// clockReader sets a clock by the Date of each answer.
type clockReader struct {
	http.RoundTripper

	clock *clock.Remote
}

func (r clockReader) RoundTrip(request *http.Request) (*http.Response, error) {
	asked := time.Now()
	response, err := r.RoundTripper.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	if date, err := http.ParseTime(response.Header.Get("Date")); err == nil {
		r.clock.Correct(asked, date, clockPrecision)
	}
	return response, nil
}

// WrappedRoundTripper lets client-go reach the transport, to close its idle connections.
func (r clockReader) WrappedRoundTripper() http.RoundTripper { return r.RoundTripper }

// ClockOf returns the cluster's clock for a decision.
func ClockOf(cluster Cluster, log *group.Deadlines) pods.Clock {
	return pods.Clock{Log: log, Ahead: ClockAhead(cluster, log.Now)}
}
