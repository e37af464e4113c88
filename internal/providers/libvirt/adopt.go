package libvirt

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"github.com/drover-project/drover/pkg/provider"
)

// Adopt implements provider.Adopter. It finds the domain by the Node's system UUID, and changes only its metadata.
func (p *Provider) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (machine provider.Machine, err error) {
	id, err := uuid.Parse(node.SystemUUID)
	if err != nil {
		return machine, fmt.Errorf("%w: Node %s reports no system UUID", provider.ErrNotFound, node.Name)
	}
	err = p.withMachineLock(ctx, node.Name, func(hosts fleet) error {
		unlock, err := p.locks.Lock(ctx, fleetLock{})
		if err != nil {
			return err
		}
		defer unlock()
		hosts.refresh()
		d, err := hosts.adoptable(node.Name, id, tags)
		if err != nil {
			return err
		}
		if err := d.host.withTimeout("adopt "+d.ref.Name, func() error { return d.adopt(node.Name, tags) }); err != nil {
			return err
		}
		machine = d.machine()
		return nil
	})
	return machine, err
}

// adoptable returns the one domain with this system UUID, if it may take the name and the tags.
func (f fleet) adoptable(name string, id uuid.UUID, tags provider.Tags) (*domain, error) {
	found := f.domains(func(d *domain) bool { return hasSystemUUID(d.definition, id) })
	if len(found) == 1 && found[0].record.Node == name && found[0].record.tags() == tags {
		return found[0], nil
	}
	if err := f.unreachableError(); err != nil {
		return nil, fmt.Errorf("the system UUID of Node %s may belong to a domain on a hypervisor that can't be reached: %w", name, err)
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("%w: %d domains have the system UUID of Node %s", provider.ErrNotFound, len(found), name)
	}
	d := found[0]
	if d.record.tags() != (provider.Tags{}) {
		return nil, fmt.Errorf("%w: domain %s on %s has other tags", provider.ErrNotFound, d.ref.Name, d.host.endpoint)
	}
	if slices.ContainsFunc(f.named(name), func(other *domain) bool { return other != d && other.managed() }) {
		return nil, fmt.Errorf("%w: Drover knows another domain as %s", provider.ErrNotFound, name)
	}
	return d, nil
}

// hasSystemUUID also accepts the first three fields in reverse byte order. SMBIOS changed their order in version 2.6,
// and firmware and kernels disagree on older machine types.
func hasSystemUUID(definition *libvirtxml.Domain, id uuid.UUID) bool {
	swapped := id
	slices.Reverse(swapped[0:4])
	slices.Reverse(swapped[4:6])
	slices.Reverse(swapped[6:8])
	shown := definition.UUID
	if definition.HWUUID != "" {
		shown = definition.HWUUID
	}
	return shown == id.String() || shown == swapped.String()
}

func (d *domain) adopt(name string, tags provider.Tags) error {
	persistent, err := d.isPersistent()
	if err != nil {
		return err
	}
	if !persistent {
		return fmt.Errorf("%w: the domain is transient, so a restart would end it; make it persistent with `virsh define`", provider.ErrNotFound)
	}
	adopted := d.record
	if adopted.VolumePrefix == "" {
		// A running domain's live definition shows the disk that it booted from.
		current, err := d.readXML(0)
		if err != nil {
			return err
		}
		if adopted.BootDisk, err = d.host.bootDiskPath(current); err != nil {
			return err
		}
	}
	adopted.UUID, adopted.Node = d.definition.UUID, name
	adopted.setTags(tags)
	return d.editRecord(func(r *record) { *r = adopted })
}
