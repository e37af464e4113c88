package aws

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	maxUserDataBytes = 16 << 10
	defaultDiskGiB   = 64
	// instanceIDFile is where cloud-init keeps what the metadata service has told it.
	instanceIDFile = "/var/lib/cloud/data/instance-id"
)

var volumeTypes = map[v1.DiskSpec_DiskType]types.VolumeType{
	v1.DiskSpec_UNSPECIFIED: types.VolumeTypeGp3, v1.DiskSpec_NETWORK_SSD: types.VolumeTypeGp3, v1.DiskSpec_NETWORK_HDD: types.VolumeTypeStandard,
}

// launchOf translates a request, but for its client token. The same request gives the same launch, which that token needs.
func (p *Provider) launchOf(ctx context.Context, request provider.Request) (*ec2.RunInstancesInput, error) {
	t, network := request.Template, &v1.NetworkInterfaceTemplate{}
	if len(t.GetNetworkInterfaces()) > 0 {
		network = t.GetNetworkInterfaces()[0]
	}
	subnet, err := p.subnetFor(ctx, request.Zone, network.GetSubnetId())
	if err != nil {
		return nil, err
	}
	image, err := p.image(ctx, request.Image.GetId())
	if err != nil {
		return nil, err
	}
	if image == nil {
		return nil, fmt.Errorf("%w: %s has no image %s; correct the catalog, and upgrade the group", provider.ErrInvalid, p.Config.GetRegion(), request.Image.GetId())
	}
	disks, err := disksOf(image, t.GetBootDisk())
	if err != nil {
		return nil, err
	}
	userData, err := p.userData(request, subnet.GetZone())
	if err != nil {
		return nil, err
	}
	input := &ec2.RunInstancesInput{
		MinCount: new(int32(1)), MaxCount: new(int32(1)),
		ImageId: image.ImageId, InstanceType: types.InstanceType(t.GetResources().GetPlatform()), BlockDeviceMappings: disks, UserData: &userData,
		// With the zone, EC2 refuses a subnet that the configuration puts in the wrong one.
		Placement: &types.Placement{AvailabilityZone: new(subnet.GetZone())},
		NetworkInterfaces: []types.InstanceNetworkInterfaceSpecification{{
			DeviceIndex: new(int32(0)), SubnetId: new(subnet.GetId()), Groups: p.securityGroups(network), DeleteOnTermination: new(true),
			AssociatePublicIpAddress: new(network.GetPublicIpAddress() != nil),
		}},
		MetadataOptions: &types.InstanceMetadataOptionsRequest{
			HttpEndpoint: types.InstanceMetadataEndpointStateEnabled, HttpTokens: types.HttpTokensStateRequired,
			HttpPutResponseHopLimit: new(p.Config.GetMetadataHopLimit()),
		},
	}
	if profile := cmp.Or(t.GetServiceAccountId(), p.Config.GetInstanceProfile()); strings.HasPrefix(profile, "arn:") {
		input.IamInstanceProfile = &types.IamInstanceProfileSpecification{Arn: &profile}
	} else if profile != "" {
		input.IamInstanceProfile = &types.IamInstanceProfileSpecification{Name: &profile}
	}
	tagged := []types.ResourceType{types.ResourceTypeInstance, types.ResourceTypeVolume, types.ResourceTypeNetworkInterface}
	if t.GetPreemptible() != nil {
		// Drover replaces a preempted machine, so EC2 must not bring it back.
		input.InstanceMarketOptions = &types.InstanceMarketOptionsRequest{MarketType: types.MarketTypeSpot, SpotOptions: &types.SpotMarketOptions{
			SpotInstanceType: types.SpotInstanceTypeOneTime, InstanceInterruptionBehavior: types.InstanceInterruptionBehaviorTerminate,
		}}
		tagged = append(tagged, types.ResourceTypeSpotInstancesRequest)
	}
	tags := map[string]string{"Name": request.Name, tagNode: request.Name}
	if key, err := p.clusterTag(ctx, p.securityGroups(network)); err != nil {
		return nil, err
	} else if key != "" {
		tags[key] = "owned"
	}
	maps.Copy(tags, p.Config.GetTags())
	maps.Copy(tags, tagKeys.Labels(request.Tags))
	for _, kind := range tagged {
		input.TagSpecifications = append(input.TagSpecifications, types.TagSpecification{ResourceType: kind, Tags: asTags(tags)})
	}
	return input, nil
}

// subnetFor always gives a request without a zone the same one. A client token holds only within a zone, and a pod's
// volume stays in its own.
func (p *Provider) subnetFor(ctx context.Context, zone, id string) (*configv1.AwsSubnet, error) {
	subnets := p.Config.GetSubnets()
	i := slices.IndexFunc(subnets, func(s *configv1.AwsSubnet) bool {
		return (id == "" || s.GetId() == id) && (zone == "" || s.GetZone() == zone)
	})
	if i >= 0 {
		return subnets[i], nil
	}
	if id == "" {
		return nil, fmt.Errorf("%w: the zone %s has no subnet; add one to provider.aws.subnets, or use another zone", provider.ErrInvalid, zone)
	}
	found, err := p.subnet(ctx, id)
	switch {
	case err != nil:
		return nil, err
	case found == nil:
		return nil, fmt.Errorf("%w: %s has no subnet %s; correct the template's subnet_id", provider.ErrInvalid, p.Config.GetRegion(), id)
	case zone != "" && *found.AvailabilityZone != zone:
		return nil, fmt.Errorf("%w: %s is in %s, and not in %s; change the group's zone or its subnet_id", provider.ErrInvalid, id, *found.AvailabilityZone, zone)
	default:
		return &configv1.AwsSubnet{Id: id, Zone: *found.AvailabilityZone}, nil
	}
}

