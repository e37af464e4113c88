package metrics

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Worker is the loop.Meter of one service in one cluster.
type Worker struct {
	decided, conflicted, undecided prometheus.Counter
	succeeded, failed              prometheus.Counter
	provisions, drains             *prometheus.HistogramVec
	cluster                        string
}

// Worker starts the worker's counters at zero, since rate() misses what a series is born with. It does the same for the
// histogram that the worker measures: "provisions", "drains" or none.
func (r *Registry) Worker(service, cluster, measures string) *Worker {
	if histogram := map[string]*prometheus.HistogramVec{"provisions": r.provisions, "drains": r.drains}[measures]; histogram != nil {
		histogram.WithLabelValues(cluster)
	}
	return &Worker{
		decided:    r.decisions.WithLabelValues(service, cluster, "ok"),
		conflicted: r.decisions.WithLabelValues(service, cluster, "conflict"),
		undecided:  r.decisions.WithLabelValues(service, cluster, "failed"),
		succeeded:  r.effects.WithLabelValues(service, cluster, "ok"),
		failed:     r.effects.WithLabelValues(service, cluster, "failed"),
		provisions: r.provisions, drains: r.drains, cluster: cluster,
	}
}

// Decided counts a decision.
func (w *Worker) Decided(err error) {
	switch {
	case err == nil:
		w.decided.Inc()
	case errors.Is(err, eventlog.ErrConflict):
		w.conflicted.Inc()
	default:
		w.undecided.Inc()
	}
}

// Attempted counts an effect.
func (w *Worker) Attempted(err error) {
	if err == nil {
		w.succeeded.Inc()
	} else {
		w.failed.Inc()
	}
}

// Committed times what the commit finishes. Only its writer does so, and only one writer wins the compare-and-swap,
// so neither a second replica nor a start that folds history counts a node again.
func (w *Worker) Committed(before *group.Group, commit *v1.Commit) {
	for _, event := range commit.GetEvents() {
		if event.GetNodeAvailable() == nil && event.GetNodeDrained() == nil {
			continue
		}
		switch n, now := before.Node(event.GetNode()), commit.GetTime().AsTime(); {
		case n == nil:
		case event.GetNodeAvailable() != nil:
			// min_ready is the user's wait, and no part of provisioning.
			if n.Ready {
				now = n.ReadySince
			}
			w.observe(w.provisions, now.Sub(n.RequestedAt))
		case n.Drain.Started():
			w.observe(w.drains, now.Sub(n.Drain.StartedAt))
		}
	}
}

// observe takes a negative time for none, because the log's clock can be set back.
func (w *Worker) observe(histogram *prometheus.HistogramVec, took time.Duration) {
	histogram.WithLabelValues(w.cluster).Observe(max(0, took).Seconds())
}
