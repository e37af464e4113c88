package libvirt

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/digitalocean/go-libvirt"
	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/drover-project/drover/internal/providers/claimstore"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Create implements provider.Provider. A repeat takes the steps that are left:
//
//  1. Define the domain. It takes up its capacity, and its record names its volumes, so List and Delete find all that follows.
//  2. Claim the request for it. Of several domains for one request, only the one with the claim is ever started.
//  3. Make its volumes, start it, and record that it is finished.
//
// If the hypervisor refuses a step, the domain is removed and the next hypervisor is tried.
func (p *Provider) Create(ctx context.Context, request provider.Request) (provider.Machine, error) {
	if err := checkRequest(request); err != nil {
		return provider.Machine{}, fmt.Errorf("%w: %w", provider.ErrInvalid, err)
	}
	unlock, err := p.locks.Lock(ctx, request.Name)
	if err != nil {
		return provider.Machine{}, err
	}
	defer unlock()
	refusals := map[*hypervisor]error{}
	for {
		if machine, err := p.tryCreate(ctx, request, refusals); !errors.Is(err, errTryAgain) && !errors.Is(err, claimstore.ErrConflict) {
			return machine, err
		}
	}
}

var errTryAgain = errors.New("the hypervisors have to be read again")

// tryCreate adds to refusals why a hypervisor can't take the machine.
func (p *Provider) tryCreate(ctx context.Context, request provider.Request, refusals map[*hypervisor]error) (provider.Machine, error) {
	// Read the claim before the domains. If another process starts a domain after that, it has written a newer claim,
	// and our own write fails.
	lastClaim, err := p.claims.read(ctx, request.Name)
	if err != nil {
		return provider.Machine{}, err
	}
	hosts := p.connectAll(ctx)
	defer hosts.close()
	d, err := hosts.findEarlierAttempt(request.Name, lastClaim)
	if d == nil && err == nil {
		d, err = p.place(ctx, hosts, request, refusals)
	}
	if err != nil {
		return provider.Machine{}, err
	}
	if d.record.Unfinished && d.record.tags() == request.Tags {
		if err := p.finish(ctx, d, request, lastClaim, refusals); err != nil {
			return provider.Machine{}, err
		}
	}
	if d.provisioned() && d.record.tags() == request.Tags {
		// The machine works even if this fails, and Delete tries again.
		_ = hosts.removeLeftovers(d)
	}
	return d.machine(), nil
}

// findEarlierAttempt returns the domain that an earlier try has left, or nil if it is safe to define one.
func (f fleet) findEarlierAttempt(name string, lastClaim claim) (*domain, error) {
	found := f.named(name)
	if len(found) > 0 && found[0].provisioned() {
		return found[0], nil
	}
	if lastClaim.sequence != 0 {
		possibleHosts := f
		// A hypervisor that is not listed may only have a new address.
		if i := slices.IndexFunc(f, func(h *host) bool { return h.endpoint.String() == lastClaim.Hypervisor }); i >= 0 {
			possibleHosts = f[i : i+1]
		}
		if err := possibleHosts.unreachableError(); err != nil {
			return nil, fmt.Errorf("an earlier try may have started %s on a hypervisor that can't be reached: %w", name, err)
		}
	}
	if len(found) == 0 {
		return nil, nil
	}
	return found[max(0, slices.IndexFunc(found, func(d *domain) bool { return d.definition.UUID == lastClaim.UUID }))], nil
}

func (p *Provider) finish(ctx context.Context, d *domain, request provider.Request, lastClaim claim, refusals map[*hypervisor]error) error {
	lastClaim, err := p.claims.replace(ctx, lastClaim, d)
	if err != nil {
		return err
	}
	if !d.active {
		err = d.host.wrapError("create "+request.Name, d.build(request))
	}
	if err == nil {
		return d.host.wrapError("create "+request.Name, d.editRecord(func(r *record) { r.Unfinished, r.StartsBy = false, 0 }))
	}
	if !isRefusal(err) {
		return err
	}
	// Another process may have started it meanwhile.
	if active, unknown := d.isActive(); active || ignoreCodes(unknown, libvirt.ErrNoDomain) != nil {
		return err
	}
	if removeErr := d.remove(fleet{d.host}); removeErr != nil {
		return fmt.Errorf("%w; what it left behind can't be removed: %w", err, removeErr)
	}
	if err := p.claims.drop(ctx, request.Name, jetstream.WithPurgeSequence(lastClaim.sequence+1)); err != nil {
		return err
	}
	refusals[d.host.hypervisor] = err
	return errTryAgain
}

// build takes a defined domain to its first boot. Each step is safe to repeat.
func (d *domain) build(request provider.Request) error {
	h := d.host
	// Another process may have taken the same room at the same time. Then at least one of the two sees both domains here.
	if h.readDomains(); h.unreachable != nil {
		return h.unreachable
	}
	if free := h.free(); free.vcpus < 0 || free.memory < 0 {
		return refusal{errors.New("other domains have taken its capacity")}
	}
	pool, err := h.openPool(d.record.Pool)
	if err != nil {
		return err
	}
	if err := pool.createDisk(d.record.diskName(), request.Image.GetId(), request.Template.GetBootDisk().GetSizeBytes()); err != nil {
		return err
	}
	seed, err := seedFor(request, d.providerID(), h.config.GetZone())
	if err != nil {
		return err
	}
	if err := pool.createFile(d.record.seedName(), seed); err != nil {
		return err
	}
	// Creating the console's log here makes it private, and a volume of the pool from the start.
	if err := pool.createFile(d.record.consoleName(), nil); err != nil {
		return err
	}
	if err := h.rpc.DomainSetAutostart(d.ref, 1); err != nil {
		return err
	}
	return d.start()
}

// checkRequest finds what would fail on any hypervisor.
func checkRequest(request provider.Request) error {
	disk := request.Template.GetBootDisk()
	switch {
	case !validName(request.Name):
		return fmt.Errorf("%.80q is no name for a domain and its Node; use 1 to 63 small letters, digits, '-' or '.'", request.Name)
	case request.Preset.GetGpus() > 0:
		return fmt.Errorf("preset %q has GPUs, and libvirt gives its machines none; use another preset", request.Preset.GetName())
	case disk.GetType() != v1.DiskSpec_UNSPECIFIED:
		return errors.New("a libvirt disk is a file in its hypervisor's pool, and has no type; remove boot_disk.type")
	case disk.GetBlockSizeBytes() != 0:
		return errors.New("a libvirt disk has the block size of its base image; remove boot_disk.block_size_bytes")
	case request.Image.GetId() == "":
		return errors.New("the catalog's image has no id; give it the name of its base volume, and upgrade the group")
	}
	_, err := seedFor(request, "libvirt://00000000-0000-0000-0000-000000000000", "")
	return err
}

func validName(name string) bool {
	return len(name) <= validation.DNS1123LabelMaxLength && len(validation.IsDNS1123Subdomain(name)) == 0
}
