package sim

import (
	"errors"
	"maps"

	"github.com/drover-project/drover/pkg/provider"
)

const (
	quotaFile   = "quota.json"
	outagesFile = "outages.json"
	stockFile   = "stock.json"
)

// backend stores the machines, the quota, the outages and the stock. Call put and write only inside locked.
type backend interface {
	locked(change func() error) error
	// get returns a copy, which may share its Node and its Conditions.
	get(name string) (*record, error)
	put(r *record) error
	// remove keeps the record for getDeleted, for at least a day.
	remove(name string) error
	getDeleted(name string) (*record, error)
	// names returns the machines in a fixed order.
	names() ([]string, error)
	// read decodes what write has stored under the file's name, and leaves value unchanged if there is nothing.
	read(file string, value any) error
	write(file string, value any) error
}

type store struct{ backend }

func openStore(opts Options) (*store, error) {
	if opts.InMemory {
		return &store{&memory{}}, nil
	}
	onDisk, err := openFiles(opts.Dir)
	return &store{onDisk}, err
}

// quota returns nil if there is no limit.
func (s *store) quota() (machines *int64, err error) {
	err = s.read(quotaFile, &machines)
	return machines, err
}

func (s *store) outages() (outages, error) {
	ends := outages{}
	err := s.read(outagesFile, &ends)
	return ends, err
}

func (s *store) stock() (rules []StockRule, err error) {
	err = s.read(stockFile, &rules)
	return rules, err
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
