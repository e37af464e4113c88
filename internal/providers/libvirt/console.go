package libvirt

import (
	"bytes"
	"context"

	"github.com/digitalocean/go-libvirt"

	"github.com/drover-project/drover/pkg/provider"
)

// consoleTail is how much of a console's log is searched. A whole boot prints less.
const consoleTail = 256 << 10

// JoinFailure implements provider.JoinWatcher. Only a domain that Drover made has a log of its console.
func (p *Provider) JoinFailure(ctx context.Context, name string) (string, error) {
	hosts := p.connectAll(ctx)
	defer hosts.close()
	d, err := hosts.find(name)
	if err != nil || d.record.VolumePrefix == "" {
		return "", err
	}
	var tail string
	err = d.host.withTimeout("read the console of "+name, func() (err error) {
		tail, err = d.readConsole()
		// Create may not have made the log yet.
		return ignoreCodes(err, libvirt.ErrNoStorageVol)
	})
	return provider.LastJoinFailure(tail), err
}

func (d *domain) readConsole() (string, error) {
	h := d.host
	pool, err := h.rpc.StoragePoolLookupByName(d.record.Pool)
	if err != nil {
		return "", err
	}
	log, err := h.rpc.StorageVolLookupByName(pool, d.record.consoleName())
	if err != nil {
		return "", err
	}
	_, _, size, err := h.rpc.StorageVolGetInfoFlags(log, uint32(libvirt.StorageVolGetPhysical))
	if err != nil || size == 0 {
		return "", err
	}
	var tail bytes.Buffer
	length := min(size, consoleTail)
	if err := h.interruptible(func() error { return h.rpc.StorageVolDownload(log, &tail, size-length, length, 0) }); err != nil {
		return "", err
	}
	return tail.String(), nil
}
