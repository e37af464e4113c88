package sim

import (
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/drover-project/drover/pkg/provider"
)

// memory keeps nothing beyond its process.
type memory struct {
	changing sync.Mutex

	mu      sync.Mutex
	records map[string]record
	limit   *int64
	ends    outages
}

func (m *memory) locked(change func() error) error {
	m.changing.Lock()
	defer m.changing.Unlock()
	return change()
}

func (m *memory) get(name string) (*record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	r, found := m.records[name]
	if !found {
		return nil, fmt.Errorf("%s: %w", name, provider.ErrNotFound)
	}
	return &r, nil
}

func (m *memory) put(r *record) error { return m.set(func() { m.records[r.Node.Name] = *r }) }

func (m *memory) remove(name string) error {
	return m.locked(func() error { return m.set(func() { delete(m.records, name) }) })
}

func (m *memory) names() ([]string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Sorted(maps.Keys(m.records)), nil
}

func (m *memory) quota() (*int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.limit, nil
}

func (m *memory) setQuota(machines *int64) error { return m.set(func() { m.limit = machines }) }

func (m *memory) outages() (outages, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return maps.Clone(m.ends), nil
}

func (m *memory) setOutages(ends outages) error { return m.set(func() { m.ends = ends }) }

func (m *memory) set(change func()) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	change()
	return nil
}
