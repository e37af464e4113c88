package catalog_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"pgregory.net/rapid"

	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/testing/seeded"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func platformOf(name, architecture string, gpus int32) *v1.Platform {
	return &v1.Platform{Name: name, Presets: []*v1.Preset{{Name: "only", Vcpus: 2, MemoryGibibytes: 8, Gpus: gpus, Architecture: architecture}}}
}

func imageOf(id, drivers string, platforms ...string) *v1.Image {
	return &v1.Image{KubernetesVersion: "1.34.1", InfraVersion: 1, Os: "linux", Id: id, DriversPreset: drivers, Platforms: platforms}
}

var listing = provider.Listing{
	Platforms: []*v1.Platform{platformOf("m1.small", "amd64", 0), platformOf("m7.large", "amd64", 0), platformOf("m7g.large", "arm64", 0), platformOf("g5.large", "amd64", 1)},
	Images:    map[string]provider.ListedImage{"x86": {Architecture: "amd64", Unsupported: []string{"m1.small"}}, "arm": {Architecture: "arm64"}},
}

func TestAnImageGetsThePlatformsThatItNamesAndThatCanBootIt(t *testing.T) {
	for _, c := range []struct {
		image     *v1.Image
		want, gap string
	}{
		{image: imageOf("x86", ""), want: "m7.large g5.large"},
		{image: imageOf("arm", ""), want: "m7g.large"},
		{image: imageOf("x86", "cuda"), want: "g5.large"},
		{image: imageOf("x86", "", "m*"), want: "m7.large"},
		{image: imageOf("x86", "cuda", "m7.large", "g*"), want: "m7.large g5.large"},
		{image: imageOf("x86", "", "m7.large", "m7g.large"), want: "m7.large", gap: `no platform "m7g.large" can boot the amd64 image x86`},
		{image: imageOf("arm", "cuda"), gap: "no platform can boot the arm64 image arm"},
		{image: imageOf("gone", "", "m7.large"), gap: "the image gone is not one that the provider lists"},
	} {
		done := catalog.Complete(&v1.Catalog{Images: []*v1.Image{c.image}}, listing)
		var offered []string
		for _, platform := range done.Catalog.GetPlatforms() {
			offered = append(offered, platform.GetName())
		}
		assert.Equal(t, c.want, strings.Join(offered, " "), c.image)
		assert.Len(t, done.Prices.GetPlatforms(), len(listing.Platforms), "nodes may still run on the others")
		assert.Equal(t, c.gap, strings.Join(done.Gaps, "; "), c.image)
	}
}

func TestAWrittenPlatformWinsAndNeedsNoListing(t *testing.T) {
	own := platformOf("m7.large", "", 0)
	own.Presets[0].PricePerHour = new(9.0)
	written := &v1.Catalog{Platforms: []*v1.Platform{own}, Images: []*v1.Image{imageOf("private", "", "m7.large")}}
	assert.False(t, catalog.NeedsListing(written))
	assert.True(t, proto.Equal(written, catalog.Complete(written, listing).Catalog))

	written.Images = []*v1.Image{imageOf("x86", "", "m7.large", "g*")}
	assert.Equal(t, []string{"x86"}, catalog.ImagesToList(written))
	assert.Same(t, own.GetPresets()[0], catalog.OnlyPreset(catalog.Complete(written, listing).Catalog, "m7.large"))
	assert.Equal(t, []string{"m7.large"}, catalog.Complete(written, provider.Listing{}).Catalog.GetImages()[0].GetPlatforms())
}

func TestTwoImagesThatNoTemplateCanTellApartAreAGap(t *testing.T) {
	both := listing
	both.Images = map[string]provider.ListedImage{"a": {Architecture: "amd64"}, "b": {Architecture: "amd64"}, "arm": {Architecture: "arm64"}}
	gaps := catalog.Complete(&v1.Catalog{Images: []*v1.Image{imageOf("a", ""), imageOf("arm", ""), imageOf("b", "")}}, both).Gaps
	require.Len(t, gaps, 1)
	assert.Contains(t, gaps[0], "the image b is hidden by a")
}

func TestEveryPlatformOfACompletedCatalogBootsAnImageOfItsArchitectureThatIsSmallInTheLog(t *testing.T) {
	seeded.Check(t, 200, func(t *rapid.T) {
		architectures, offer := rapid.SampledFrom([]string{"amd64", "arm64"}), provider.Listing{Images: map[string]provider.ListedImage{}}
		for i := range rapid.IntRange(0, 400).Draw(t, "platforms") {
			offer.Platforms = append(offer.Platforms, platformOf(fmt.Sprint("p", i), architectures.Draw(t, "architecture"), 0))
		}
		written := &v1.Catalog{}
		for i, patterns := range rapid.SliceOfN(rapid.SliceOfN(rapid.SampledFrom([]string{"*", "p1*", "p7", "q*"}), 0, 2), 1, 3).Draw(t, "patterns") {
			written.Images = append(written.Images, imageOf(fmt.Sprint(i), "", patterns...))
			offer.Images[fmt.Sprint(i)] = provider.ListedImage{Architecture: architectures.Draw(t, "image"), Unsupported: []string{"p10"}}
		}
		before := proto.CloneOf(written)

		done := catalog.Complete(written, offer).Catalog

		require.True(t, proto.Equal(before, written))
		for _, platform := range done.GetPlatforms() {
			image, miss := catalog.FindImage(done, catalog.Query{Minor: "1.34", Platform: platform.GetName()})
			require.Nil(t, miss)
			require.NotEqual(t, "p10", platform.GetName())
			require.Equal(t, platform.GetPresets()[0].GetArchitecture(), offer.Images[image.GetId()].Architecture)
			require.True(t, slices.Contains(image.GetPlatforms(), platform.GetName()) && len(image.GetPlatforms()) <= 100)
		}
	})
}
