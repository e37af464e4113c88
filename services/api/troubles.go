package api

import (
	"slices"
	"sync"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Trouble is a service that is missing, or can't do its work.
type Trouble struct {
	group.Wait

	// OnlyAutoscaled is set if other groups don't need the service.
	OnlyAutoscaled bool
}

// Troubles are the waits that every group of a cluster shows, and that the log doesn't have. The zero value has none.
type Troubles struct {
	mu        sync.Mutex
	byCluster map[string][]Trouble
	// changed is closed and dropped by a change.
	changed chan struct{}
}

// Set replaces those of a cluster.
func (t *Troubles) Set(cluster string, troubles []Trouble) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if slices.EqualFunc(troubles, t.byCluster[cluster], func(a, b Trouble) bool { return a.Cause == b.Cause }) {
		return
	}
	if t.byCluster == nil {
		t.byCluster = map[string][]Trouble{}
	}
	if t.byCluster[cluster] = troubles; t.changed != nil {
		close(t.changed)
		t.changed = nil
	}
}

// nextChange returns a channel that the next change closes.
func (t *Troubles) nextChange() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.changed == nil {
		t.changed = make(chan struct{})
	}
	return t.changed
}

func (t *Troubles) waitsOf(g *group.Group) (waits []*v1.Wait) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, trouble := range t.byCluster[g.Cluster] {
		if !g.Deleted && (!trouble.OnlyAutoscaled || g.Spec.GetAutoscaling() != nil) {
			waits = append(waits, trouble.Proto())
		}
	}
	return waits
}

// addTo puts the troubles that need a person before a group's own waits, and the others after them.
func (t *Troubles) addTo(own []*v1.Wait, g *group.Group) []*v1.Wait {
	var pressing, others []*v1.Wait
	for _, wait := range t.waitsOf(g) {
		if wait.GetSeverity() == v1.Wait_NEEDS_PERSON {
			pressing = append(pressing, wait)
		} else {
			others = append(others, wait)
		}
	}
	waits := slices.Concat(pressing, own, others)
	return waits[:min(len(waits), group.MostWaits)]
}
