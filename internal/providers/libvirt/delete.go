package libvirt

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"

	"github.com/digitalocean/go-libvirt"

	"github.com/drover-project/drover/pkg/provider"
)

// Delete implements provider.Provider.
func (p *Provider) Delete(ctx context.Context, name string) error {
	return p.withMachineLock(ctx, name, func(hosts fleet) error {
		d, err := hosts.findOwn(name)
		if err == nil {
			err = hosts.removeLeftovers(d)
		}
		if err == nil {
			err = d.remove(hosts)
		}
		if err != nil && !errors.Is(err, provider.ErrNotFound) {
			return err
		}
		return p.claims.drop(ctx, name)
	})
}

// removeLeftovers removes the domains that other tries have defined for the same request, and never started.
func (f fleet) removeLeftovers(machine *domain) error {
	for _, d := range f.named(machine.name()) {
		if d.managed() && !d.provisioned() && d.record.UUID != machine.record.UUID {
			if err := d.remove(f); err != nil {
				return err
			}
		}
	}
	return nil
}

// remove undefines the domain last, so that after a crash its record still names the volumes that are left.
func (d *domain) remove(hosts fleet) error {
	const undefineFlags = libvirt.DomainUndefineManagedSave | libvirt.DomainUndefineSnapshotsMetadata |
		libvirt.DomainUndefineCheckpointsMetadata | libvirt.DomainUndefineNvram
	h, action := d.host, "delete "+d.name()
	// Without autostart, a reboot of the hypervisor can't bring it back. A transient domain has none to turn off.
	if err := ignoreCodes(h.rpc.DomainSetAutostart(d.ref, 0), libvirt.ErrNoDomain, libvirt.ErrOperationInvalid); err != nil {
		return h.wrapError(action, err)
	}
	if err := ignoreCodes(d.powerOff(), libvirt.ErrNoDomain); err != nil {
		return h.wrapError(action, err)
	}
	if err := errors.Join(d.removeOwnVolumes(), d.removeAdoptedDisk(hosts)); err != nil {
		return h.wrapError(action, err)
	}
	return h.wrapError(action, ignoreCodes(h.rpc.DomainUndefineFlags(d.ref, undefineFlags), libvirt.ErrNoDomain))
}

// removeOwnVolumes deletes the volumes that the record names. Other attached disks are not Drover's.
func (d *domain) removeOwnVolumes() error {
	if d.record.VolumePrefix == "" {
		return nil
	}
	h := d.host
	pool, err := h.openPool(d.record.Pool)
	if err != nil {
		return err
	}
	if err := h.refreshPool(pool.ref); err != nil {
		return err
	}
	volumes, _, err := h.rpc.StoragePoolListAllVolumes(pool.ref, 1, 0)
	if err != nil {
		return err
	}
	used, err := h.diskUse(d)
	if err != nil {
		return err
	}
	for _, volume := range volumes {
		if !d.record.ownsVolume(volume.Name) {
			continue
		}
		if file := path.Join(pool.dir, volume.Name); used.by[file] != "" {
			d.logKeptDisk(file, used.by[file]+" uses it")
		} else if err := ignoreCodes(h.rpc.StorageVolDelete(volume, 0), libvirt.ErrNoStorageVol); err != nil {
			return err
		}
	}
	return nil
}

// removeAdoptedDisk keeps the disk if there is any doubt, since Drover did not make it.
func (d *domain) removeAdoptedDisk(hosts fleet) error {
	if d.record.BootDisk == "" {
		return nil
	}
	volume, reason, err := d.adoptedVolume()
	if err == nil && reason == "" {
		reason, err = hosts.reasonToKeep(d)
	}
	if err != nil {
		return err
	}
	if reason != "" {
		d.logKeptDisk(d.record.BootDisk, reason)
		return nil
	}
	return ignoreCodes(d.host.rpc.StorageVolDelete(volume, 0), libvirt.ErrNoStorageVol)
}

// adoptedVolume returns the volume of the recorded boot disk, or a reason to leave the disk alone.
func (d *domain) adoptedVolume() (volume libvirt.StorageVol, reason string, err error) {
	h, file := d.host, d.record.BootDisk
	current, err := h.bootDiskPath(d.definition)
	if err != nil || current != file {
		return volume, "it is no longer the domain's boot disk", err
	}
	pools, _, err := h.rpc.ConnectListAllStoragePools(1, libvirt.ConnectListStoragePoolsActive)
	if err != nil {
		return volume, "", err
	}
	for _, ref := range pools {
		details, err := h.readPool(ref)
		if err != nil {
			return volume, "", err
		}
		// In other types of pool, a volume is a whole device or a partition.
		if path.Clean(details.Target.Path) != path.Dir(file) || details.Type != "logical" && !slices.Contains(filePools, details.Type) {
			continue
		}
		if err := h.refreshPool(ref); err != nil {
			return volume, "", err
		}
		if volume, err = h.rpc.StorageVolLookupByName(ref, path.Base(file)); !hasCode(err, libvirt.ErrNoStorageVol) {
			return volume, "", err
		}
	}
	return volume, "it is in no running pool of files or logical volumes", nil
}

// reasonToKeep asks every hypervisor about an adopted domain's boot disk, because they may share their storage.
func (f fleet) reasonToKeep(d *domain) (string, error) {
	f.refresh()
	if err := f.unreachableError(); err != nil {
		return "", fmt.Errorf("it is stopped, but a domain on another hypervisor may use its disk: %w", err)
	}
	for _, h := range f {
		used, err := h.diskUse(d)
		switch {
		case err != nil:
			return "", h.wrapError("find the disks in use", err)
		case used.by[d.record.BootDisk] != "":
			return fmt.Sprintf("%s on %s uses it", used.by[d.record.BootDisk], h.endpoint), nil
		case used.unknown != "":
			return fmt.Sprintf("%s on %s has a disk outside the running pools, which may be backed by it", used.unknown, h.endpoint), nil
		}
	}
	return "", nil
}

func (d *domain) logKeptDisk(file, reason string) {
	slog.WarnContext(d.host.connCtx, "a deleted machine's disk is left alone", "machine", d.name(), "hypervisor", d.host.endpoint.String(), "disk", file, "reason", reason)
}
