package catalog

import (
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Price returns what one machine of the offering costs an hour, and whether the catalog says so.
func Price(catalog *v1.Catalog, o group.Offering) (perHour float64, known bool) {
	switch preset, _ := FindPreset(catalog, o.Platform, o.Preset); {
	case preset == nil:
		return 0, false
	case o.Preemptible:
		return preset.GetPreemptiblePricePerHour(), preset.PreemptiblePricePerHour != nil
	default:
		return preset.GetPricePerHour(), preset.PricePerHour != nil
	}
}
