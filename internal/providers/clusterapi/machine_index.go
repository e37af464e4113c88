package clusterapi

import (
	"context"
	"time"
)

// indexLifetime bounds how long a second Machine with the same provider ID can go unnoticed.
const indexLifetime = time.Minute

// machineIndex lets the adoptions of many Nodes share one list. The API server can't select Machines by provider ID, and a
// list of 1,000 takes 30 MB of memory.
type machineIndex struct {
	listedAt time.Time
	// names is by provider ID.
	names map[string][]string
}

// machinesWithID returns the Machines that have a provider ID. Only a new list can say that they are none, or several.
func (p *Provider) machinesWithID(ctx context.Context, id string) (found []*object, err error) {
	if id == "" {
		return nil, nil
	}
	unlock, err := p.indexLock.Lock(ctx, &p.index)
	if err != nil {
		return nil, err
	}
	defer unlock()

	if names := p.index.names[id]; len(names) == 1 && time.Since(p.index.listedAt) < indexLifetime {
		if machine, _ := read(ctx, p.machines, names[0]); machine != nil && text(machine.Object, "spec.providerID") == id {
			return []*object{machine}, nil
		}
	}
	machines, err := p.listMachines(ctx, nil)
	if err != nil {
		return nil, err
	}
	p.index = machineIndex{listedAt: time.Now(), names: map[string][]string{}}
	for _, machine := range machines {
		own := text(machine.Object, "spec.providerID")
		p.index.names[own] = append(p.index.names[own], machine.GetName())
		if own == id {
			found = append(found, &machine)
		}
	}
	return found, nil
}
