package libvirt

import (
	"slices"

	"libvirt.org/go/libvirtxml"
)

// bootDiskPath returns the path of the boot disk, or "" if that is uncertain or the disk may be shared.
func (h *host) bootDiskPath(definition *libvirtxml.Domain) (string, error) {
	disk := bootDisk(definition)
	if disk == nil || disk.ReadOnly != nil || disk.Shareable != nil || disk.Transient != nil {
		return "", nil
	}
	return h.pathOf(disk.Source)
}

// bootDisk returns nil if the domain may boot from something else, such as the network. Its first disk could then hold data.
// A CD-ROM that comes first is taken to be an installer's or cloud-init's.
func bootDisk(definition *libvirtxml.Domain) *libvirtxml.DomainDisk {
	disks := slices.DeleteFunc(slices.Clone(disksOf(definition)), func(disk libvirtxml.DomainDisk) bool { return disk.Device != "disk" })
	if len(disks) == 0 || definition.OS == nil || definition.OS.Kernel != "" {
		return nil
	}
	if len(definition.OS.BootDevices) == 0 {
		return firstByBootOrder(disks, definition.Devices)
	}
	kinds := slices.DeleteFunc(slices.Clone(definition.OS.BootDevices), func(device libvirtxml.DomainBootDevice) bool { return device.Dev == "cdrom" })
	// libvirt sorts the disks of one bus, and boots the first. Between buses, the order is easily mistaken.
	onOtherBus := func(disk libvirtxml.DomainDisk) bool { return disk.Target.Bus != disks[0].Target.Bus }
	if len(kinds) == 0 || kinds[0].Dev != "hd" || slices.ContainsFunc(disks, onOtherBus) {
		return nil
	}
	return &disks[0]
}

func firstByBootOrder(disks []libvirtxml.DomainDisk, devices *libvirtxml.DomainDeviceList) (first *libvirtxml.DomainDisk) {
	for i, disk := range disks {
		if disk.Boot != nil && (first == nil || disk.Boot.Order < first.Boot.Order) {
			first = &disks[i]
		}
	}
	if first == nil {
		return nil
	}
	earlier := func(boot *libvirtxml.DomainDeviceBoot) bool { return boot != nil && boot.Order < first.Boot.Order }
	if slices.ContainsFunc(devices.Interfaces, func(nic libvirtxml.DomainInterface) bool { return earlier(nic.Boot) }) ||
		slices.ContainsFunc(devices.Hostdevs, func(device libvirtxml.DomainHostdev) bool { return earlier(device.Boot) }) ||
		slices.ContainsFunc(devices.Disks, func(disk libvirtxml.DomainDisk) bool { return disk.Device == "lun" && earlier(disk.Boot) }) {
		return nil
	}
	return first
}
