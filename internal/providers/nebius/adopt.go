package nebius

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	"github.com/drover-project/drover/pkg/provider"
)

var idInProviderID = regexp.MustCompile(`^nebius:///?(computeinstance-[a-z0-9]+)$`)

// Adopt implements provider.Adopter. It changes only the instance's labels.
func (p *Provider) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (machine provider.Machine, err error) {
	id, err := p.identify(ctx, node)
	if err != nil {
		return machine, failedTo("adopt", node.Name, err)
	}
	err = p.reconcile(ctx, p.findByID, id, func(instance *computev1.Instance) (done bool, err error) {
		if err := checkAdoptable(instance, node.Name, tags); err != nil {
			return false, fmt.Errorf("%w: %w", provider.ErrNotFound, err)
		}
		wanted := tagKeys.Labels(tags)
		// An instance that Drover made and released needs no other name, and keeps its provider ID.
		if name, providerID := p.identity(instance); name != node.Name || providerID != node.ProviderID {
			wanted[labelNode], wanted[labelInstance] = node.Name, id
		}
		switch {
		case !settled(instance):
			return false, errBusy
		case tagsOf(instance) != tags:
			return false, p.relabel(ctx, instance, func(labels map[string]string) { maps.Copy(labels, wanted) })
		}
		if err := p.checkListed(ctx, instance); err != nil {
			return false, err
		}
		machine, err = p.describe(ctx, instance)
		return true, err
	})
	return machine, failedTo("adopt", node.Name, err)
}

// identify returns the id of the one instance that the Node runs on, if no other goes by the Node's name.
func (p *Provider) identify(ctx context.Context, node provider.Node) (string, error) {
	found, err := p.listWhere(ctx, func(instance *computev1.Instance) bool { return runsOn(node, instance) })
	if err != nil {
		return "", err
	}
	if len(found) != 1 {
		return "", fmt.Errorf("%w: %d instances of %s match the Node", provider.ErrNotFound, len(found), p.project)
	}
	id := found[0].GetMetadata().GetId()
	sameName, err := p.find(ctx, node.Name)
	if sameName != nil && sameName.GetMetadata().GetId() != id {
		err = fmt.Errorf("%w: the Node runs on %s, but %s has its name", provider.ErrNotFound, id, sameName.GetMetadata().GetId())
	}
	return id, err
}

// runsOn reports whether the Node runs on the instance, by the instance id in its provider ID. Without one, both a name
// and a private address must match: a name may be baked into an image, and another network may have the same address.
func runsOn(node provider.Node, instance *computev1.Instance) bool {
	id := instance.GetMetadata().GetId()
	if match := idInProviderID.FindStringSubmatch(node.ProviderID); match != nil {
		return match[1] == id
	}
	names := []string{node.Name}
	var ips []netip.Addr
	for _, address := range node.Addresses {
		if ip, err := netip.ParseAddr(address); err == nil {
			ips = append(ips, ip)
		} else {
			names = append(names, address)
		}
	}
	isNamed := func(want string) bool {
		return want != "" && slices.ContainsFunc(names, func(name string) bool {
			host, _, _ := strings.Cut(name, ".")
			return strings.EqualFold(name, want) || strings.EqualFold(host, want)
		})
	}
	hasAddress := slices.ContainsFunc(instance.GetStatus().GetNetworkInterfaces(), func(network *computev1.NetworkInterfaceStatus) bool {
		// Compute may add the length of a prefix.
		address, _, _ := strings.Cut(network.GetIpAddress().GetAddress(), "/")
		ip, _ := netip.ParseAddr(address)
		return slices.Contains(ips, ip)
	})
	// An id is unique, so as a name it is enough unless the Node's addresses contradict it.
	if isNamed(id) {
		return hasAddress || len(ips) == 0
	}
	return hasAddress && (isNamed(instance.GetMetadata().GetName()) || isNamed(instance.GetSpec().GetHostname()))
}

func checkAdoptable(instance *computev1.Instance, name string, tags provider.Tags) error {
	if instance == nil {
		return errors.New("it is gone")
	}
	known := cmp.Or(adoptedAs(instance), instance.GetMetadata().GetName())
	switch has := tagsOf(instance); {
	case has == provider.Tags{}:
		return checkSecondaryDisks(instance)
	case has != tags || known != name:
		return fmt.Errorf("%s has other tags, or is another Node's", instance.GetMetadata().GetId())
	default:
		return nil
	}
}

// checkSecondaryDisks fails if deleting the instance would take more than its boot disk.
func checkSecondaryDisks(instance *computev1.Instance) error {
	for _, disk := range instance.GetSpec().GetSecondaryDisks() {
		if managed := disk.GetManagedDisk(); managed != nil {
			return fmt.Errorf("its disk %q is a managed disk, which Compute would delete with it; make that an existing_disk", managed.GetName())
		}
	}
	return nil
}

// checkListed returns errBusy until a list shows the adopted instance. Before that, another process would think it is gone.
func (p *Provider) checkListed(ctx context.Context, instance *computev1.Instance) error {
	if adoptedAs(instance) == "" {
		return nil
	}
	listed, err := p.listAdoptedAs(ctx, adoptedAs(instance))
	if err == nil && !slices.ContainsFunc(listed, func(other *computev1.Instance) bool {
		return other.GetMetadata().GetId() == instance.GetMetadata().GetId()
	}) {
		return errBusy
	}
	return err
}
