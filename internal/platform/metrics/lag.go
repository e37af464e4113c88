package metrics

import (
	"context"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	// lagTimeout lets a scrape end well within Prometheus' default timeout while NATS is away.
	lagTimeout = 2 * time.Second
	// lagKeptFor keeps whoever reaches /metrics from loading NATS.
	lagKeptFor = time.Second
)

var (
	logReachable = prometheus.NewDesc("drover_log_reachable", "1 if NATS said where the log ends.", []string{serviceLabel}, nil)
	lagCommits   = prometheus.NewDesc("drover_log_lag_commits", "Commits that the process has yet to fold.", []string{serviceLabel}, nil)
	lagSeconds   = prometheus.NewDesc("drover_log_lag_seconds", "Age of the oldest commit that the process has yet to fold.", []string{serviceLabel}, nil)
)

// WatchLag has each scrape measure the lag of the process that runs these services.
func (r *Registry) WatchLag(services []string, measure func(context.Context) (eventlog.Lag, error)) {
	r.all.MustRegister(&lagCollector{services: services, measure: measure})
}

type lagCollector struct {
	services []string
	measure  func(context.Context) (eventlog.Lag, error)

	mu         sync.Mutex
	measuredAt time.Time
	lag        eventlog.Lag
	err        error
}

func (*lagCollector) Describe(out chan<- *prometheus.Desc) {
	out <- logReachable
	out <- lagCommits
	out <- lagSeconds
}

// Collect leaves out a lag that is unknown. A zero would say that all is well.
func (c *lagCollector) Collect(out chan<- prometheus.Metric) {
	lag, err := c.latest()
	for _, service := range c.services {
		out <- gauge(logReachable, oneIf(err == nil), service)
		if err == nil {
			out <- gauge(lagCommits, float64(lag.Commits), service)
			out <- gauge(lagSeconds, lag.Age.Seconds(), service)
		}
	}
}

func (c *lagCollector) latest() (eventlog.Lag, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.measuredAt) >= lagKeptFor {
		ctx, cancel := context.WithTimeout(context.Background(), lagTimeout)
		defer cancel()
		c.lag, c.err = c.measure(ctx)
		c.measuredAt = time.Now()
	}
	return c.lag, c.err
}
