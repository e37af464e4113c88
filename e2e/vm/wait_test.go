package vm_test

import (
	"context"
	"testing"
	"time"

	"github.com/drover-project/drover/e2e/testbed"
)

const (
	// patience bounds every wait for a guest. One that boots in a minute on an idle machine takes many on a busy one.
	patience = 20 * time.Minute
	// tick is the time between two looks at a condition. It is long because a look may cost the guest a second.
	tick = time.Second
)

// await is testbed.Await for what an emulated guest has to do. It logs how long that took.
func await(t testing.TB, what string, check func(context.Context) error) {
	t.Helper()
	started := time.Now()
	testbed.AwaitWithin(t, patience, tick, what, check)
	t.Logf("Waited %s for %s", time.Since(started).Round(time.Second), what)
}
