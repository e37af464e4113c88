// Package aggregator is the service that keeps each group's status counts in the status store.
package aggregator

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/platform/retry"
	"github.com/drover-project/drover/internal/store/status"
)

const (
	// Redis tells nobody that it was emptied, so the aggregator has to look.
	checkInterval = time.Second
	callTimeout   = 5 * time.Second
)

// New returns the aggregator of a cluster. It tells report how each check of the store went.
func New(store status.Store, cluster string, report func(error)) loop.Service {
	return loop.Service{Start: func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
		a := &aggregator{store: store, cluster: cluster, loop: l}
		if _, err := retry.Until(ctx, "Redis", func() (any, error) { return nil, a.check(ctx) }); err != nil {
			return nil, err
		}
		if _, err := retry.Until(ctx, "Redis", func() (any, error) { return nil, a.dropStale(ctx) }); err != nil {
			return nil, err
		}
		l.Every("check the status store", checkInterval, func() { report(a.check(ctx)) })
		return a.decide, nil
	}}
}

type aggregator struct {
	store   status.Store
	cluster string
	loop    *loop.Loop

	mark string
	// losses counts how often the store was found to have lost data.
	losses atomic.Uint64
}

// dropStale deletes the records of groups that were deleted while no aggregator ran. It also deletes those that are ahead of
// the log, which has then gone back. They would shut out every later write.
func (a *aggregator) dropStale(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	ids, err := a.store.GroupIDs(ctx)
	if err != nil {
		return err
	}
	// A record that can't be read is replaced by `drover replay --rebuild-status`, and must not stop the others.
	records, _ := a.store.Get(ctx, ids...)
	v := a.loop.View()
	if err := v.Sync(ctx); err != nil {
		return err
	}
	for _, id := range ids {
		entry := v.Get(id)
		ours := entry != nil && entry.Broken == nil && entry.Cluster == a.cluster
		if entry == nil || ours && (entry.Group.Deleted || records[id].Version > entry.Group.Version) {
			err = cmp.Or(err, a.store.Delete(ctx, id))
		}
	}
	return err
}

// check has every group written again if the store is empty, or has gone back to an older copy of itself.
func (a *aggregator) check(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	last := a.mark
	a.mark = rand.Text()
	found, err := a.store.SwapMark(ctx, a.cluster, a.mark)
	if err == nil && found != last && last != "" {
		a.loop.Logger().InfoContext(ctx, "the status store may have lost data; writing every group again")
		a.losses.Add(1)
		a.loop.WakeAll()
	}
	return err
}

func (a *aggregator) decide(s *loop.Step) {
	g := s.Group
	ordered := loop.Unguarded("the store ignores the counts of an older version, and nobody reads those of a deleted group")
	loop.Do(s, loop.Key{Action: "write the status", Subject: g.ID}, fmt.Sprint(a.losses.Load(), g.Version), ordered, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if g.Deleted {
			return a.store.Delete(ctx, g.ID)
		}
		return a.store.Put(ctx, g.ID, status.Record{Version: g.Version, Counts: g.Counts()})
	})
}
