package serve

import (
	"context"
	"errors"
	"net/http"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/platform/access"
	"github.com/drover-project/drover/internal/platform/metrics"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// openMetrics needs no dependency, so that a process that waits for one is seen to.
func (p *Process) openMetrics() {
	p.metrics = metrics.New(p.Services, func() bool { return len(p.health.Problems()) == 0 })
	p.metrics.WatchLag(p.Services, func(ctx context.Context) (eventlog.Lag, error) {
		if !p.opened.Load() {
			return eventlog.Lag{}, errStarting
		}
		return p.log.LagOf(ctx, p.view.Position)
	})
}

// reportGroups is for a view that has caught up, since history holds troubles that are long over. It needs neither the
// lease nor Redis, so that no alert lapses with them.
func (p *Process) reportGroups() {
	p.metrics.WatchGroups(func() (entries []*view.Entry) {
		if p.view.Err() != nil {
			return nil
		}
		for _, cluster := range p.Config.GetClusters() {
			entries = append(entries, p.view.InCluster(cluster.GetName())...)
		}
		return entries
	})
}

func (p *Process) serveMetrics(w http.ResponseWriter, r *http.Request) {
	reader, err := p.Listener.readerOf(r)
	switch {
	case errors.Is(err, access.ErrUnknownToken):
		w.Header().Set("WWW-Authenticate", "Bearer")
		http.Error(w, "the token is wrong or revoked; send one from `drover token create`, or none", http.StatusUnauthorized)
	case err != nil:
		http.Error(w, "the server can't read its tokens", http.StatusServiceUnavailable)
	default:
		p.metrics.Handler(reader.MayUse).ServeHTTP(w, r)
	}
}
