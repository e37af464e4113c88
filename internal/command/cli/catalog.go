package cli

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/explain/cost"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func catalogCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "catalog",
		Short: "List the platforms, presets and images that groups may use",
		Long: `List what a template may name: platforms with their presets, and which OS and
GPU drivers go with each Kubernetes version. Where several rows fit a template,
the first one's OS is the default. The table shows the newest image of each
kind, and -o json or yaml shows all. Presets that have prices are listed again,
with what one machine costs an hour.`,
		Example: "  drover catalog | grep h100",
		Args:    Takes(0, 0),
	})
	return c.runs(func(ctx context.Context, _ []string) error {
		offer, err := c.NodeGroups.GetCatalog(ctx, &v1.GetCatalogRequest{ParentId: c.cluster})
		if err != nil {
			return err
		}
		return c.show(offer, func() {
			c.printPlatforms(offer.GetPlatforms())
			c.stdout.Linef("")
			if cost.HasPrices(offer) {
				c.printPrices(offer.GetPlatforms())
				c.stdout.Linef("")
			}
			c.printImages(offer.GetImages())
		})
	})
}

func (c *call) printPlatforms(platforms []*v1.Platform) {
	table := c.stdout.Table("PLATFORM", "ARCH", "PRESETS")
	for _, platform := range platforms {
		presets := map[string][]string{}
		for _, preset := range platform.GetPresets() {
			arch := catalog.Architecture(preset)
			presets[arch] = append(presets[arch], preset.GetName())
		}
		for _, arch := range slices.Sorted(maps.Keys(presets)) {
			for line := range slices.Chunk(presets[arch], 5) {
				table.Row(platform.GetName(), arch, strings.Join(line, ", "))
			}
		}
	}
	table.Flush()
}

func (c *call) printPrices(platforms []*v1.Platform) {
	table := c.stdout.Table("PLATFORM", "PRESET", "PRICE", "PREEMPTIBLE")
	for _, platform := range platforms {
		for _, preset := range platform.GetPresets() {
			if cost.HasPrice(preset) {
				table.Row(platform.GetName(), preset.GetName(), priceCell(preset.PricePerHour), priceCell(preset.PreemptiblePricePerHour))
			}
		}
	}
	table.Flush()
}

func (c *call) printImages(images []*v1.Image) {
	table := c.stdout.Table("VERSION", "OS", "DRIVERS", "NEWEST IMAGE", "PLATFORMS")
	for _, image := range images {
		superseded := slices.ContainsFunc(images, func(other *v1.Image) bool {
			return other.GetInfraVersion() > image.GetInfraVersion() && catalog.Minor(other) == catalog.Minor(image) && other.GetOs() == image.GetOs() &&
				other.GetDriversPreset() == image.GetDriversPreset() && slices.Equal(other.GetPlatforms(), image.GetPlatforms())
		})
		if !superseded {
			table.Row(catalog.Minor(image), image.GetOs(), cmp.Or(image.GetDriversPreset(), "none"), group.ImageVersion(image), platformsCell(image.GetPlatforms()))
		}
	}
	table.Flush()
}

// platformsCell shortens a cloud's hundreds of platforms.
func platformsCell(names []string) string {
	const most = 20
	if len(names) > most {
		return group.SomeOf(names, len(names), most/4)
	}
	return strings.Join(names, ", ")
}
