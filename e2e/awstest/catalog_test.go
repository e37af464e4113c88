package awstest_test

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestTheCatalogHasEachTypeWithItsGPUsArchitectureAndPrices(t *testing.T) {
	f := start(t)
	listing, err := f.provider.Catalog(t.Context(), []string{awstest.Image, awstest.ARMImage, awstest.UEFIImage, "ami-00000000"})
	require.NoError(t, err)

	offer := &v1.Catalog{Platforms: listing.Platforms}
	for platform, want := range map[string]*v1.Preset{
		"m6i.large":   {Name: "2vcpu-8gb", Vcpus: 2, MemoryGibibytes: 8, Architecture: "amd64", PricePerHour: new(0.1), PreemptiblePricePerHour: new(0.05)},
		"m6g.large":   {Name: "2vcpu-8gb", Vcpus: 2, MemoryGibibytes: 8, Architecture: "arm64", PricePerHour: new(0.08), PreemptiblePricePerHour: new(0.04)},
		"m6i.metal":   {Name: "128vcpu-512gb", Vcpus: 128, MemoryGibibytes: 512, Architecture: "amd64", PricePerHour: new(6.0), PreemptiblePricePerHour: new(3.0)},
		"g4dn.xlarge": {Name: "1gpu-4vcpu-16gb", Vcpus: 4, MemoryGibibytes: 16, Gpus: 1, Architecture: "amd64", PricePerHour: new(0.6), PreemptiblePricePerHour: new(0.3)},
		"g4ad.xlarge": {Name: "4vcpu-16gb", Vcpus: 4, MemoryGibibytes: 16, Architecture: "amd64"},
		"c4.large":    {Name: "2vcpu-3gb", Vcpus: 2, MemoryGibibytes: 3, Architecture: "amd64"},
		"t3.nano":     nil,
		"mac2.metal":  nil,
	} {
		got := catalog.OnlyPreset(offer, platform)
		assert.True(t, proto.Equal(want, got), "%s is %v", platform, got)
	}
	assert.ElementsMatch(t, []string{awstest.Image, awstest.ARMImage, awstest.UEFIImage}, slices.Collect(maps.Keys(listing.Images)))
	assert.Equal(t, provider.ListedImage{Architecture: "arm64"}, listing.Images[awstest.ARMImage])
	assert.Contains(t, listing.Images[awstest.UEFIImage].Unsupported, "c4.large")
	assert.NotContains(t, listing.Images[awstest.UEFIImage].Unsupported, "m6i.large")
}

func TestTheCatalogDoesWithoutPrices(t *testing.T) {
	f := start(t)
	f.Inject("pricing:GetProducts", awstest.Fault{Code: "AccessDeniedException"})
	listing, err := f.provider.Catalog(t.Context(), nil)
	require.ErrorIs(t, err, provider.ErrNoPrices)
	require.ErrorContains(t, err, "GetProducts is denied")
	preset := catalog.OnlyPreset(&v1.Catalog{Platforms: listing.Platforms}, "m6i.large")
	assert.Nil(t, preset.PricePerHour)
	assert.NotNil(t, preset.PreemptiblePricePerHour)
}

func TestTheCheckNamesEachMistakeAndMakesNothing(t *testing.T) {
	f := start(t)
	require.NoError(t, f.provider.Check(t.Context()))

	f.Settings.SecurityGroups, f.Settings.QueueUrl = []string{"sg-00000000"}, f.Settings.GetQueueUrl()+"-typo"
	f.Inject(runInstances, awstest.Fault{Code: "UnauthorizedOperation"})
	err := f.provider.Check(t.Context())
	for _, want := range []string{"no security group sg-00000000", "check queue_url", "RunInstances is denied"} {
		require.ErrorContains(t, err, want)
	}
	f.Settings.Subnets[0].Id, f.Settings.Subnets[1].Zone = "subnet-00000000", "eu-west-1c"
	err = f.provider.Check(t.Context())
	require.ErrorContains(t, err, "has no subnet subnet-00000000")
	require.ErrorContains(t, err, "is in eu-west-1b, and not in eu-west-1c")
	assert.Empty(t, f.Instances())
}

// The proxy refuses what the policy lacks. This is the other direction.
func TestThePolicyAllowsOnlyWhatTheProviderCalls(t *testing.T) {
	source, err := os.ReadFile(filepath.Join(testbed.Root(t), "internal/providers/aws/clients.go"))
	require.NoError(t, err)
	// EC2 asks for these two in the course of a launch.
	called := map[string]bool{"iam:PassRole": true, "iam:CreateServiceLinkedRole": true}
	for _, match := range regexp.MustCompile(`call\[(\w+)\.(\w+)Input`).FindAllStringSubmatch(string(source), -1) {
		called[match[1]+":"+match[2]] = true
	}
	assert.Equal(t, called, awstest.AllowedActions(t))
}
