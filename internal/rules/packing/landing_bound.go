package packing

import (
	"maps"
	"math"
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// outlasts reports whether blocking every target takes more than the rivals have, in number or in volume.
func (c *contest) outlasts() bool {
	total, largest := make(pods.Amounts, c.dimensions), make(pods.Amounts, c.dimensions)
	count, closers := 0, 0
	for _, b := range c.blockers {
		if b.closes {
			closers += b.count
			continue
		}
		count += b.count
		for i, amount := range b.amounts {
			total[i], largest[i] = addTimes(total[i], amount, b.count), max(largest[i], amount)
		}
	}
	// A site's cost is that of its cheapest dimension, among those in which the rivals have enough.
	c.costs = slices.Grow(c.costs[:0], len(c.targets))
	costs := c.costs[:len(c.targets)]
	price := func(of func(i int, need int64) float64) {
		for t, s := range c.targets {
			costs[t] = math.Inf(1)
			for i, need := range s.needs {
				if need <= total[i] {
					costs[t] = min(costs[t], of(i, need))
				}
			}
		}
	}
	price(func(i int, need int64) float64 { return float64((need + largest[i] - 1) / largest[i]) })
	if c.costsMore(costs, float64(count), closers) {
		return true
	}

	// Volume is a share of what all the targets need. A pod weighs its greatest share, so pods that block a site
	// weigh at least its cost, whichever dimension they use.
	scale, matters := make([]float64, c.dimensions), make([]bool, c.dimensions)
	for _, s := range c.targets {
		for i, need := range s.needs {
			scale[i], matters[i] = scale[i]+float64(need), matters[i] || need <= total[i]
		}
	}
	volume := 0.0
	for _, b := range c.blockers {
		weight := 0.0
		for i, amount := range b.amounts {
			if matters[i] && !b.closes {
				weight = max(weight, float64(amount)/scale[i])
			}
		}
		volume += weight * float64(b.count)
	}
	price(func(i int, need int64) float64 { return float64(need) / scale[i] })
	return c.costsMore(costs, volume, closers)
}

// addTimes stops just short of never.
func addTimes(sum, amount int64, times int) int64 {
	if float64(amount)*float64(times) >= never {
		return never - 1
	}
	return min(sum+amount*int64(times), never-1)
}

// costsMore reports whether the targets cost more than the budget, once the rivals have closed the dearest for nothing.
func (c *contest) costsMore(costs []float64, budget float64, closers int) bool {
	sum := 0.0
	for i := range costs {
		costs[i] = min(costs[i], 2*budget+1)
		sum += costs[i]
	}
	// The margin keeps rounding from deciding a tie.
	budget += sum * 1e-9
	for _, closure := range c.closures {
		byDomain := map[string]float64{}
		for i, s := range c.targets {
			if domain, ok := s.Domain(closure.key); ok {
				byDomain[domain] += costs[i]
			}
		}
		sum -= sumOfGreatest(slices.Collect(maps.Values(byDomain)), closure.domains)
	}
	return sum-sumOfGreatest(costs, closers) > budget
}

func sumOfGreatest(values []float64, count int) (sum float64) {
	if count == 0 {
		return 0
	}
	slices.Sort(values)
	for _, value := range values[max(0, len(values)-count):] {
		sum += value
	}
	return sum
}
