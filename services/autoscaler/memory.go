package autoscaler

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// memory is what one plan leaves to the next, beside the log. A restart loses it, and that only makes waits begin again.
type memory struct {
	usage *usage
	// setups are by the name of the node.
	setups map[string]*setup
	// patience is by the signature of the waiting pods.
	patience map[uint64]*patience
	// pacers are by the id of a group or the name of a node.
	pacers  map[string]*pacer
	answers map[types.UID]*answer
	burst   burst
	search  search
}

func newMemory() *memory { return &memory{usage: newUsage()} }

// forget leaves usage alone, since the watches reach it from other goroutines.
func (m *memory) forget() { m.setups, m.patience, m.pacers, m.answers = nil, nil, nil, nil }

// answer is what a ProvisioningRequest has been told. The cache may have yet to show it.
type answer struct {
	conditions []metav1.Condition
	retryAt    time.Time
}

// carry returns the entry that the last plan had under the key, or a new one, and keeps it for the next plan.
func carry[K comparable, V any](last, next map[K]*V, key K) *V {
	if next[key] = last[key]; next[key] == nil {
		next[key] = new(V)
	}
	return next[key]
}
