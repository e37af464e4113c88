package libvirt

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/digitalocean/go-libvirt"
	"k8s.io/apimachinery/pkg/util/wait"
	"libvirt.org/go/libvirtxml"
)

// filePools are the types of pool whose volumes are files in a folder.
var filePools = []string{"dir", "fs", "netfs"}

// pool is a running storage pool of files.
type pool struct {
	host *host
	ref  libvirt.StoragePool
	dir  string
}

func (h *host) openPool(name string) (*pool, error) {
	ref, err := h.rpc.StoragePoolLookupByName(name)
	if hasCode(err, libvirt.ErrNoStoragePool) {
		return nil, misconfigured{fmt.Errorf("it has no storage pool %q; create it, or correct the hypervisor's pool", name)}
	}
	if err != nil {
		return nil, err
	}
	details, err := h.readPool(ref)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(filePools, details.Type) {
		return nil, misconfigured{fmt.Errorf("storage pool %q has the type %s, which holds no qcow2 files; use one of %s", name, details.Type, strings.Join(filePools, ", "))}
	}
	active, err := h.rpc.StoragePoolIsActive(ref)
	if err == nil && active == 0 {
		err = refusal{fmt.Errorf("storage pool %q is not running; start it with `virsh pool-start`", name)}
	}
	return &pool{h, ref, details.Target.Path}, err
}

func (h *host) readPool(ref libvirt.StoragePool) (*libvirtxml.StoragePool, error) {
	text, err := h.rpc.StoragePoolGetXMLDesc(ref, 0)
	if err != nil {
		return nil, err
	}
	details := &libvirtxml.StoragePool{Target: &libvirtxml.StoragePoolTarget{}}
	return details, details.Unmarshal(text)
}

func (h *host) readVolume(ref libvirt.StorageVol) (*libvirtxml.StorageVolume, error) {
	text, err := h.rpc.StorageVolGetXMLDesc(ref, 0)
	if err != nil {
		return nil, err
	}
	details := &libvirtxml.StorageVolume{
		Capacity: &libvirtxml.StorageVolumeSize{},
		Target:   &libvirtxml.StorageVolumeTarget{Format: &libvirtxml.StorageVolumeTargetFormat{}},
	}
	return details, details.Unmarshal(text)
}

// refreshPool has a pool notice files that were not made through it. libvirt refuses that while it is making a volume there.
func (h *host) refreshPool(ref libvirt.StoragePool) (err error) {
	_ = wait.PollUntilContextTimeout(h.connCtx, pollInterval, h.timeout/2, true, func(context.Context) (bool, error) {
		err = h.rpc.StoragePoolRefresh(ref, 0)
		return err == nil || !strings.Contains(err.Error(), "asynchronous jobs"), nil
	})
	return err
}

// base returns the base image of this name, if a disk of diskBytes can be made from it. 0 stands for the image's own size.
func (p *pool) base(name string, diskBytes int64) (*libvirtxml.StorageVolume, error) {
	ref, err := p.host.rpc.StorageVolLookupByName(p.ref, name)
	if hasCode(err, libvirt.ErrNoStorageVol) {
		if err = p.host.refreshPool(p.ref); err == nil {
			ref, err = p.host.rpc.StorageVolLookupByName(p.ref, name)
		}
	}
	if hasCode(err, libvirt.ErrNoStorageVol) {
		return nil, misconfigured{fmt.Errorf("storage pool %q has no volume %q; copy the base image there, or correct the image's id in the catalog", p.ref.Name, name)}
	}
	if err != nil {
		return nil, err
	}
	base, err := p.host.readVolume(ref)
	if err != nil {
		return nil, err
	}
	if format := base.Target.Format.Type; format != "raw" && format != "qcow2" {
		return nil, misconfigured{fmt.Errorf("base image %q has the format %s; convert it to raw or qcow2", name, format)}
	}
	if diskBytes != 0 && uint64(diskBytes) < base.Capacity.Value {
		return nil, misconfigured{fmt.Errorf("base image %q has %d bytes, and boot_disk only %d; make boot_disk larger", name, base.Capacity.Value, diskBytes)}
	}
	return base, nil
}

// createDisk makes a copy-on-write disk.
func (p *pool) createDisk(name, baseName string, size int64) error {
	base, err := p.base(baseName, size)
	if err != nil {
		return err
	}
	disk := privateVolume(name, "qcow2", max(uint64(size), base.Capacity.Value))
	// Older releases of libvirt default to a version of qcow2 that can't give space back.
	disk.Target.Compat = "1.1"
	disk.BackingStore = &libvirtxml.StorageVolumeBackingStore{Path: base.Target.Path, Format: base.Target.Format}
	_, err = p.create(disk)
	return err
}

func (p *pool) createFile(name string, content []byte) error {
	ref, err := p.create(privateVolume(name, "raw", uint64(len(content))))
	if err != nil || len(content) == 0 {
		return err
	}
	return p.host.interruptible(func() error {
		return p.host.rpc.StorageVolUpload(ref, bytes.NewReader(content), 0, uint64(len(content)), 0)
	})
}

// create returns the volume of that name if there is one.
func (p *pool) create(volume *libvirtxml.StorageVolume) (libvirt.StorageVol, error) {
	text, err := volume.Marshal()
	if err != nil {
		return libvirt.StorageVol{}, err
	}
	ref, err := p.host.rpc.StorageVolCreateXML(p.ref, text, 0)
	if hasCode(err, libvirt.ErrStorageVolExist) {
		return p.host.rpc.StorageVolLookupByName(p.ref, volume.Name)
	}
	return ref, err
}

// privateVolume can be read only by libvirt, and by QEMU while the domain runs.
func privateVolume(name, format string, size uint64) *libvirtxml.StorageVolume {
	return &libvirtxml.StorageVolume{
		Name: name, Capacity: &libvirtxml.StorageVolumeSize{Value: size}, Allocation: &libvirtxml.StorageVolumeSize{},
		Target: &libvirtxml.StorageVolumeTarget{
			Format: &libvirtxml.StorageVolumeTargetFormat{Type: format}, Permissions: &libvirtxml.StorageVolumeTargetPermissions{Mode: "0600"},
		},
	}
}
