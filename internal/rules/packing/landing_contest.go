package packing

import (
	"slices"

	"github.com/drover-project/drover/internal/rules/pods"
)

// contest is a trial on some sites, in numbers. The rivals block a site by taking what it needs in any one dimension.
// The dimensions are the model's resources, then devices, then each spread over hostnames.
type contest struct {
	targets  []target
	blockers []blocker
	// closures are the ways in which rivals close whole domains.
	closures   []closure
	dimensions int

	// numbers backs the targets' needs and the blockers' amounts, and costs is a buffer.
	numbers pods.Amounts
	costs   []float64
}

// target is a site that the pod fits.
type target struct {
	*site
	// needs is how much blocks it in each dimension.
	needs pods.Amounts
}

// blocker is a rival, with what one of its pods takes in each dimension.
type blocker struct {
	*rival
	amounts pods.Amounts
	// closes says that one pod blocks a site.
	closes bool
}

// closure is how many domains of a key the rivals can close.
type closure struct {
	key     *pods.TopologyKey
	domains int
}

// never is more than any rivals take, and leaves room to add to it.
const never = 1 << 61

// hasRoom reports whether one of the sites is sure to take the pod, with the minimums of these spreads as they are.
func (t *trial) hasRoom(open []*site, spreads []pods.SettledSpread) bool {
	c := t.newContest(open, spreads)
	t.work += len(open) + len(c.blockers)
	if len(c.targets) == 0 {
		return false
	}
	if c.outlasts() {
		return true
	}
	if !t.thorough {
		return false
	}
	c.blockers = slices.DeleteFunc(c.blockers, func(b blocker) bool {
		return !slices.ContainsFunc(c.targets, func(s target) bool { t.work++; return s.admits(b.class) })
	})
	c.roundNeedsUp()
	return c.outlasts() || c.survivesSearch(&t.work)
}

// roundNeedsUp sharpens the bounds: pods of 500 millicores take 1000 to block a site that needs 501.
func (c *contest) roundNeedsUp() {
	for i := range c.dimensions {
		var step int64
		for _, b := range c.blockers {
			for amount := b.amounts[i]; amount > 0; {
				step, amount = amount, step%amount
			}
		}
		for _, s := range c.targets {
			if step > 1 && s.needs[i] < never {
				s.needs[i] = min(never, (s.needs[i]+step-1)/step*step)
			}
		}
	}
}

// newContest reuses the memory of the last one.
func (t *trial) newContest(open []*site, spreads []pods.SettledSpread) *contest {
	c := &t.contest
	c.dimensions, c.targets, c.blockers, c.closures = t.width+1+len(spreads), c.targets[:0], c.blockers[:0], nil
	c.numbers = append(c.numbers[:0], make(pods.Amounts, c.dimensions*(len(open)+len(t.rivals)))...)
	numbers := c.numbers
	row := func() (next pods.Amounts) {
		next, numbers = numbers[:c.dimensions], numbers[c.dimensions:]
		return next
	}
	devices := t.deviceRivalry()
	var wider []*pods.TopologyKey
	for i := range t.rivals {
		b := blocker{rival: &t.rivals[i], amounts: row(), closes: t.rivals[i].clashes}
		copy(b.amounts, b.takes)
		if b.amounts[t.width] = int64(b.devices); devices.alike {
			b.amounts[t.width] = int64(min(b.devices, 1))
		}
		for j := range spreads {
			if s := &spreads[j]; s.Key.IsHostname() && s.Counts(b.Class) {
				b.amounts[t.width+1+j], b.closes = 1, b.closes || s.Skew == 0
			}
		}
		for _, key := range b.wider {
			if !slices.Contains(wider, key) {
				wider = append(wider, key)
			}
		}
		c.blockers = append(c.blockers, b)
	}
	for _, s := range open {
		if needs := row(); t.fillNeeds(needs, s, spreads, devices) {
			c.targets = append(c.targets, target{s, needs})
		}
	}
	for _, key := range wider {
		c.closures = append(c.closures, closure{key, t.countRivals(func(r *rival) bool { return slices.Contains(r.wider, key) })})
	}
	for i := range spreads {
		if s := &spreads[i]; !s.Key.IsHostname() {
			if domains := t.domainsToFill(c.targets, s); domains > 0 {
				c.closures = append(c.closures, closure{s.Key, domains})
			}
		}
	}
	return c
}

// fillNeeds works out what blocks the site. It reports false if the pod can't count on the site at all.
func (t *trial) fillNeeds(needs pods.Amounts, s *site, spreads []pods.SettledSpread, devices deviceRivalry) bool {
	for i := range needs {
		needs[i] = never
	}
	for i, want := range t.class.RequestsOn(&s.settled) {
		if want > 0 {
			needs[i] = s.settled.Free[i] - want + 1
		}
	}
	for i := range spreads {
		spread := &spreads[i]
		domain, ok := s.Domain(spread.Key)
		need := spread.Least + spread.Skew + 1 - spread.In(domain)
		if !ok || need <= 0 {
			return false
		}
		needs[t.width+1+i] = int64(need)
	}
	if devices.total == 0 {
		return true
	}
	// The room is made of allocations that share no device, so each device that a rival takes spoils at most one.
	room := t.class.DeviceRoom(&s.settled, min(devices.total+1, maxDeviceRoom))
	if room.Divisible && !devices.alike {
		room.Pods = 1
	}
	needs[t.width] = int64(room.Pods)
	return !room.Networked || room.Pods > devices.total
}

// maxDeviceRoom bounds the calls of the allocator for one node.
const maxDeviceRoom = 256

// deviceRivalry is how many devices the rivals take at most, and whether all ask for the same as the pod.
type deviceRivalry struct {
	total int
	alike bool
}

func (t *trial) deviceRivalry() deviceRivalry {
	d := deviceRivalry{alike: true}
	for i := range t.rivals {
		r := &t.rivals[i]
		d.total, d.alike = d.total+r.count*r.devices, d.alike && r.alike
	}
	return d
}

// domainsToFill is how many of the targets' domains the rivals can fill to the spread's skew.
func (t *trial) domainsToFill(targets []target, spread *pods.SettledSpread) (filled int) {
	var needs []int
	seen := map[string]bool{}
	for _, s := range targets {
		if domain, _ := s.Domain(spread.Key); !seen[domain] {
			seen[domain], needs = true, append(needs, spread.Least+spread.Skew+1-spread.In(domain))
		}
	}
	slices.Sort(needs)
	left := t.countRivals(func(r *rival) bool { return spread.Counts(r.Class) })
	for _, need := range needs {
		if left -= need; left >= 0 {
			filled++
		}
	}
	return filled
}
