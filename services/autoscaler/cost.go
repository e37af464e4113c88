package autoscaler

import (
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// preemptibleShare is what a preemptible machine is taken to cost of a regular one, where the catalog doesn't say.
const preemptibleShare = 0.5

// readPriced reports whether the catalog has a price for every machine that may be compared. A price says nothing beside a size.
func (s *clusterState) readPriced() bool {
	for _, g := range s.autoscaled {
		for _, t := range group.TypesOf(g.RevisionForNewNodes().Revision) {
			if _, known := s.priceOrGuess(group.OfferingIn("", t)); !known {
				return false
			}
		}
	}
	return true
}

func platformsInUse(offer *v1.Catalog, groups []*group.Group) *v1.Catalog {
	used := sets.New[string]()
	for _, g := range groups {
		for _, revision := range g.Revisions {
			for _, t := range group.TypesOf(revision.Revision) {
				used.Insert(t.GetPlatform())
			}
		}
	}
	return &v1.Catalog{Platforms: slices.DeleteFunc(slices.Clone(offer.GetPlatforms()), func(p *v1.Platform) bool { return !used.Has(p.GetName()) })}
}

func (s *clusterState) priceOrGuess(o group.Offering) (float64, bool) {
	price, known := catalog.Price(s.catalog, o)
	if !known && o.Preemptible {
		o.Preemptible = false
		price, known = catalog.Price(s.catalog, o)
		price *= preemptibleShare
	}
	return price, known
}

// costOf compares the offerings of autoscaled groups. It is above zero, so that free machines still compare by their sizes.
func (s *clusterState) costOf(g *group.Group, o group.Offering) float64 {
	weight := g.SizeOfOffering(o).Weight()
	if o.Preemptible {
		weight *= preemptibleShare
	}
	if price, known := s.priceOrGuess(o); known && s.priced() {
		return max(price, weight*1e-9)
	}
	return weight
}

// machine is one of a group's offerings.
type machine struct {
	group    *group.Group
	offering group.Offering
}

func machinesOf(nodes []candidate) []machine {
	machines := make([]machine, len(nodes))
	for i, c := range nodes {
		machines[i] = machine{c.group, c.node.Offering}
	}
	return machines
}

// saving is what it saves to have the added machines in place of the removed ones.
func (s *clusterState) saving(removed, added []machine) *v1.Saving {
	var size group.Size
	perHour, priced := 0.0, true
	count := func(machines []machine, sign int) {
		for _, m := range machines {
			price, known := catalog.Price(s.catalog, m.offering)
			size, perHour, priced = size.Plus(m.group.SizeOfOffering(m.offering), sign), perHour+price*float64(sign), priced && known
		}
	}
	count(removed, 1)
	count(added, -1)
	saving := &v1.Saving{Vcpus: size.VCPUs, MemoryGibibytes: size.MemoryGiB, Gpus: size.GPUs}
	if priced {
		saving.PerHour = new(math.Round(perHour*1e6) / 1e6)
	}
	return saving
}
