package libvirt

import (
	"path"
	"time"

	"github.com/google/uuid"
	"libvirt.org/go/libvirtxml"

	"github.com/drover-project/drover/pkg/provider"
)

const (
	architecture = "x86_64"
	machineType  = "q35"

	// startTimeout is how long a domain that Drover is about to start is not reported as stopped. It matters only after a crash.
	startTimeout = 10 * time.Minute
)

func (h *hypervisor) domainType() string {
	if h.config.GetSoftwareEmulation() {
		return "qemu"
	}
	return "kvm"
}

// definitionFor describes a new domain whose volumes will be in poolDir.
func (h *hypervisor) definitionFor(request provider.Request, poolDir string) *libvirtxml.Domain {
	id := uuid.NewString()
	r := record{
		UUID: id, Node: request.Name, Pool: h.poolName(),
		// With part of the UUID in its name, no volume can be one that was there before.
		VolumePrefix: request.Name + "-" + id[:8],
		Unfinished:   true, StartsBy: time.Now().Add(startTimeout).Unix(),
	}
	r.setTags(request.Tags)

	disk := virtioDisk("vda", "qcow2", path.Join(poolDir, r.diskName()))
	disk.Boot, disk.Driver.Discard = &libvirtxml.DomainDeviceBoot{Order: 1}, "unmap"
	// The seed is a disk and not a CD-ROM, because some cloud kernels have no CD-ROM driver.
	seed := virtioDisk("vdb", "raw", path.Join(poolDir, r.seedName()))
	seed.ReadOnly = &libvirtxml.DomainDiskReadOnly{}

	definition := &libvirtxml.Domain{
		Type: h.domainType(), Name: request.Name, UUID: id, Metadata: &libvirtxml.DomainMetadata{XML: r.marshal()},
		VCPU:     &libvirtxml.DomainVCPU{Value: uint(request.Preset.GetVcpus())},
		Memory:   &libvirtxml.DomainMemory{Value: uint(request.Preset.GetMemoryGibibytes()), Unit: "GiB"},
		OS:       &libvirtxml.DomainOS{Type: &libvirtxml.DomainOSType{Type: "hvm", Arch: architecture, Machine: machineType}},
		Features: &libvirtxml.DomainFeatureList{ACPI: &libvirtxml.DomainFeature{}, APIC: &libvirtxml.DomainFeatureAPIC{}},
		Devices: &libvirtxml.DomainDeviceList{
			Disks:      []libvirtxml.DomainDisk{disk, seed},
			Interfaces: []libvirtxml.DomainInterface{{Source: h.interfaceSource(), Model: &libvirtxml.DomainInterfaceModel{Type: "virtio"}}},
			RNGs: []libvirtxml.DomainRNG{{
				Model: "virtio", Backend: &libvirtxml.DomainRNGBackend{Random: &libvirtxml.DomainRNGBackendRandom{Device: "/dev/urandom"}},
			}},
			Serials: []libvirtxml.DomainSerial{{
				Source: &libvirtxml.DomainChardevSource{Pty: &libvirtxml.DomainChardevSourcePty{}},
				Log:    &libvirtxml.DomainChardevLog{File: path.Join(poolDir, r.consoleName()), Append: "on"},
			}},
			// Nobody sees it, but the boot loader of some cloud images fails without a display adapter.
			Videos: []libvirtxml.DomainVideo{{Model: libvirtxml.DomainVideoModel{Type: "vga"}}},
		},
	}
	if !h.config.GetSoftwareEmulation() {
		// QEMU's default CPU lacks instructions that current distributions need.
		definition.CPU = &libvirtxml.DomainCPU{Mode: "host-passthrough"}
	}
	return definition
}

// virtioDisk names a file and not a volume, which libvirt's AppArmor profiles would not cover.
func virtioDisk(device, format, file string) libvirtxml.DomainDisk {
	return libvirtxml.DomainDisk{
		Device: "disk", Driver: &libvirtxml.DomainDiskDriver{Name: "qemu", Type: format},
		Source: &libvirtxml.DomainDiskSource{File: &libvirtxml.DomainDiskSourceFile{File: file}},
		Target: &libvirtxml.DomainDiskTarget{Dev: device, Bus: "virtio"},
	}
}

func (h *hypervisor) interfaceSource() *libvirtxml.DomainInterfaceSource {
	if bridge := h.config.GetBridge(); bridge != "" {
		return &libvirtxml.DomainInterfaceSource{Bridge: &libvirtxml.DomainInterfaceSourceBridge{Bridge: bridge}}
	}
	return &libvirtxml.DomainInterfaceSource{Network: &libvirtxml.DomainInterfaceSourceNetwork{Network: h.networkName()}}
}
