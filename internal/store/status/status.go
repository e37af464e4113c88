// Package status is the store of each group's status counts. It is a copy that can be thrown away at any time.
package status

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/drover-project/drover/internal/group"
)

// Record is a group's counts after one of its commits.
type Record struct {
	group.Counts

	Version uint64
}

// Store keeps the latest record of each group.
type Store interface {
	// Put writes a record, unless the store has one of a later version.
	Put(ctx context.Context, groupID string, record Record) error
	// Get returns the records that the store has of these groups.
	Get(ctx context.Context, groupIDs ...string) (map[string]Record, error)
	// GroupIDs returns the groups that the store has a record of.
	GroupIDs(ctx context.Context) ([]string, error)
	// Delete removes a group's record, if there is one.
	Delete(ctx context.Context, groupID string) error
	// SwapMark leaves a mark for a cluster and returns the one before it, or "". A writer that doesn't get its own
	// last mark back knows that the store has lost data.
	SwapMark(ctx context.Context, cluster, mark string) (string, error)
}

// Memory is a Store in a map. Its zero value is empty.
type Memory struct {
	mu      sync.Mutex
	records map[string]Record
	marks   sync.Map
}

// Put implements Store.
func (m *Memory) Put(_ context.Context, groupID string, record Record) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records == nil {
		m.records = map[string]Record{}
	}
	if record.Version >= m.records[groupID].Version {
		m.records[groupID] = record
	}
	return nil
}

// Get implements Store.
func (m *Memory) Get(_ context.Context, groupIDs ...string) (map[string]Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	found := map[string]Record{}
	for _, id := range groupIDs {
		if record, ok := m.records[id]; ok {
			found[id] = record
		}
	}
	return found, nil
}

// GroupIDs implements Store.
func (m *Memory) GroupIDs(context.Context) ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.records)), nil
}

// Delete implements Store.
func (m *Memory) Delete(_ context.Context, groupID string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.records, groupID)
	return nil
}

// SwapMark implements Store.
func (m *Memory) SwapMark(_ context.Context, cluster, mark string) (string, error) {
	previous, _ := m.marks.Swap(cluster, mark)
	text, _ := previous.(string)
	return text, nil
}

// Flush drops all data, to simulate a Redis that has lost it.
func (m *Memory) Flush() {
	m.mu.Lock()
	defer m.mu.Unlock()
	clear(m.records)
	m.marks.Clear()
}
