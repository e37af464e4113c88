package serve

import (
	"context"
	"log/slog"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/services"
)

// What pods request changes all the time, so it stays out of the log. The drainer, which has every pod, posts the sums beside
// its lease, where they expire once it stops.

func usageTopic(cluster string) string { return "usage." + cluster }

// shareUsage posts what the process's own drainers measure, and reads the others' posts if it shows them. It runs until ctx ends.
func (p *Process) shareUsage(ctx context.Context) {
	shows := p.runs(services.API) || p.runs(housekeeper)
	errorLog := rate.Sometimes{Interval: time.Minute}
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		for _, cluster := range p.Config.GetClusters() {
			var err error
			report, own := p.measureUsage(cluster.GetName())
			switch topic := usageTopic(cluster.GetName()); {
			case p.leases == nil:
			case own:
				err = p.leases.Post(ctx, topic, report)
			case shows:
				err = p.leases.Read(ctx, topic, &report)
			}
			if p.usages.Set(cluster.GetName(), report); err != nil && ctx.Err() == nil {
				errorLog.Do(func() { slog.WarnContext(ctx, "the groups' requested shares can't be passed on", "error", err) })
			}
		}
	}, p.leaseTTL()/4)
}

// measureUsage reports false unless the cluster's drainer is at work in this process.
func (p *Process) measureUsage(cluster string) (_ cost.Report, own bool) {
	for _, service := range p.Services {
		if w := p.workers[workerName(service, cluster)]; w != nil {
			if measure := w.measure.Load(); measure != nil {
				return (*measure)(), true
			}
		}
	}
	return nil, false
}
