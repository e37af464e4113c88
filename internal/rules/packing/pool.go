package packing

import "github.com/drover-project/drover/internal/rules/pods"

// pool is a row of nodes that agree on every coarse key. Pods go to the first node that fits.
type pool struct {
	id    int
	nodes []*node
	// most is a binary tree in an array, with the nodes as its leaves. Each entry has the greatest free amounts under
	// it, so that a search steps over full stretches.
	most          pods.Amounts
	leaves, width int
}

func (m *model) newPool() *pool {
	m.pools++
	return &pool{id: m.pools - 1, width: len(m.Resources)}
}

func (p *pool) entry(i int) pods.Amounts { return p.most[i*p.width : (i+1)*p.width] }

func (p *pool) push(n *node) {
	n.pool, n.slot = p, int32(len(p.nodes))
	p.nodes = append(p.nodes, n)
	if len(p.nodes) <= p.leaves {
		p.update(n)
		return
	}
	p.leaves = max(1, 2*p.leaves)
	p.most = make(pods.Amounts, 2*p.leaves*p.width)
	for _, n := range p.nodes {
		p.update(n)
	}
}

func (p *pool) pop() *node {
	n := p.nodes[len(p.nodes)-1]
	p.nodes, n.pool = p.nodes[:n.slot], nil
	p.set(n.slot, nil)
	return n
}

func (p *pool) update(n *node) {
	if n.closed {
		p.set(n.slot, nil)
	} else {
		p.set(n.slot, n.Free)
	}
}

func (p *pool) set(slot int32, free pods.Amounts) {
	i := p.leaves + int(slot)
	clear(p.entry(i))
	copy(p.entry(i), free)
	for changed := true; changed && i > 1; {
		i /= 2
		changed = false
		parent, left, right := p.entry(i), p.entry(2*i), p.entry(2*i+1)
		for r := range parent {
			if most := max(left[r], right[r]); most != parent[r] {
				parent[r], changed = most, true
			}
		}
	}
}

// nextWithRoom returns the first slot, from the given one on, whose node covers the requests, or else the pool's length.
func (p *pool) nextWithRoom(from int32, requests pods.Amounts) int32 {
	if int(from) >= len(p.nodes) {
		return int32(len(p.nodes))
	}
	for i := p.leaves + int(from); ; {
		if p.entry(i).Covers(requests) {
			if i >= p.leaves {
				return int32(i - p.leaves)
			}
			i *= 2
			continue
		}
		for i%2 == 1 {
			i /= 2
		}
		if i == 0 {
			return int32(len(p.nodes))
		}
		i++
	}
}

// coarseDomains is the most domains that a coarse key has. Each costs every pod a look at another pool.
const coarseDomains = 16

// chooseCoarseKeys marks the keys with few domains among the nodes, and returns them.
func (m *model) chooseCoarseKeys(nodes []*node) []*pods.TopologyKey {
	var coarse []*pods.TopologyKey
	for _, key := range m.Keys {
		if key.IsHostname() {
			continue
		}
		domains := map[string]bool{}
		for _, n := range nodes {
			if domain, ok := n.Domain(key); ok && len(domains) <= coarseDomains {
				domains[domain] = true
			}
		}
		if key.Coarse = len(domains) <= coarseDomains; key.Coarse {
			coarse = append(coarse, key)
		}
	}
	return coarse
}

// domainsOf appends the node's values of the keys to into[:0]. A label's value holds neither separator.
func domainsOf(into []byte, n *node, keys []*pods.TopologyKey) []byte {
	into = into[:0]
	for _, key := range keys {
		if domain, ok := n.Domain(key); ok {
			into = append(append(into, '='), domain...)
		}
		into = append(into, ',')
	}
	return into
}

// split makes pools of each tier of nodes, in the order in which their first nodes come.
func (m *model) split(coarse []*pods.TopologyKey, tiers ...[]*node) []*pool {
	var pools []*pool
	var domains []byte
	for _, tier := range tiers {
		known := map[string]*pool{}
		for _, n := range tier {
			domains = domainsOf(domains, n, coarse)
			p := known[string(domains)]
			if p == nil {
				p = m.newPool()
				known[string(domains)], pools = p, append(pools, p)
			}
			p.push(n)
		}
	}
	return pools
}
