package sim

import (
	"errors"
	"maps"

	"github.com/drover-project/drover/pkg/provider"
)

// shelf is where the machines, the quota and the outages are kept. Put and the setters need its lock.
type shelf interface {
	locked(change func() error) error
	// get returns a copy, which may share its Node and its Conditions.
	get(name string) (*record, error)
	put(r *record) error
	remove(name string) error
	names() ([]string, error)
	// quota returns nil where there is no limit.
	quota() (*int64, error)
	setQuota(machines *int64) error
	outages() (outages, error)
	setOutages(ends outages) error
}

type store struct{ shelf }

func openStore(opts Options) (*store, error) {
	if opts.InMemory {
		return &store{&memory{records: map[string]record{}, ends: outages{}}}, nil
	}
	onDisk, err := openFiles(opts.Dir)
	return &store{onDisk}, err
}

// update changes a machine, unless change fails.
func (s *store) update(name string, change func(*record) error) error {
	return s.locked(func() error {
		r, err := s.get(name)
		if err != nil {
			return err
		}
		r.Node, r.Conditions = r.Node.DeepCopy(), maps.Clone(r.Conditions)
		if err := change(r); err != nil {
			return err
		}
		return s.put(r)
	})
}

func ignoreGone(err error) error {
	if errors.Is(err, provider.ErrNotFound) {
		return nil
	}
	return err
}

func (s *store) all() ([]*record, error) {
	names, err := s.names()
	if err != nil {
		return nil, err
	}
	var records []*record
	for _, name := range names {
		r, err := s.get(name)
		if errors.Is(err, provider.ErrNotFound) {
			continue
		}
		if err != nil {
			return nil, err
		}
		records = append(records, r)
	}
	return records, nil
}
