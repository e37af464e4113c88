package autoscaler

import (
	"slices"

	"github.com/drover-project/drover/internal/group"
)

// variant is one offering of a revision. Its nodes are alike, so it is what the autoscaler learns about.
type variant struct {
	*group.Revision

	offering group.Offering
}

// variantKey is the same for the revisions of one family, since they make the same machines.
type variantKey struct {
	group    string
	family   int64
	offering group.Offering
}

func (v variant) key(g *group.Group) variantKey {
	return variantKey{g.ID, group.FamilyOf(v.Revision.Revision), v.offering}
}

// variantOf puts an adopted node of an unlisted zone in the revision's first.
func variantOf(g *group.Group, n *group.Node) variant {
	v := variant{g.Revision(n.Revision), n.Offering}
	if zones := group.ZonesOf(v.Revision.Revision); !slices.Contains(zones, v.offering.Zone) {
		v.offering.Zone = zones[0]
	}
	return v
}

// nextVariants returns those that the group's new nodes may be.
func nextVariants(g *group.Group) (variants []variant) {
	revision := g.RevisionForNewNodes()
	for _, o := range group.Offerings(revision.Revision) {
		variants = append(variants, variant{revision, o})
	}
	return variants
}

// made reports whether Drover has made the node as this variant.
func (v variant) made(g *group.Group, n *group.Node) bool {
	return n.Offering == v.offering && !n.Adopted() && g.Makes(v.Revision.Revision, n)
}

func (v variant) capacity() group.Capacity { return v.CapacityOf(v.offering) }

// entryName tells the packing's entries for one group apart. A group with one offering has one entry, for all its nodes.
func entryName(g *group.Group, o group.Offering) string {
	if !g.Mixed() {
		return ""
	}
	return o.String()
}

// offeringNamed undoes entryName.
func offeringNamed(g *group.Group, name string) group.Offering {
	offerings := group.Offerings(g.RevisionForNewNodes().Revision)
	return offerings[max(0, slices.IndexFunc(offerings, func(o group.Offering) bool { return o.String() == name }))]
}

// isManaged reports whether the autoscaler resizes the group, or swaps its nodes.
func isManaged(g *group.Group) bool { return g.Autoscaled() || g.MaySwap() }

func hasSizes(g *group.Group) bool { return len(g.RevisionForNewNodes().GetAlternatives()) > 0 }
