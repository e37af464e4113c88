package simulation

import (
	"context"
	"sync"

	"github.com/drover-project/drover/internal/store/status"
)

// flakyStore is a status store that can be emptied or away.
type flakyStore struct {
	*status.Memory

	mu   sync.Mutex
	away bool
	// upset is closed and replaced whenever a fault begins or ends.
	upset chan struct{}
}

func (f *flakyStore) set(away, flushed bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.away = away; flushed {
		f.Flush()
	}
	close(f.upset)
	f.upset = make(chan struct{})
}

func (f *flakyStore) state() (upset <-chan struct{}, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.away {
		err = errDown
	}
	return f.upset, err
}

func (f *flakyStore) Put(ctx context.Context, groupID string, record status.Record) error {
	if _, err := f.state(); err != nil {
		return err
	}
	return f.Memory.Put(ctx, groupID, record)
}

func (f *flakyStore) Get(ctx context.Context, groupIDs ...string) (map[string]status.Record, error) {
	if _, err := f.state(); err != nil {
		return nil, err
	}
	return f.Memory.Get(ctx, groupIDs...)
}

func (f *flakyStore) Delete(ctx context.Context, groupID string) error {
	if _, err := f.state(); err != nil {
		return err
	}
	return f.Memory.Delete(ctx, groupID)
}

// linkedStore holds the aggregator's check of each second back until it could find something new. Hours of checks that
// find nothing would cost more than the rest of a story.
type linkedStore struct {
	*flakyStore

	*link
	checked <-chan struct{}
}

func (l *linkedStore) SwapMark(ctx context.Context, cluster, mark string) (_ string, err error) {
	if l.checked != nil {
		select {
		case <-l.checked:
			l.sim.yield(l.name, "checks the store")
		case <-l.life.Done():
			return "", l.life.Err()
		}
	}
	if l.checked, err = l.state(); err != nil {
		return "", err
	}
	return l.Memory.SwapMark(ctx, cluster, mark)
}
