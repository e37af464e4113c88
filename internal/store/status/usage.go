package status

import (
	"maps"
	"sync"

	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Usages holds the last report of each cluster's drainer in a process's memory. The zero value has none.
type Usages struct {
	mu        sync.Mutex
	byCluster map[string]cost.Report
	// changed is closed and dropped by a change.
	changed chan struct{}
}

// Set replaces a cluster's report. Nil makes the shares of all its groups unknown.
func (u *Usages) Set(cluster string, report cost.Report) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if maps.Equal(report, u.byCluster[cluster]) {
		return
	}
	if u.byCluster == nil {
		u.byCluster = map[string]cost.Report{}
	}
	if u.byCluster[cluster] = report; u.changed != nil {
		close(u.changed)
		u.changed = nil
	}
}

// NextChange returns a channel that the next change closes.
func (u *Usages) NextChange() <-chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.changed == nil {
		u.changed = make(chan struct{})
	}
	return u.changed
}

// ShareOf returns nil if the group's share is unknown, or it has no machine.
func (u *Usages) ShareOf(g *group.Group) *v1.RequestedShare {
	if !g.Any((*group.Node).HasMachine) {
		return nil
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	return u.byCluster[g.Cluster][g.ID].Share()
}
