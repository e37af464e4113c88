package aws

import (
	"context"
	"fmt"
	"slices"
	"strings"

	awssdk "github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// architectures has Kubernetes' name for each of EC2's that runs Linux nodes.
var architectures = map[string]string{"x86_64": "amd64", "arm64": "arm64"}

// Catalog implements provider.Cataloger. Each instance type is a platform with one preset, because Drover labels a Node with
// its platform as its instance type.
func (p *Provider) Catalog(ctx context.Context, imageIDs []string) (provider.Listing, error) {
	all, err := p.instanceTypes(ctx)
	if err != nil {
		return provider.Listing{}, err
	}
	listing, presets := provider.Listing{Images: map[string]provider.ListedImage{}}, map[string]*v1.Preset{}
	for _, info := range all {
		if preset := presetOf(info); preset != nil {
			presets[string(info.InstanceType)] = preset
			listing.Platforms = append(listing.Platforms, &v1.Platform{Name: string(info.InstanceType), Presets: []*v1.Preset{preset}})
		}
	}
	for _, id := range imageIDs {
		image, err := p.readImage(ctx, id)
		if err != nil {
			return provider.Listing{}, err
		}
		if image == nil || image.State != types.ImageStateAvailable {
			continue
		}
		listed := provider.ListedImage{Architecture: architectures[string(image.Architecture)]}
		for _, info := range all {
			if architectureOf(info) == listed.Architecture && !canBoot(info, image) {
				listed.Unsupported = append(listed.Unsupported, string(info.InstanceType))
			}
		}
		listing.Images[id] = listed
	}
	if err := p.addPrices(ctx, presets); err != nil {
		return listing, fmt.Errorf("%w: %w", provider.ErrNoPrices, err)
	}
	return listing, nil
}

func (p *Provider) instanceTypes(ctx context.Context) (all []types.InstanceTypeInfo, err error) {
	err = eachPage(func(token *string) (*string, error) {
		page, err := p.describeInstanceTypes(ctx, &ec2.DescribeInstanceTypesInput{MaxResults: new(int32(100)), NextToken: token})
		if err != nil {
			return nil, err
		}
		all = append(all, page.InstanceTypes...)
		return page.NextToken, nil
	})
	slices.SortFunc(all, func(a, b types.InstanceTypeInfo) int {
		return strings.Compare(string(a.InstanceType), string(b.InstanceType))
	})
	return all, err
}

func architectureOf(info types.InstanceTypeInfo) string {
	if info.ProcessorInfo != nil {
		for _, supported := range info.ProcessorInfo.SupportedArchitectures {
			if name := architectures[string(supported)]; name != "" {
				return name
			}
		}
	}
	return ""
}

// presetOf returns nil for a type that can't be a node: a Mac, one below 1 GiB, or one that is sold only in blocks.
func presetOf(info types.InstanceTypeInfo) *v1.Preset {
	if info.VCpuInfo == nil || info.MemoryInfo == nil || !slices.Contains(info.SupportedUsageClasses, types.UsageClassTypeOnDemand) {
		return nil
	}
	// Rounding down promises no pod more memory than there is.
	preset := &v1.Preset{
		Vcpus: awssdk.ToInt32(info.VCpuInfo.DefaultVCpus), MemoryGibibytes: int32(awssdk.ToInt64(info.MemoryInfo.SizeInMiB) >> 10), Architecture: architectureOf(info),
	}
	if preset.GetArchitecture() == "" || preset.GetMemoryGibibytes() == 0 {
		return nil
	}
	if info.GpuInfo != nil {
		for _, gpu := range info.GpuInfo.Gpus {
			// A preset's GPUs are those that pods ask for as nvidia.com/gpu.
			if strings.EqualFold(awssdk.ToString(gpu.Manufacturer), "NVIDIA") {
				preset.Gpus += max(awssdk.ToInt32(gpu.Count), awssdk.ToInt32(gpu.LogicalGpuCount))
			}
		}
	}
	preset.Name = catalog.PresetName(preset.GetGpus(), preset.GetVcpus(), preset.GetMemoryGibibytes())
	return preset
}

// canBoot compares what an image and a type of its architecture need of each other.
func canBoot(info types.InstanceTypeInfo, image *types.Image) bool {
	needsENA := info.NetworkInfo != nil && info.NetworkInfo.EnaSupport == types.EnaSupportRequired
	// An image without a boot mode takes the type's default, and one that prefers UEFI takes either.
	mode := types.BootModeType(image.BootMode)
	needsMode := mode == types.BootModeTypeUefi || mode == types.BootModeTypeLegacyBios
	return (!needsENA || awssdk.ToBool(image.EnaSupport)) && (!needsMode || slices.Contains(info.SupportedBootModes, mode))
}
