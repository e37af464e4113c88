package packing

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// The most that a search takes on. Beyond that the pod counts as unsafe.
const (
	maxSearchTargets = 64
	maxSearchSteps   = 4000
)

// blockade searches for a way to deal out the rivals that blocks every target.
type blockade struct {
	*contest
	// left is how many pods each blocker still has.
	left  []int
	steps int
	// hopeless has the states from which there is no way.
	hopeless map[string]bool
}

// survivesSearch reports whether there is no such way. Unlike the bounds, it knows that pods come whole and must fit.
func (c *contest) survivesSearch(work *int) bool {
	if len(c.closures) > 0 || len(c.targets) > maxSearchTargets {
		return false
	}
	// Where the steps run out must not depend on names, or a swap's real nodes might fail where its planned ones passed.
	slices.SortStableFunc(c.targets, func(a, b target) int {
		return cmp.Or(slices.Compare(a.needs, b.needs), slices.Compare(a.settled.Free, b.settled.Free))
	})
	b := blockade{contest: c, hopeless: map[string]bool{}}
	for _, r := range c.blockers {
		b.left = append(b.left, r.count)
	}
	blocked := b.blocksFrom(0)
	*work += b.steps
	return !blocked
}

// blocksFrom reports whether the pods that are left can block the targets from this one on, or it has run out of steps.
func (b *blockade) blocksFrom(t int) bool {
	if t == len(b.targets) {
		return true
	}
	state := binary.AppendUvarint(nil, uint64(t))
	for _, count := range b.left {
		state = binary.AppendUvarint(state, uint64(count))
	}
	if b.hopeless[string(state)] {
		return false
	}
	rest := contest{targets: b.targets[t:], dimensions: b.dimensions}
	for i, r := range b.blockers {
		if b.left[i] > 0 {
			rest.blockers = append(rest.blockers, blocker{&rival{count: b.left[i]}, r.amounts, r.closes})
		}
	}
	b.steps += len(rest.blockers)
	if !rest.outlasts() && b.fill(t, 0, slices.Clone(b.targets[t].settled.Free), slices.Clone(b.targets[t].needs)) {
		return true
	}
	b.hopeless[string(state)] = true
	return false
}

// fill puts one more pod on the target, of the blocker from or a later one, and goes on until the target is blocked.
func (b *blockade) fill(t, from int, free, needs pods.Amounts) bool {
	for i := from; i < len(b.blockers); i++ {
		r := &b.blockers[i]
		if b.steps++; b.steps > maxSearchSteps {
			return true
		}
		if b.left[i] == 0 || !free.Covers(r.Requests) || !b.targets[t].admits(r.class) {
			continue
		}
		b.left[i]--
		free.Add(r.Requests, -1)
		needs.Add(r.amounts, -1)
		if r.closes || slices.Min(needs) <= 0 {
			if b.blocksFrom(t + 1) {
				return true
			}
		} else if b.fill(t, i, free, needs) {
			return true
		}
		b.left[i]++
		free.Add(r.Requests, 1)
		needs.Add(r.amounts, 1)
	}
	return false
}
