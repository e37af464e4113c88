package packing

// pool is a row of nodes that agree on every coarse key. Pods go to the first node that fits.
type pool struct {
	id    int
	nodes []*node
	// most is a binary tree in an array, with the nodes as its leaves. Each entry has the greatest free amounts under
	// it, so that a search steps over full stretches.
	most          amounts
	leaves, width int
}

func (m *model) newPool() *pool {
	m.pools++
	return &pool{id: m.pools - 1, width: len(m.resources)}
}

func (p *pool) entry(i int) amounts { return p.most[i*p.width : (i+1)*p.width] }

func (p *pool) push(n *node) {
	n.pool, n.slot = p, int32(len(p.nodes))
	p.nodes = append(p.nodes, n)
	if len(p.nodes) <= p.leaves {
		p.update(n)
		return
	}
	p.leaves = max(1, 2*p.leaves)
	p.most = make(amounts, 2*p.leaves*p.width)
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
		p.set(n.slot, n.free)
	}
}

func (p *pool) set(slot int32, free amounts) {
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
func (p *pool) nextWithRoom(from int32, requests amounts) int32 {
	if int(from) >= len(p.nodes) {
		return int32(len(p.nodes))
	}
	for i := p.leaves + int(from); ; {
		if p.entry(i).covers(requests) {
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
func (m *model) chooseCoarseKeys(nodes []*node) []*topologyKey {
	var coarse []*topologyKey
	for _, key := range m.keys {
		if key.isHostname() {
			continue
		}
		domains := map[string]bool{}
		for _, n := range nodes {
			if domain, ok := n.domain(key); ok && len(domains) <= coarseDomains {
				domains[domain] = true
			}
		}
		if key.coarse = len(domains) <= coarseDomains; key.coarse {
			coarse = append(coarse, key)
		}
	}
	return coarse
}

func (s signature) domains(n *node, keys []*topologyKey) signature {
	for _, key := range keys {
		domain, ok := n.domain(key)
		s = s.flag(ok).text(domain)
	}
	return s
}

// split makes pools of each tier of nodes, in the order in which their first nodes come.
func (m *model) split(coarse []*topologyKey, tiers ...[]*node) []*pool {
	var pools []*pool
	for _, tier := range tiers {
		known := map[string]*pool{}
		for _, n := range tier {
			m.scratch = m.scratch[:0].domains(n, coarse)
			intern(known, m.scratch, func() *pool {
				pools = append(pools, m.newPool())
				return pools[len(pools)-1]
			}).push(n)
		}
	}
	return pools
}
