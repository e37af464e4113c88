package libvirt

import (
	"path"

	"github.com/digitalocean/go-libvirt"
	"libvirt.org/go/libvirtxml"
)

// diskUse is what a hypervisor's domains and volumes depend on.
type diskUse struct {
	// by names one user of each path, such as "domain db".
	by map[string]string
	// unknown names a domain whose backing files can't all be determined, if there is one.
	unknown string
}

// diskUse finds the files that the hypervisor's volumes and domains use, apart from one domain.
func (h *host) diskUse(except *domain) (diskUse, error) {
	used := diskUse{by: map[string]string{}}
	volumes, err := h.volumesByPath()
	if err != nil {
		return used, err
	}
	for _, volume := range volumes {
		if backing := volume.BackingStore; backing != nil {
			used.by[path.Clean(backing.Path)] = "volume " + volume.Name
		}
	}
	for _, d := range h.domains {
		if h == except.host && d.ref.UUID == except.ref.UUID {
			continue
		}
		if err := used.add(d, volumes); ignoreCodes(err, libvirt.ErrNoDomain) != nil {
			return used, err
		}
	}
	return used, nil
}

func (u *diskUse) add(d *domain, volumes map[string]*libvirtxml.StorageVolume) error {
	user, running := "domain "+d.ref.Name, map[string]bool{}
	if d.active {
		live, err := d.readXML(0)
		if err != nil {
			return err
		}
		// A running domain's definition lists all backing files.
		for _, disk := range disksOf(live) {
			for layer := (&libvirtxml.DomainDiskBackingStore{Source: disk.Source, BackingStore: disk.BackingStore}); layer != nil; layer = layer.BackingStore {
				file, err := d.host.pathOf(layer.Source)
				if err != nil {
					return err
				}
				u.by[file], running[file] = user, true
			}
		}
	}
	for _, disk := range disksOf(d.definition) {
		file, err := d.host.pathOf(disk.Source)
		if err != nil {
			return err
		}
		u.by[file] = user
		raw := disk.Driver == nil || disk.Driver.Type == "" || disk.Driver.Type == "raw"
		if file != "" && !raw && !running[file] && !chainIsKnown(file, volumes) {
			u.unknown = user
		}
	}
	return nil
}

// chainIsKnown reports whether every backing file of an image is a volume of a running pool.
func chainIsKnown(file string, volumes map[string]*libvirtxml.StorageVolume) bool {
	// The limit guards against a cycle.
	for range len(volumes) {
		volume := volumes[file]
		if volume == nil {
			return false
		}
		backing := volume.BackingStore
		if backing == nil || backing.Format != nil && backing.Format.Type == "raw" {
			return true
		}
		file = path.Clean(backing.Path)
	}
	return false
}

// volumesByPath returns the volumes of all running pools.
func (h *host) volumesByPath() (map[string]*libvirtxml.StorageVolume, error) {
	pools, _, err := h.rpc.ConnectListAllStoragePools(1, libvirt.ConnectListStoragePoolsActive)
	if err != nil {
		return nil, err
	}
	volumes := map[string]*libvirtxml.StorageVolume{}
	for _, pool := range pools {
		refs, _, err := h.rpc.StoragePoolListAllVolumes(pool, 1, 0)
		if err != nil {
			return nil, err
		}
		for _, ref := range refs {
			// A volume that libvirt can't read is like one outside the pools. It must not hold up every deletion.
			if volume, err := h.readVolume(ref); err == nil {
				volumes[path.Clean(volume.Target.Path)] = volume
			} else if !isRefusal(err) {
				return nil, err
			}
		}
	}
	return volumes, nil
}

// pathOf returns "" for a source that has no path on the hypervisor, such as a network disk.
func (h *host) pathOf(source *libvirtxml.DomainDiskSource) (file string, err error) {
	switch {
	case source == nil:
	case source.File != nil:
		file = source.File.File
	case source.Block != nil:
		file = source.Block.Dev
	case source.Volume != nil:
		file, err = h.volumePath(source.Volume.Pool, source.Volume.Volume)
	}
	if file == "" {
		return "", err
	}
	return path.Clean(file), nil
}

func (h *host) volumePath(poolName, name string) (string, error) {
	pool, err := h.rpc.StoragePoolLookupByName(poolName)
	if err != nil {
		return "", ignoreCodes(err, libvirt.ErrNoStoragePool)
	}
	volume, err := h.rpc.StorageVolLookupByName(pool, name)
	if err == nil {
		return h.rpc.StorageVolGetPath(volume)
	}
	if !hasCode(err, libvirt.ErrNoStorageVol, libvirt.ErrOperationInvalid) {
		return "", err
	}
	// The pool is not running, or has yet to notice the file.
	details, err := h.readPool(pool)
	if err != nil {
		return "", err
	}
	return path.Join(details.Target.Path, name), nil
}

func disksOf(definition *libvirtxml.Domain) []libvirtxml.DomainDisk {
	if definition.Devices == nil {
		return nil
	}
	return definition.Devices.Disks
}
