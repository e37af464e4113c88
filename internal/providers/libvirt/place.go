package libvirt

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/digitalocean/go-libvirt"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// maxRefusalsShown keeps an error short enough for a group's status.
const maxRefusalsShown = 3

// refusal is a reason why one hypervisor can't take a machine now.
type refusal struct{ error }

// misconfigured is a reason why a hypervisor can't take a machine until somebody changes it or the configuration.
type misconfigured struct{ error }

// isRefusal reports whether the hypervisor certainly did not do what was asked. After any other error, it may have.
func isRefusal(err error) bool {
	_, answered := errors.AsType[libvirt.Error](err)
	_, refused := errors.AsType[refusal](err)
	return answered || refused || isMisconfigured(err)
}

func isMisconfigured(err error) bool {
	_, is := errors.AsType[misconfigured](err)
	return is
}

// capacity has its memory in bytes.
type capacity struct{ vcpus, memory int64 }

// free returns the capacity that is left. Stopped domains count as using theirs, since they may start at any time.
func (h *host) free() capacity {
	free := capacity{int64(h.config.GetVcpus()), int64(h.config.GetMemoryGibibytes()) << 30}
	for _, d := range h.domains {
		if vcpu := d.definition.VCPU; vcpu != nil {
			free.vcpus -= int64(cmp.Or(vcpu.Current, vcpu.Value))
		}
		// libvirt always reports it in KiB.
		if memory := d.definition.Memory; memory != nil {
			free.memory -= int64(memory.Value) << 10
		}
	}
	return free
}

// canHold reports whether the preset would fit if the hypervisor were empty.
func (h *hypervisor) canHold(preset *v1.Preset) bool {
	return preset.GetVcpus() <= h.config.GetVcpus() && preset.GetMemoryGibibytes() <= h.config.GetMemoryGibibytes()
}

// byPreference sorts the hypervisors with the fewest of the group's machines first, and then those with the most free memory.
func (f fleet) byPreference(tags provider.Tags) fleet {
	siblings := func(h *host) int {
		return len(fleet{h}.domains(func(d *domain) bool {
			return d.record.Installation == tags.Installation && d.record.Group == tags.GroupID
		}))
	}
	return slices.SortedStableFunc(slices.Values(f), func(a, b *host) int {
		return cmp.Or(cmp.Compare(siblings(a), siblings(b)), cmp.Compare(b.free().memory, a.free().memory))
	})
}

// place defines the request's domain on the best hypervisor that takes it.
func (p *Provider) place(ctx context.Context, hosts fleet, request provider.Request, refusals map[*hypervisor]error) (*domain, error) {
	candidates := slices.DeleteFunc(slices.Clone(hosts), func(h *host) bool { return request.Zone != "" && request.Zone != h.config.GetZone() })
	if len(candidates) == 0 {
		return nil, fmt.Errorf("%w: no hypervisor is in zone %q; correct the group, or add one to provider.libvirt.hypervisors", provider.ErrInvalid, request.Zone)
	}
	if !slices.ContainsFunc(candidates, func(h *host) bool { return h.canHold(request.Preset) }) {
		return nil, fmt.Errorf("%w: preset %q is larger than %s; use a smaller one, or raise their vcpus and memory_gibibytes",
			provider.ErrInvalid, request.Preset.GetName(), group.Join("every hypervisor", " in zone ", request.Zone))
	}
	unlock, err := p.locks.Lock(ctx, fleetLock{})
	if err != nil {
		return nil, err
	}
	defer unlock()
	if candidates.refresh(); len(candidates.named(request.Name)) > 0 {
		return nil, errTryAgain
	}
	for _, h := range candidates.byPreference(request.Tags) {
		if h.unreachable != nil || refusals[h.hypervisor] != nil {
			continue
		}
		var d *domain
		err := h.withTimeout("define "+request.Name, func() (err error) {
			d, err = h.define(request)
			return err
		})
		switch {
		case err == nil:
			return d, nil
		case !isRefusal(err):
			// The domain may have been defined anyway. It has no claim, so it will never be started.
			h.unreachable = err
		default:
			// Another process may have just defined a domain of this name.
			if h.readDomains(); slices.ContainsFunc(h.domains, func(d *domain) bool { return d.name() == request.Name }) {
				return nil, errTryAgain
			}
			refusals[h.hypervisor] = err
		}
	}
	return nil, cmp.Or(ctx.Err(), candidates.placementError(refusals))
}

// define checks the capacity, storage and network first, so that most failures leave nothing to clean up.
func (h *host) define(request provider.Request) (*domain, error) {
	preset, free := request.Preset, h.free()
	if int64(preset.GetVcpus()) > free.vcpus || int64(preset.GetMemoryGibibytes())<<30 > free.memory {
		return nil, refusal{fmt.Errorf("it has %d vCPUs and %d GiB free, and preset %q needs %d and %d",
			max(free.vcpus, 0), max(free.memory, 0)>>30, preset.GetName(), preset.GetVcpus(), preset.GetMemoryGibibytes())}
	}
	pool, err := h.openPool(h.poolName())
	if err != nil {
		return nil, err
	}
	if _, err := pool.base(request.Image.GetId(), request.Template.GetBootDisk().GetSizeBytes()); err != nil {
		return nil, err
	}
	if err := h.checkNetwork(); err != nil {
		return nil, err
	}
	text, err := h.definitionFor(request, pool.dir).Marshal()
	if err != nil {
		return nil, err
	}
	ref, err := h.rpc.DomainDefineXML(text)
	if err != nil {
		return nil, err
	}
	return h.readDomain(ref)
}

// placementError explains why none of these hypervisors took a machine.
func (f fleet) placementError(refusals map[*hypervisor]error) error {
	var reasons []string
	kind := provider.ErrInvalid
	for _, h := range f {
		reason := cmp.Or(h.unreachable, refusals[h.hypervisor])
		reasons = append(reasons, reason.Error())
		if !isMisconfigured(reason) {
			kind = provider.ErrNoCapacity
		}
	}
	if more := len(reasons) - maxRefusalsShown; more > 0 {
		reasons = append(reasons[:maxRefusalsShown], fmt.Sprintf("and %d more", more))
	}
	if f.unreachableError() != nil {
		return fmt.Errorf("no hypervisor that can be reached takes the machine: %s", strings.Join(reasons, "; "))
	}
	return fmt.Errorf("%w: %s", kind, strings.Join(reasons, "; "))
}
