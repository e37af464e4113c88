// Package cost says what a group's machines cost, and what share of them its pods request. It is pure.
package cost

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Of returns the cost of the machines that the group has, without prices.
func Of(g *group.Group) *v1.Cost { return OfMachines(g, g.CountByOffering((*group.Node).HasMachine)) }

// OfMachines returns the cost of so many machines of each of the group's offerings, without prices.
func OfMachines(g *group.Group, counts map[group.Offering]int) *v1.Cost {
	var size group.Size
	var machines []*v1.MachineCount
	for _, o := range slices.SortedFunc(maps.Keys(counts), byZoneAndType) {
		size = size.Plus(g.SizeOfOffering(o), counts[o])
		machines = append(machines, &v1.MachineCount{Offering: o.Proto(), Count: int64(counts[o])})
	}
	return &v1.Cost{Vcpus: size.VCPUs, MemoryGibibytes: size.MemoryGiB, Gpus: size.GPUs, Machines: machines}
}

func byZoneAndType(a, b group.Offering) int {
	return cmp.Or(cmp.Compare(a.Zone, b.Zone), cmp.Compare(a.String(), b.String()))
}

// Priced fills in the catalog's prices, and returns c. A sum that lacked a price would be too low, so it is left out.
// Without machines, the sum is 0 only if the catalog has any prices.
func Priced(c *v1.Cost, offer *v1.Catalog) *v1.Cost {
	sum, complete := 0.0, len(c.GetMachines()) > 0 || HasPrices(offer)
	for _, m := range c.GetMachines() {
		price, known := catalog.Price(offer, group.OfferingOf(m.GetOffering()))
		if sum, complete = sum+price*float64(m.GetCount()), complete && known; known {
			m.PricePerHour = new(price)
		}
	}
	if complete {
		// Sums of decimal prices come out as 0.30000000000000004.
		c.PerHour = new(math.Round(sum*1e6) / 1e6)
	}
	return c
}

// HasPrices reports whether any preset has a price.
func HasPrices(offer *v1.Catalog) bool {
	return slices.ContainsFunc(offer.GetPlatforms(), func(p *v1.Platform) bool { return slices.ContainsFunc(p.GetPresets(), HasPrice) })
}

// HasPrice reports whether the preset has a price of either kind.
func HasPrice(p *v1.Preset) bool { return p.PricePerHour != nil || p.PreemptiblePricePerHour != nil }

// SizeOf returns the resources of a cost's machines.
func SizeOf(c *v1.Cost) group.Size {
	return group.Size{VCPUs: c.GetVcpus(), MemoryGiB: c.GetMemoryGibibytes(), GPUs: c.GetGpus()}
}
