package packing

import (
	"cmp"
	"slices"

	nodegroup "github.com/drover-project/drover/internal/group"
)

// owner is what the offerings of one node group share.
type owner struct {
	offerings []*group
	// empty is how many of its Node objects count as spares.
	empty int
	// added is what it has in its pools beyond the nodes that are coming.
	added addition
	// zones counts the nodes of the group and its peers, in the pools too. It is nil if it has no peers.
	zones map[string]int
}

// addition is some new nodes of one owner.
type addition struct {
	count int
	size  nodegroup.Size
}

func (a addition) plus(g *group, count int) addition {
	return addition{a.count + count, a.size.Plus(g.Size, count)}
}

// ownersOf also sorts the groups.
func ownersOf(groups []*group) (owners []*owner, byName map[string]*owner) {
	slices.SortFunc(groups, func(a, b *group) int { return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.Offering, b.Offering)) })
	byName, zones := map[string]*owner{}, map[string]map[string]int{}
	for i, g := range groups {
		if g.Peers != "" && zones[g.Peers] == nil {
			zones[g.Peers] = map[string]int{}
		}
		if byName[g.Name] == nil {
			byName[g.Name] = &owner{zones: zones[g.Peers]}
			owners = append(owners, byName[g.Name])
		}
		g.index, g.owner = i, byName[g.Name]
		g.offerings = append(g.offerings, g)
	}
	return owners, byName
}

func (o *owner) name() string { return o.offerings[0].Name }

// find returns the first offering if the owner has no such one.
func (o *owner) find(offering string) *group {
	i, found := slices.BinarySearchFunc(o.offerings, offering, func(g *group, name string) int { return cmp.Compare(g.Offering, name) })
	if !found {
		i = 0
	}
	return o.offerings[i]
}

func (m *model) groupOf(n *Node) *group {
	if o := m.ownerOf[n.Group]; o != nil {
		return o.find(n.Offering)
	}
	return nil
}

func (g *group) countInZone(delta int) {
	if g.zones != nil {
		g.zones[g.Zone] += delta
	}
}

// whyNoRoom says why the group can't add a node beside those, or returns "".
func (g *group) whyNoRoom(beside addition) string {
	switch {
	case beside.count >= g.room():
		return cmp.Or(g.Blocked, "it is at its maximum size")
	case g.Limits != nil && !beside.plus(g, 1).size.Within(*g.Limits):
		return "another node would be beyond its limit of " + beside.plus(g, 1).size.Excess(*g.Limits)
	default:
		return ""
	}
}

func (g *group) hasRoom(beside addition) bool {
	return beside.count < g.room() && (g.Limits == nil || beside.plus(g, 1).size.Within(*g.Limits))
}

// toAdd fills in how many nodes each offering needs beyond those coming. Used says how many have got pods, and both follow the
// model's groups.
func (o *owner) toAdd(used, add []int) {
	var added addition
	empty := o.empty
	for _, g := range o.offerings {
		add[g.index] = max(0, min(used[g.index]-g.Coming, g.room()-added.count))
		added, empty = added.plus(g, add[g.index]), empty+max(0, g.Coming-used[g.index])
	}
	for _, g := range o.offerings {
		for ; empty < g.Spare && g.hasRoom(added); empty++ {
			add[g.index]++
			added = added.plus(g, 1)
		}
	}
}

// namedOfferings is the most offerings whose reasons stand for their group.
const namedOfferings = 3

// whyNot says why none of the offerings takes a pod of the class. It names those first that lack nothing but stock or room.
func (m *model) whyNot(o *owner, c *class) string {
	var opened addition
	for _, g := range o.offerings {
		opened = opened.plus(g, max(0, g.opened-g.starting-g.Coming))
	}
	type refusal struct {
		*group
		text string
		fits bool
	}
	var refusals []refusal
	for _, g := range o.offerings {
		text := m.whyUnfit(g, c)
		fits := text == ""
		if text = cmp.Or(text, g.whyNoRoom(opened)); text == "" {
			return ""
		}
		refusals = append(refusals, refusal{g, text, fits})
	}
	if slices.ContainsFunc(refusals, func(r refusal) bool { return r.fits }) {
		refusals = slices.DeleteFunc(refusals, func(r refusal) bool { return !r.fits })
	}
	if len(refusals) == len(o.offerings) && !slices.ContainsFunc(refusals, func(r refusal) bool { return r.text != refusals[0].text }) {
		return refusals[0].text
	}
	slices.SortStableFunc(refusals, func(a, b refusal) int { return cmp.Compare(b.Size.Weight(), a.Size.Weight()) })
	var texts, seen []string
	for _, r := range refusals {
		if !slices.Contains(seen, r.text) {
			seen, texts = append(seen, r.text), append(texts, "as "+r.Offering+", "+r.text)
		}
	}
	return nodegroup.SomeOf(texts, len(texts), namedOfferings)
}
