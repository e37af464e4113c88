package aws

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/pkg/provider"
)

var idInProviderID = regexp.MustCompile(`^(?:aws://.*/)?(i-[0-9a-f]{8,})$`)

// otherOwners are the tags of those who would replace an instance that Drover terminates, or terminate one that it keeps.
var otherOwners = []struct{ tag, owner string }{
	{"aws:autoscaling:groupName", "an Auto Scaling group"},
	{"aws:ec2spot:fleet-request-id", "a Spot Fleet"},
	{"karpenter.sh/nodepool", "Karpenter"},
	{"aws:ec2:fleet-id", "an EC2 Fleet"},
	{"sigs.k8s.io/cluster-api-provider-aws/role", "Cluster API"},
}

// Adopt implements provider.Adopter. It changes only the instance's tags.
func (p *Provider) Adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	machine, err := p.adopt(ctx, node, tags)
	return machine, failedTo("adopt", node.Name, err)
}

func (p *Provider) adopt(ctx context.Context, node provider.Node, tags provider.Tags) (provider.Machine, error) {
	instance, err := p.identify(ctx, node)
	if err != nil {
		return provider.Machine{}, err
	}
	id := idOf(instance)
	if sameName, err := p.mustFind(ctx, node.Name); provider.IgnoreNotFound(err) != nil {
		return provider.Machine{}, err
	} else if sameName != nil && idOf(sameName) != id {
		return provider.Machine{}, notAdopted("the Node runs on %s, but %s has its name", id, idOf(sameName))
	}
	isTagged := func(instance *types.Instance) bool { return tagsOf(instance) == tags && nameOf(instance) == node.Name }
	if !isTagged(instance) {
		if err := p.checkAdoptable(ctx, instance); err != nil {
			return provider.Machine{}, err
		}
		wanted := tagKeys.Labels(tags)
		if wanted[tagNode] = node.Name; nameOf(instance) != node.Name || p.adoptedElsewhere(instance) {
			wanted[tagInstance], wanted[tagAdoptedBy] = id, p.adopter()
		}
		if _, err := p.createTags(ctx, &ec2.CreateTagsInput{Resources: []string{id}, Tags: asTags(wanted)}); err != nil {
			return provider.Machine{}, err
		}
		if instance, err = p.await(ctx, id, "tagged", isTagged); err != nil {
			return provider.Machine{}, err
		}
		if !isTagged(instance) {
			return provider.Machine{}, notAdopted("%s is terminated", id)
		}
	}
	p.memory.saw(instance)
	return p.describe(ctx, instance)
}

func notAdopted(format string, args ...any) error {
	return fmt.Errorf("%w: %w", provider.ErrNotFound, fmt.Errorf(format, args...))
}

// identify returns the one instance that the Node runs on.
func (p *Provider) identify(ctx context.Context, node provider.Node) (_ *types.Instance, err error) {
	var found []*types.Instance
	if match := idInProviderID.FindStringSubmatch(node.ProviderID); match != nil {
		var instance *types.Instance
		// A provider ID that was baked into an image names another instance, which has other addresses.
		if instance, err = p.instanceByID(ctx, match[1]); instance != nil && hasAddress(instance, ipv4Of(node)) {
			found = append(found, instance)
		}
	} else {
		found, err = p.instancesAt(ctx, node)
	}
	if found = slices.DeleteFunc(found, terminated); err == nil && len(found) != 1 {
		err = notAdopted("%d instances of %s match the Node", len(found), p.Config.GetRegion())
	}
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

// instancesAt needs an address, a name and the cluster's VPC to match. Another VPC may have the same address, and with it
// the same name.
func (p *Provider) instancesAt(ctx context.Context, node provider.Node) ([]*types.Instance, error) {
	ips, hosts := ipv4Of(node), []string{hostOf(node.Name)}
	for _, address := range node.Addresses {
		if _, err := netip.ParseAddr(address); err != nil {
			hosts = append(hosts, hostOf(address))
		}
	}
	if len(ips) == 0 {
		return nil, nil
	}
	home := p.Config.GetSubnets()[0].GetId()
	subnet, err := p.subnet(ctx, home)
	if err != nil {
		return nil, err
	} else if subnet == nil {
		return nil, fmt.Errorf("%s has no subnet %s; check the region and the credentials", p.Config.GetRegion(), home)
	}
	found, err := p.instancesWhere(ctx, filter("vpc-id", *subnet.VpcId), filter("private-ip-address", ips...))
	return slices.DeleteFunc(found, func(instance *types.Instance) bool {
		names := []string{idOf(instance), awssdk.ToString(instance.PrivateDnsName), tagOf(instance, "Name")}
		return !slices.ContainsFunc(names, func(name string) bool { return name != "" && slices.Contains(hosts, hostOf(name)) })
	}), err
}

func ipv4Of(node provider.Node) []string {
	return slices.DeleteFunc(slices.Clone(node.Addresses), func(address string) bool {
		ip, _ := netip.ParseAddr(address)
		return !ip.Is4()
	})
}

// hasAddress is also true if there are none to compare.
func hasAddress(instance *types.Instance, ips []string) bool {
	own := []string{awssdk.ToString(instance.PrivateIpAddress), awssdk.ToString(instance.PublicIpAddress)}
	for _, network := range instance.NetworkInterfaces {
		for _, address := range network.PrivateIpAddresses {
			own = append(own, awssdk.ToString(address.PrivateIpAddress))
		}
	}
	return len(ips) == 0 || slices.ContainsFunc(ips, func(ip string) bool { return slices.Contains(own, ip) })
}

func hostOf(name string) string {
	host, _, _ := strings.Cut(strings.ToLower(name), ".")
	return host
}

func (p *Provider) checkAdoptable(ctx context.Context, instance *types.Instance) error {
	if nameOf(instance) != "" && tagsOf(instance) != (provider.Tags{}) {
		return notAdopted("%s has other tags, or is another Node's", idOf(instance))
	}
	for _, other := range otherOwners {
		if tagOf(instance, other.tag) != "" {
			return notAdopted("%s belongs to %s", idOf(instance), other.owner)
		}
	}
	if err := checkVolumes(instance); err != nil {
		return notAdopted("%w", err)
	}
	if instance.SpotInstanceRequestId == nil {
		return nil
	}
	found, err := p.describeSpotInstanceRequests(ctx, &ec2.DescribeSpotInstanceRequestsInput{
		Filters: []types.Filter{filter("spot-instance-request-id", *instance.SpotInstanceRequestId)},
	})
	if err == nil && slices.ContainsFunc(found.SpotInstanceRequests, func(request types.SpotInstanceRequest) bool {
		return request.Type == types.SpotInstanceTypePersistent && request.State != types.SpotInstanceStateCancelled
	}) {
		return notAdopted("the persistent Spot request of %s would replace it", idOf(instance))
	}
	return err
}

// checkVolumes fails if terminating the instance would delete more than its root volume.
func checkVolumes(instance *types.Instance) error {
	for _, mapping := range instance.BlockDeviceMappings {
		if mapping.Ebs != nil && awssdk.ToBool(mapping.Ebs.DeleteOnTermination) && awssdk.ToString(mapping.DeviceName) != awssdk.ToString(instance.RootDeviceName) {
			return errors.New("its volume " + awssdk.ToString(mapping.Ebs.VolumeId) + " would be deleted with it; turn DeleteOnTermination off for that volume")
		}
	}
	return nil
}
