package loop

import (
	"crypto/rand"
	"strings"
)

// Runtime is everything that makes one run of a service differ from another. The simulation supplies its own, so that
// a seed fixes the order of all steps. A field that is nil gets the real thing.
type Runtime struct {
	// NewID returns the id of a commit.
	NewID func() string
	// Execute starts a step, and returns without waiting for it. No two steps that wait to run have the same name.
	Execute func(name string, step func())
	// CheckSkippedNodes makes each decision a second time over all nodes, and fails the turn if the results differ.
	CheckSkippedNodes bool
}

func (r Runtime) withDefaults() Runtime {
	if r.NewID == nil {
		r.NewID = func() string { return strings.ToLower(rand.Text()) }
	}
	if r.Execute == nil {
		r.Execute = func(_ string, step func()) { go step() }
	}
	return r
}