// subnet returns nil for one that doesn't exist.
func (p *Provider) subnet(ctx context.Context, id string) (*types.Subnet, error) {
	found, err := p.describeSubnets(ctx, &ec2.DescribeSubnetsInput{Filters: []types.Filter{filter("subnet-id", id)}})
	if err != nil || len(found.Subnets) == 0 {
		return nil, err
	}
	return &found.Subnets[0], nil
}

func (p *Provider) securityGroups(network *v1.NetworkInterfaceTemplate) (ids []string) {
	for _, group := range network.GetSecurityGroups() {
		ids = append(ids, group.GetId())
	}
	if len(ids) == 0 {
		return p.Config.GetSecurityGroups()
	}
	return ids
}

// image is readImage, but asks only once about an AMI that exists.
func (p *Provider) image(ctx context.Context, id string) (*types.Image, error) {
	if known, ok := p.images.Load(id); ok {
		return known.(*types.Image), nil
	}
	image, err := p.readImage(ctx, id)
	if image != nil && image.State != types.ImageStateAvailable {
		return nil, fmt.Errorf("the image %s is %s", id, image.State)
	} else if image != nil {
		p.images.Store(id, image)
	}
	return image, err
}

// readImage returns nil for an AMI that doesn't exist, or that the account may not use.
func (p *Provider) readImage(ctx context.Context, id string) (*types.Image, error) {
	found, err := p.describeImages(ctx, &ec2.DescribeImagesInput{ImageIds: []string{id}})
	switch {
	case strings.HasPrefix(codeOf(err), "InvalidAMIID."):
		return nil, nil
	case err != nil || len(found.Images) == 0:
		return nil, err
	default:
		return &found.Images[0], nil
	}
}

// disksOf has each of the image's volumes encrypted, and deleted with the instance, whatever the image says.
func disksOf(image *types.Image, boot *v1.DiskSpec) (disks []types.BlockDeviceMapping, _ error) {
	volumeType, known := volumeTypes[boot.GetType()]
	if !known || boot.GetBlockSizeBytes() != 0 {
		return nil, fmt.Errorf("%w: EBS has no such boot disk; correct the cluster's defaults.boot_disk", provider.ErrInvalid)
	}
	if image.RootDeviceType != types.DeviceTypeEbs {
		return nil, fmt.Errorf("%w: %s doesn't boot from EBS; use an image that does", provider.ErrInvalid, *image.ImageId)
	}
	for _, mapping := range image.BlockDeviceMappings {
		if mapping.Ebs == nil {
			continue
		}
		disk := &types.EbsBlockDevice{DeleteOnTermination: new(true), Encrypted: new(true)}
		if awssdk.ToString(mapping.DeviceName) == awssdk.ToString(image.RootDeviceName) {
			least := awssdk.ToInt32(mapping.Ebs.VolumeSize)
			size := cmp.Or(int32(min((boot.GetSizeBytes()+1<<30-1)>>30, 1<<20)), max(least, defaultDiskGiB))
			if size < least {
				return nil, fmt.Errorf("%w: %s needs a boot disk of %d GiB; raise boot_disk", provider.ErrInvalid, *image.ImageId, least)
			}
			disk.VolumeSize, disk.VolumeType = &size, volumeType
		}
		disks = append(disks, types.BlockDeviceMapping{DeviceName: mapping.DeviceName, Ebs: disk})
	}
	return disks, nil
}

// userData is compressed, which cloud-init undoes. That leaves room for what the api can't count, such as the cluster's
// own settings of the kubelet.
func (p *Provider) userData(request provider.Request, zone string) (string, error) {
	// Volumes and spread go by these labels, also in a cluster without a cloud controller.
	request.Labels = labels.Merge(labels.Set{corev1.LabelTopologyZone: zone, corev1.LabelTopologyRegion: p.Config.GetRegion()}, request.Labels)
	request.ProviderIDCommand = fmt.Sprintf(`id=$(cat %s); echo "%s"`, instanceIDFile, providerID(zone, "${id:?}"))
	document, err := request.CloudInit("", nil)
	if err != nil {
		return "", err
	}
	var packed bytes.Buffer
	writer := gzip.NewWriter(&packed)
	_, _ = io.WriteString(writer, document)
	_ = writer.Close()
	if excess := packed.Len() - maxUserDataBytes; excess > 0 {
		return "", fmt.Errorf("%w: with the join, the user data is %d bytes too long for EC2; shorten cloud_init_user_data", provider.ErrInvalid, excess)
	}
	return base64.StdEncoding.EncodeToString(packed.Bytes()), nil
}
