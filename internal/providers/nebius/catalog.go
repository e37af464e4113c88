package nebius

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	amd64 = "amd64"
	arm64 = "arm64"
)

// Catalog implements provider.Cataloger.
func (p *Provider) Catalog(ctx context.Context, imageIDs []string) (provider.Listing, error) {
	platforms, err := p.listPlatforms(ctx)
	if err != nil {
		return provider.Listing{}, err
	}
	listing := provider.Listing{Images: map[string]provider.ListedImage{}}
	var forARM []string
	for _, id := range slices.Compact(slices.Sorted(slices.Values(imageIDs))) {
		image, err := p.findImage(ctx, id)
		if err != nil {
			return provider.Listing{}, err
		} else if image == nil {
			continue
		}
		listed := provider.ListedImage{Architecture: amd64, Unsupported: slices.Sorted(maps.Keys(image.GetSpec().GetUnsupportedPlatforms()))}
		if image.GetSpec().GetCpuArchitecture() == computev1.ImageSpec_ARM64 {
			listed.Architecture, forARM = arm64, append(forARM, image.GetSpec().GetRecommendedPlatforms()...)
		}
		listing.Images[id] = listed
	}

	var offerings []offering
	for _, platform := range platforms {
		listed := &v1.Platform{Name: platform.GetMetadata().GetName()}
		for _, preset := range platform.GetSpec().GetPresets() {
			size := preset.GetResources()
			listedPreset := &v1.Preset{
				Name: preset.GetName(), Vcpus: size.GetVcpuCount(), MemoryGibibytes: size.GetMemoryGibibytes(), Gpus: size.GetGpuCount(),
				Architecture: architectureOf(platform, forARM),
			}
			listed.Presets = append(listed.Presets, listedPreset)
			offerings = append(offerings, offering{platform: listed.GetName(), preset: listedPreset})
			if platform.GetStatus().GetAllowedForPreemptibles() {
				offerings = append(offerings, offering{platform: listed.GetName(), preset: listedPreset, preemptible: true})
			}
		}
		if len(listed.GetPresets()) > 0 {
			listing.Platforms = append(listing.Platforms, listed)
		}
	}
	return listing, p.setPrices(ctx, offerings)
}

// architectureOf goes by what hints at it, because a platform has no such field: an arm64 image that recommends the
// platform, or NVIDIA's Arm processor in its title, as in "NVIDIA GB300 NVL72 with NVIDIA Grace".
func architectureOf(platform *computev1.Platform, forARM []string) string {
	if slices.Contains(forARM, platform.GetMetadata().GetName()) || strings.Contains(platform.GetSpec().GetHumanReadableName(), "Grace") {
		return arm64
	}
	return amd64
}

func (p *Provider) listPlatforms(ctx context.Context) (platforms []*computev1.Platform, err error) {
	err = eachPage(func(token string) (string, error) {
		page, err := p.platforms.List(ctx, &computev1.ListPlatformsRequest{ParentId: p.project, PageSize: pageSize, PageToken: token})
		platforms = append(platforms, page.GetItems()...)
		return page.GetNextPageToken(), err
	})
	if err != nil {
		return nil, fmt.Errorf("list the platforms of %s: %w", p.project, err)
	}
	return platforms, nil
}

// findImage takes an id of the catalog, and returns nil for an image that is known not to exist.
func (p *Provider) findImage(ctx context.Context, id string) (image *computev1.Image, err error) {
	if family := familyOf(id); family != nil {
		image, err = p.images.GetLatestByFamily(ctx, &computev1.GetImageLatestByFamilyRequest{ImageFamily: family.GetImageFamily(), ParentId: family.GetParentId()})
	} else {
		image, err = p.images.Get(ctx, &computev1.GetImageRequest{Id: id})
	}
	if err != nil && !failureOf(err).missing(p.project) {
		return nil, fmt.Errorf("look up the image %s: %w", id, err)
	}
	return image, nil
}
