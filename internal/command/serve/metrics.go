package serve

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/platform/metrics"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// openMetrics needs neither NATS nor Kubernetes, so that the metrics can show a process that waits for them.
func (p *Process) openMetrics() {
	p.metrics = metrics.New(p.Services, func() bool { return len(p.health.Problems()) == 0 })
	p.metrics.WatchLag(p.Services, func(ctx context.Context) (eventlog.Lag, error) {
		if !p.opened.Load() {
			return eventlog.Lag{}, errStarting
		}
		return p.log.LagOf(ctx, p.view.Position)
	})
	p.metrics.WatchSkew(p.Services, func() time.Duration {
		if !p.opened.Load() || p.view.Extent().Time.IsZero() {
			return 0
		}
		return p.view.Skew()
	})
}

// reportGroups exports the groups' metrics. Call it once the view has caught up, or old troubles would fire alerts. It needs
// neither the lease nor Redis, so that the alerts still work without them.
func (p *Process) reportGroups() {
	entries := func() (entries []*view.Entry) {
		if p.view.Err() != nil {
			return nil
		}
		for _, cluster := range p.Config.GetClusters() {
			entries = append(entries, p.view.InCluster(cluster.GetName())...)
		}
		return entries
	}
	catalogs := map[string]func() *v1.Catalog{}
	for _, cluster := range p.Config.GetClusters() {
		catalogs[cluster.GetName()] = func() *v1.Catalog { return p.catalogs.Of(cluster).Prices }
	}
	p.metrics.WatchGroups(p.view.Now, entries)
	p.metrics.WatchCosts(entries, catalogs, p.usages.ShareOf)
}

func (p *Process) serveMetrics(w http.ResponseWriter, r *http.Request) {
	reader, err := p.Listener.readerOf(r)
	switch _, refused := errors.AsType[access.RefusedError](err); {
	case refused:
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, err.Error(), http.StatusUnauthorized)
	case errors.Is(err, access.ErrIssuerUnavailable):
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	case errors.Is(err, access.ErrUnknownToken):
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the token is wrong or revoked; send one from `drover token create`, or none", http.StatusUnauthorized)
	case err != nil:
		http.Error(w, "the server can't read its tokens", http.StatusServiceUnavailable)
	default:
		p.metrics.Handler(reader.MayUse).ServeHTTP(w, r)
	}
}
