// Package metrics keeps a process's Prometheus metrics, in a registry of its own.
package metrics

import (
	"log/slog"
	"net/http"
	"slices"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

const (
	// clusterLabel is on every series that says anything of a cluster, because Handler goes by it.
	clusterLabel = "cluster"
	groupLabel   = "group"
	// serviceLabel is not "service", which the Prometheus operator gives to every target.
	serviceLabel = "service_name"
)

// Registry is safe for concurrent use.
type Registry struct {
	all *prometheus.Registry

	folds                         prometheus.Histogram
	decisions, effects            *prometheus.CounterVec
	provisions, drains, providers *prometheus.HistogramVec
}

// New returns the registry of a process that runs these services.
func New(services []string, ready func() bool) *Registry {
	all := prometheus.NewRegistry()
	all.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	add := promauto.With(all)
	for _, service := range services {
		add.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "drover_ready", Help: "1 while /readyz answers 200.", ConstLabels: prometheus.Labels{serviceLabel: service},
		}, func() float64 { return oneIf(ready()) })
	}
	minutes := []float64{1, 5, 15, 30, 60, 120, 180, 300, 600, 900, 1800, 3600, 3 * 3600}
	return &Registry{
		all: all,
		folds: add.NewHistogram(prometheus.HistogramOpts{
			Name: "drover_fold_duration_seconds", Help: "Time to fold one commit.", Buckets: prometheus.ExponentialBuckets(1e-5, 10, 6),
		}),
		decisions: add.NewCounterVec(prometheus.CounterOpts{
			Name: "drover_decisions_total", Help: "Decisions about a group, whether or not they changed anything.",
		}, []string{serviceLabel, clusterLabel, "result"}),
		effects: add.NewCounterVec(prometheus.CounterOpts{
			Name: "drover_effects_total", Help: "Attempts to act on a decision.",
		}, []string{serviceLabel, clusterLabel, "result"}),
		provisions: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "drover_node_provision_duration_seconds", Help: "Time from a node's request until it was ready.", Buckets: minutes,
		}, []string{clusterLabel}),
		drains: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "drover_node_drain_duration_seconds", Help: "Time from the start of a node's drain to its end.", Buckets: minutes,
		}, []string{clusterLabel}),
		providers: add.NewHistogramVec(prometheus.HistogramOpts{
			Name: "drover_provider_call_duration_seconds", Help: "Time of a call to the machine provider.", Buckets: []float64{0.1, 0.5, 1, 5, 15, 60, 300},
		}, []string{clusterLabel, "call", "result"}),
	}
}

// WatchSkew has each scrape report how far the clock of the process that runs these services is ahead of the log's.
func (r *Registry) WatchSkew(services []string, skew func() time.Duration) {
	for _, service := range services {
		promauto.With(r.all).NewGaugeFunc(prometheus.GaugeOpts{
			Name: "drover_clock_skew_seconds", Help: "How far the machine's clock is ahead of the log's.", ConstLabels: prometheus.Labels{serviceLabel: service},
		}, func() float64 { return skew().Seconds() })
	}
}

// TimeFold is Watermill middleware.
func (r *Registry) TimeFold(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		began := time.Now()
		produced, err := next(msg)
		r.folds.Observe(time.Since(began).Seconds())
		return produced, err
	}
}

// ProviderCalls returns what counts the calls to a cluster's provider.
func (r *Registry) ProviderCalls(cluster string) func(call, result string, took time.Duration) {
	return func(call, result string, took time.Duration) {
		r.providers.WithLabelValues(cluster, call, result).Observe(took.Seconds())
	}
}

// Handler serves the metrics of the process, and those of the clusters that the reader may see.
func (r *Registry) Handler(maySee func(cluster string) bool) http.Handler {
	hidden := func(series *dto.Metric) bool {
		return slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetName() == clusterLabel && !maySee(l.GetValue()) })
	}
	visible := prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := r.all.Gather()
		if err != nil {
			// The error may name a group, and one bad series must not silence every alert.
			slog.Warn("some metrics can't be gathered", "error", err)
		}
		return slices.DeleteFunc(families, func(family *dto.MetricFamily) bool {
			family.Metric = slices.DeleteFunc(family.GetMetric(), hidden)
			return len(family.GetMetric()) == 0
		}), nil
	})
	return promhttp.HandlerFor(visible, promhttp.HandlerOpts{})
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

func gauge(desc *prometheus.Desc, value float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
}
