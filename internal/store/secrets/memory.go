package secrets

import (
	"context"
	"strings"
	"sync"
)

// InMemory returns a store that keeps nothing beyond its process, for running services in virtual time.
func InMemory(keys ...Key) *Store { return &Store{backend: &memory{}, keys: keys} }

type memory struct{ sealed sync.Map }

func (m *memory) put(_ context.Context, name string, sealed []byte) error {
	m.sealed.Store(name, sealed)
	return nil
}

func (m *memory) get(_ context.Context, name string) ([]byte, error) {
	if sealed, found := m.sealed.Load(name); found {
		return sealed.([]byte), nil
	}
	return nil, ErrMissing
}

func (m *memory) forget(_ context.Context, groupID string) error {
	for name := range m.sealed.Range {
		if strings.HasPrefix(name.(string), groupID+".") {
			m.sealed.Delete(name)
		}
	}
	return nil
}

func (m *memory) names(context.Context) (names []string, _ error) {
	for name := range m.sealed.Range {
		names = append(names, name.(string))
	}
	return names, nil
}
