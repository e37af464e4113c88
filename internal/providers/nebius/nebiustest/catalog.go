package nebiustest

import (
	"context"
	"slices"
	"strconv"

	billing "github.com/nebius/gosdk/proto/nebius/billing/v1alpha1"
	commonv1 "github.com/nebius/gosdk/proto/nebius/common/v1"
	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
)

// Platforms that the project lists, and makes no instances of.
const (
	// GPUPlatform has an Arm processor, as its title says, and no preemptible instances.
	GPUPlatform, GPUPreset = "gpu-gb300", "4gpu-112vcpu-800gb"
	// ARMPlatform has one too, which only ARMImage tells, by recommending it.
	ARMPlatform, ARMImage = "cpu-g1", "computeimage-arm"
)

// An hour's prices. A preemptible instance costs half.
const (
	VCPUPrice = 0.25
	GPUPrice  = 8
)

func platforms() []*computev1.Platform {
	preset := func(name string, vcpus, gibibytes, gpus int32) *computev1.Preset {
		return &computev1.Preset{Name: name, Resources: &computev1.PresetResources{VcpuCount: vcpus, MemoryGibibytes: gibibytes, GpuCount: gpus}}
	}
	platform := func(name, title string, preemptible bool, presets ...*computev1.Preset) *computev1.Platform {
		return &computev1.Platform{
			Metadata: &commonv1.ResourceMetadata{Name: name},
			Spec:     &computev1.PlatformSpec{HumanReadableName: title, Presets: presets},
			Status:   &computev1.PlatformStatus{AllowedForPreemptibles: preemptible},
		}
	}
	small, large := preset(Presets[0], 4, 16, 0), preset(Presets[1], 8, 32, 0)
	return []*computev1.Platform{
		platform(Platform, "AMD Epyc Genoa", true, small, large),
		platform(OtherPlatform, "Intel Ice Lake", false, small, large),
		platform(ARMPlatform, "", false, small),
		platform(GPUPlatform, "NVIDIA GB300 NVL72 with NVIDIA Grace", false, preset(GPUPreset, 112, 800, 4)),
	}
}

func listPlatforms(_ context.Context, request *computev1.ListPlatformsRequest) (*computev1.ListPlatformsResponse, error) {
	items, next, err := page(request, platforms(), func(platform *computev1.Platform) string { return platform.GetMetadata().GetName() })
	return &computev1.ListPlatformsResponse{Items: items, NextPageToken: next}, err
}

func getImage(_ context.Context, request *computev1.GetImageRequest) (*computev1.Image, error) {
	spec := &computev1.ImageSpec{CpuArchitecture: computev1.ImageSpec_AMD64}
	switch request.GetId() {
	case Image:
		spec.UnsupportedPlatforms = map[string]string{OtherPlatform: "it has no driver"}
	case OtherImage:
		spec.UnsupportedPlatforms = map[string]string{Platform: "it has no driver"}
	case ARMImage:
		spec.CpuArchitecture, spec.RecommendedPlatforms = computev1.ImageSpec_ARM64, []string{ARMPlatform}
	default:
		return nil, NotFound(request.GetId()).ofCall()
	}
	return &computev1.Image{Metadata: &commonv1.ResourceMetadata{Id: request.GetId()}, Spec: spec}, nil
}

func getLatestImage(ctx context.Context, request *computev1.GetImageLatestByFamilyRequest) (*computev1.Image, error) {
	if err := checkFamily(request.GetParentId(), request.GetImageFamily()); err != nil {
		return nil, err
	}
	return getImage(ctx, &computev1.GetImageRequest{Id: Image})
}

// SetCost has the calculator answer with this text for every instance.
func (s *Server) SetCost(text string) { s.locked(func() { s.cost = &text }) }

func (s *Server) estimate(_ context.Context, request *billing.EstimateRequest) (*billing.EstimateResponse, error) {
	instance := request.GetResourceSpec().GetComputeInstanceSpec()
	if err := checkParent(instance.GetMetadata().GetParentId()); err != nil {
		return nil, err
	}
	wanted, preemptible := instance.GetSpec().GetResources(), instance.GetSpec().GetPreemptible() != nil
	for _, platform := range platforms() {
		presets := platform.GetSpec().GetPresets()
		i := slices.IndexFunc(presets, func(preset *computev1.Preset) bool { return preset.GetName() == wanted.GetPreset() })
		if i < 0 || platform.GetMetadata().GetName() != wanted.GetPlatform() || preemptible && !platform.GetStatus().GetAllowedForPreemptibles() {
			continue
		}
		price := VCPUPrice*float64(presets[i].GetResources().GetVcpuCount()) + GPUPrice*float64(presets[i].GetResources().GetGpuCount())
		if preemptible {
			price /= 2
		}
		total := &billing.CostBreakdown{Cost: strconv.FormatFloat(price, 'f', -1, 64)}
		if s.cost != nil {
			total.Cost = *s.cost
		}
		return &billing.EstimateResponse{HourlyCost: &billing.ResourceGroupCost{
			CostType: &billing.ResourceGroupCost_General{General: &billing.GeneralTotalCost{Total: total}},
		}}, nil
	}
	return nil, BadRequest("spec.resources", "is not offered").ofCall()
}
