package libvirt

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/providers/claimstore"
)

// Stream holds the claims of all clusters.
var Stream = &claimstore.Stream{
	Name: "DROVER_LIBVIRT_CLAIMS", Description: "On which hypervisor Drover's libvirt provider has started each machine",
	Subjects: "drover.libvirt-claims.>",
}

// claim names the one domain that may be started for a request. Hypervisors know nothing of each other, so without it
// no machine could be made while any of them is down: an earlier try might have started one there.
//
// A claim matters only while a create may be repeated. It is never asked whether a machine exists, so a backup needs none.
type claim struct {
	Hypervisor string `json:"hypervisor"`
	UUID       string `json:"uuid"`
	// sequence is 0 if the request has no claim.
	sequence uint64
}

type claims struct {
	store   *claimstore.Store
	cluster string
}

func (c *claims) key(name string) string { return c.cluster + "." + name }

func (c *claims) read(ctx context.Context, name string) (claim, error) {
	data, sequence, err := c.store.Read(ctx, c.key(name))
	found := claim{sequence: sequence}
	if sequence != 0 {
		err = json.Unmarshal(data, &found)
	}
	if err != nil {
		c.store.Reset()
		return claim{}, fmt.Errorf("read the claim of %s from NATS: %w", name, err)
	}
	return found, nil
}

// replace gives the claim to this domain. It fails with claimstore.ErrConflict unless previous is still the latest.
func (c *claims) replace(ctx context.Context, previous claim, d *domain) (next claim, err error) {
	next = claim{Hypervisor: d.host.endpoint.String(), UUID: d.record.UUID}
	data, _ := json.Marshal(next)
	if next.sequence, err = c.store.Write(ctx, c.key(d.name()), data, previous.sequence); err != nil {
		return claim{}, fmt.Errorf("write the claim of %s to NATS: %w", d.name(), err)
	}
	return next, nil
}

// drop removes the request's claim, or with options only the one that they select.
func (c *claims) drop(ctx context.Context, name string, options ...jetstream.StreamPurgeOpt) error {
	// An invalid name has no claim, and NATS could read it as a wildcard.
	if !validName(name) {
		return nil
	}
	if err := c.store.Purge(ctx, c.key(name), options...); err != nil {
		c.store.Reset()
		return fmt.Errorf("remove the claim of %s from NATS: %w", name, err)
	}
	return nil
}
