package sim

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	"github.com/drover-project/drover/pkg/provider"
)

// memory is the backend for machines that need not outlive the process.
type memory struct {
	mu sync.Mutex
	// records has a record for each machine's name, and files has JSON for each file's name.
	records, deleted, files sync.Map
}

func (m *memory) locked(change func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	return change()
}

func (m *memory) get(name string) (*record, error) { return load(&m.records, name) }

func (m *memory) getDeleted(name string) (*record, error) { return load(&m.deleted, name) }

func load(records *sync.Map, name string) (*record, error) {
	r, found := records.Load(name)
	if !found {
		return nil, fmt.Errorf("%s: %w", name, provider.ErrNotFound)
	}
	return new(r.(record)), nil
}

func (m *memory) put(r *record) error {
	m.records.Store(r.Node.Name, *r)
	return nil
}

func (m *memory) remove(name string) error {
	return m.locked(func() error {
		if r, found := m.records.LoadAndDelete(name); found {
			m.deleted.Store(name, r)
		}
		return nil
	})
}

func (m *memory) names() (names []string, _ error) {
	for name := range m.records.Range {
		names = append(names, name.(string))
	}
	slices.Sort(names)
	return names, nil
}

func (m *memory) read(file string, value any) error {
	if data, found := m.files.Load(file); found {
		return json.Unmarshal(data.([]byte), value)
	}
	return nil
}

func (m *memory) write(file string, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		m.files.Store(file, data)
	}
	return err
}
