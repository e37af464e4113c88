package history

import (
	"context"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
)

// readersAtOnce bounds the memory of the histories that are being read, which the cache has yet to count.
const readersAtOnce = 3

// Limits bound a Cache. Beyond a limit, the cache gets slower or keeps fewer old points.
type Limits struct {
	// These are for all groups together. The group that was last asked about always stays.
	Groups, Bytes int
	// These are for each group.
	Points, CheckpointBytes, CommitBytes int
}

// DefaultLimits hold a group of 5,000 nodes and 50,000 commits, and many small ones.
var DefaultLimits = Limits{Groups: 64, Bytes: 64 << 20, Points: 3 * MaxPoints, CheckpointBytes: 20 << 20, CommitBytes: 16 << 20}

// Cache keeps the histories of the groups that were last asked about. It is safe for concurrent use.
type Cache struct {
	limits  Limits
	readers *semaphore.Weighted

	mu sync.Mutex
	// slots are ordered most recently used first.
	slots []*slot
}

type slot struct {
	id string
	// lock guards past. It is a semaphore so that a caller can give up waiting for it.
	lock *semaphore.Weighted
	past Past
	// size is guarded by the cache's mutex.
	size int
}

// NewCache returns an empty cache.
func NewCache(limits Limits) *Cache {
	return &Cache{limits: limits, readers: semaphore.NewWeighted(readersAtOnce)}
}

// Past returns a group's history up to at least the reader's end. What was read before an error is kept.
func (c *Cache) Past(ctx context.Context, r *Reader) (Past, error) {
	s, version := c.slot(r.id), r.end.Version
	if err := s.lock.Acquire(ctx, 1); err != nil {
		return Past{}, err
	}
	defer s.lock.Release(1)
	if s.past.reader == nil || s.past.reader.start.Version != r.start.Version {
		s.past = newPast(r, c.limits)
	}
	if s.past.Version() >= version {
		return s.past, nil
	}
	// A few new commits don't queue behind the whole histories of other groups.
	if version-s.past.Version() > firstStride {
		if err := c.readers.Acquire(ctx, 1); err != nil {
			return Past{}, err
		}
		defer c.readers.Release(1)
	}
	var err error
	for err == nil && s.past.Version() < version {
		s.past, err = s.past.foldNext(ctx)
	}
	c.resized(s, s.past.size())
	return s.past, err
}

func (c *Cache) slot(id string) *slot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &slot{id: id, lock: semaphore.NewWeighted(1)}
	if i := slices.IndexFunc(c.slots, func(s *slot) bool { return s.id == id }); i >= 0 {
		s = c.slots[i]
		c.slots = slices.Delete(c.slots, i, i+1)
	}
	c.slots = slices.Insert(c.slots, 0, s)
	c.evict()
	return s
}

func (c *Cache) resized(s *slot, size int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s.size = size
	c.evict()
}

func (c *Cache) evict() {
	total := 0
	for i, s := range c.slots {
		if total += s.size; i > 0 && (i >= c.limits.Groups || total > c.limits.Bytes) {
			c.slots = slices.Delete(c.slots, i, len(c.slots))
			return
		}
	}
}
