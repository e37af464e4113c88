package pods

import (
	"fmt"
	"math"
	"slices"
)

// conflictKind has a sentence with a gap for the topology key, and kube-scheduler's words for the same.
type conflictKind struct{ format, schedulerReason string }

const (
	affinityReason = "node(s) didn't match pod affinity rules"
	spreadReason   = "node(s) didn't match pod topology spread constraints"
)

var (
	noAffinityLabel   = &conflictKind{"a node lacks the label %s, which the pod's affinity needs", affinityReason}
	noAffinityPod     = &conflictKind{"the pod's affinity needs a pod that doesn't run in the same %s", affinityReason}
	ownAntiAffinity   = &conflictKind{"the pod's anti-affinity names a pod in the same %s", "node(s) didn't match pod anti-affinity rules"}
	otherAntiAffinity = &conflictKind{"a pod in the same %s has anti-affinity to it", "node(s) didn't satisfy existing pods anti-affinity rules"}
	noSpreadLabel     = &conflictKind{"a node lacks the label %s, which the pod spreads over", spreadReason + " (missing required label)"}
	tooMuchSkew       = &conflictKind{"the pod's spread over %s would be too uneven", spreadReason}
)

// Conflict is a rule about other pods that keeps a pod off a node. The zero value is none.
type Conflict struct {
	kind *conflictKind
	key  *TopologyKey
	// For tooMuchSkew: which spread, and the count that its emptiest domain must reach for the conflict to go.
	spread, until int
}

// Exists reports whether there is a conflict. The other methods need one.
func (c Conflict) Exists() bool { return c.kind != nil }

func (c Conflict) String() string { return fmt.Sprintf(c.kind.format, c.key.name) }

// SchedulerReason is the conflict in kube-scheduler's words.
func (c Conflict) SchedulerReason() string { return c.kind.schedulerReason }

// Conflict checks all of the class's rules about other pods.
func (c *Class) Conflict(n *Node) Conflict {
	if conflict := c.ConflictOn(n, true); conflict.Exists() {
		return conflict
	}
	return c.ConflictOn(n, false)
}

// ConflictOn checks either the rules on coarse keys or the others.
func (c *Class) ConflictOn(n *Node, coarse bool) Conflict {
	for _, t := range c.affinity {
		if t.key.Coarse != coarse {
			continue
		}
		if count, ok := t.on(n); !ok {
			return Conflict{kind: noAffinityLabel, key: t.key}
		} else if count == 0 && !c.isFirstOfItsKind() {
			return Conflict{kind: noAffinityPod, key: t.key}
		}
	}
	for i, t := range c.avoids {
		if t.key.Coarse != coarse {
			continue
		}
		if count, _ := t.on(n); count > 0 && i < len(c.antiAffinity) {
			return Conflict{kind: ownAntiAffinity, key: t.key}
		} else if count > 0 {
			return Conflict{kind: otherAntiAffinity, key: t.key}
		}
	}
	for i, s := range c.spreads {
		if s.key.Coarse != coarse {
			continue
		}
		count, ok := s.on(n)
		if !ok {
			return Conflict{kind: noSpreadLabel, key: s.key}
		}
		if slices.Contains(c.Matches, s.selector) {
			count++
		}
		if until := count - s.maxSkew; s.least(s.minDomains) < until {
			return Conflict{tooMuchSkew, s.key, i, until}
		}
	}
	return Conflict{}
}

// isFirstOfItsKind reports whether the pod has affinity to pods like itself, and none runs yet. It may then go anywhere.
func (c *Class) isFirstOfItsKind() bool {
	return slices.Contains(c.Matches, c.affinitySelector) && !slices.ContainsFunc(c.affinity, func(t *counter) bool { return len(t.counts) > 0 })
}

// MayConflict reports whether Conflict has any rule to check.
func (c *Class) MayConflict() bool { return c.MayNeedOthers() || len(c.avoids) > 0 }

// MayNeedOthers reports whether placing other pods can make a node fit, as it can under affinity and spread.
func (c *Class) MayNeedOthers() bool { return len(c.affinity)+len(c.spreads) > 0 }

// RepelsItself reports whether two of the class's pods can't share a node.
func (c *Class) RepelsItself() bool {
	return slices.ContainsFunc(c.repels, func(t *counter) bool { return slices.Contains(c.avoids, t) })
}

// LikelyOnOneNode guesses how many of so many pods of the class one new node could take, whatever its room.
func (c *Class) LikelyOnOneNode(waiting int) int {
	if len(c.Ports) > 0 || c.RepelsItself() {
		return 1
	}
	most := waiting
	for _, s := range c.spreads {
		switch domains := len(s.eligible.nodesIn); {
		case domains == 0 || !slices.Contains(c.Matches, s.selector):
		case s.key.IsHostname():
			most = min(most, s.least(s.minDomains)+s.maxSkew)
		default:
			most = min(most, (waiting+domains-1)/domains+s.maxSkew-1)
		}
	}
	return max(1, most)
}

// HostAffinity returns the selector of the pods that the class must share a node with, and a function that counts them
// on a node. Both are nil if there is no such rule.
func (c *Class) HostAffinity() (*Selector, func(*Node) int) {
	for _, t := range c.affinity {
		if t.key.IsHostname() {
			return c.affinitySelector, func(n *Node) int { return t.counts[n.hostname] }
		}
	}
	return nil, nil
}

// SeenConflicts tells a search when the nodes that it passed over for one class are worth another look. It leaves out
// coarse keys, and changes on a passed node itself, which the search must look out for.
type SeenConflicts struct {
	// until has, for each spread, the count of its emptiest domain at which one of the conflicts goes.
	until []int
	// changes sums the changes of counters that may end any of the conflicts.
	changes int
}

// Add remembers a conflict, if it exists, and reports whether it does. Call Expired first.
func (s *SeenConflicts) Add(c Conflict) bool {
	if c.until > 0 {
		s.until[c.spread] = min(s.until[c.spread], c.until)
	}
	return c.Exists()
}

// Expired reports whether one of the conflicts may have gone, and then forgets them all.
func (s *SeenConflicts) Expired(c *Class) bool {
	changes, expired := 0, len(s.until) != len(c.spreads)
	for _, t := range c.affinity {
		changes += t.flips
	}
	addRemovals := func(t *counter) {
		if !t.key.Coarse && !t.key.IsHostname() {
			changes += t.removals
		}
	}
	for _, t := range c.avoids {
		addRemovals(t)
	}
	for i, spread := range c.spreads {
		addRemovals(spread.counter)
		expired = expired || spread.least(spread.minDomains) >= s.until[i]
	}
	if expired = expired || changes != s.changes; expired {
		s.until, s.changes = s.until[:0], changes
		for range c.spreads {
			s.until = append(s.until, math.MaxInt)
		}
	}
	return expired
}
