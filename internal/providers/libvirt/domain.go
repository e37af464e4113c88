package libvirt

import (
	"cmp"

	"github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"

	"github.com/drover-project/drover/pkg/provider"
)

// domain is one of a hypervisor's domains, whoever made it.
type domain struct {
	host *host
	ref  libvirt.Domain
	// definition is the one that it would next start with.
	definition *libvirtxml.Domain
	record     record
	// active is set if it has a QEMU process, even a paused one.
	active bool
}

func (h *host) readDomain(ref libvirt.Domain) (_ *domain, err error) {
	d := &domain{host: h, ref: ref, active: ref.ID >= 0}
	if d.definition, err = d.readXML(libvirt.DomainXMLInactive); err != nil {
		return nil, err
	}
	if d.record, err = recordOf(d.definition); err != nil {
		return nil, err
	}
	// A create or restart may have started it and cleared StartsBy since the list was made.
	if !d.active && d.managed() {
		d.active, err = d.isActive()
	}
	return d, err
}

func (d *domain) readXML(flags libvirt.DomainXMLFlags) (*libvirtxml.Domain, error) {
	text, err := d.host.rpc.DomainGetXMLDesc(d.ref, flags)
	if err != nil {
		return nil, err
	}
	definition := &libvirtxml.Domain{}
	return definition, definition.Unmarshal(text)
}

func (d *domain) isActive() (bool, error) {
	active, err := d.host.rpc.DomainIsActive(d.ref)
	return active == 1, err
}

// isPersistent is false for a transient domain, which ceases to exist when it stops.
func (d *domain) isPersistent() (bool, error) {
	persistent, err := d.host.rpc.DomainIsPersistent(d.ref)
	return persistent == 1, err
}

func (d *domain) name() string { return cmp.Or(d.record.Node, d.ref.Name) }

func (d *domain) managed() bool { return d.record.Node != "" }

// provisioned reports whether the domain is Drover's and has been started at least once.
func (d *domain) provisioned() bool { return d.managed() && (d.active || !d.record.Unfinished) }

// rank orders domains of one name by how likely each is to be the machine behind the Node.
func (d *domain) rank() int {
	switch {
	case !d.managed():
		return 0
	case !d.provisioned():
		return 1
	case !d.active:
		return 2
	default:
		return 3
	}
}

func (d *domain) providerID() string { return "libvirt://" + d.definition.UUID }

func (d *domain) machine() provider.Machine {
	return provider.Machine{Name: d.name(), ProviderID: d.providerID(), Tags: d.record.tags(), Stopped: !d.active && !d.record.aboutToStart()}
}

// editRecord changes the record in both the stored and the running definition, since a migration may carry either.
func (d *domain) editRecord(edit func(*record)) error {
	edited := d.record
	if edit(&edited); edited == d.record {
		return nil
	}
	written := false
	var err error
	for _, where := range []libvirt.DomainModificationImpact{libvirt.DomainAffectConfig, libvirt.DomainAffectLive} {
		err = d.host.rpc.DomainSetMetadata(d.ref, int32(libvirt.DomainMetadataElement),
			libvirt.OptString{edited.marshal()}, libvirt.OptString{"drover"}, libvirt.OptString{namespace}, where)
		written = written || err == nil
		// A stopped domain has no running definition, and a transient one has no stored one.
		if ignoreCodes(err, libvirt.ErrOperationInvalid) != nil {
			return err
		}
	}
	if !written {
		return err
	}
	d.record = edited
	return nil
}

// start boots the domain, and discards any saved memory. It succeeds if the domain already runs.
func (d *domain) start() error {
	_, err := d.host.rpc.DomainCreateWithFlags(d.ref, uint32(libvirt.DomainStartForceBoot))
	if hasCode(err, libvirt.ErrOperationInvalid) {
		if active, _ := d.isActive(); active {
			err = nil
		}
	}
	d.active = d.active || err == nil
	return err
}

// powerOff returns once the domain has no process.
func (d *domain) powerOff() error {
	err := d.host.rpc.DomainDestroy(d.ref)
	if hasCode(err, libvirt.ErrOperationInvalid) {
		if active, unknown := d.isActive(); unknown == nil && !active {
			err = nil
		}
	}
	d.active = d.active && err != nil
	return err
}
