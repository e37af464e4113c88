package libvirt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/digitalocean/go-libvirt"
)

// Check reports all that keeps a hypervisor from running the catalog's machines. It makes nothing.
func (p *Provider) Check(ctx context.Context) error {
	hosts := p.connectAll(ctx)
	defer hosts.close()
	var problems []error
	for _, h := range hosts {
		if h.unreachable != nil {
			problems = append(problems, h.unreachable)
			continue
		}
		problems = append(problems,
			h.withTimeout("check the emulator", h.checkEmulator),
			h.withTimeout("check the network", h.checkNetwork),
			h.withTimeout("check the storage", func() error { return p.checkImages(h) }))
	}
	return errors.Join(append(problems, p.checkPresets())...)
}

func (h *host) checkEmulator() error {
	_, err := h.rpc.ConnectGetDomainCapabilities(nil, libvirt.OptString{architecture}, libvirt.OptString{machineType}, libvirt.OptString{h.domainType()}, 0)
	switch {
	case !isRefusal(err):
		return err
	case h.config.GetSoftwareEmulation():
		return fmt.Errorf("it can't emulate %s (%w); install QEMU there", architecture, err)
	default:
		return fmt.Errorf("it has no KVM for %s (%w); turn that on, or set software_emulation", architecture, err)
	}
}

// checkNetwork checks that the network exists and runs. It skips a bridge, since libvirt can't list those on every system.
func (h *host) checkNetwork() error {
	if h.config.GetBridge() != "" {
		return nil
	}
	network, err := h.rpc.NetworkLookupByName(h.networkName())
	if hasCode(err, libvirt.ErrNoNetwork) {
		return misconfigured{fmt.Errorf("it has no network %q; create it, or set the hypervisor's network or bridge", h.networkName())}
	}
	if err != nil {
		return err
	}
	active, err := h.rpc.NetworkIsActive(network)
	if err == nil && active == 0 {
		return refusal{fmt.Errorf("network %q is not running; start it with `virsh net-start`", h.networkName())}
	}
	return err
}

func (p *Provider) checkImages(h *host) error {
	pool, err := h.openPool(h.poolName())
	if err != nil {
		return err
	}
	var problems []error
	for _, image := range p.catalog.GetImages() {
		_, err := pool.base(image.GetId(), 0)
		problems = append(problems, err)
	}
	return errors.Join(problems...)
}

func (p *Provider) checkPresets() error {
	var problems []error
	for _, platform := range p.catalog.GetPlatforms() {
		for _, preset := range platform.GetPresets() {
			if !slices.ContainsFunc(p.hypervisors, func(h *hypervisor) bool { return h.canHold(preset) }) {
				problems = append(problems, fmt.Errorf("preset %q is larger than every hypervisor; make it smaller, or raise their vcpus and memory_gibibytes", preset.GetName()))
			}
		}
	}
	return errors.Join(problems...)
}
