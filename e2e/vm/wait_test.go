package vm_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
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
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	var reason error
	for {
		err := check(ctx)
		if err == nil {
			t.Logf("Waited %s for %s", time.Since(started).Round(time.Second), what)
			return
		}
		// A check that the deadline cut short says less than the one before it.
		if ctx.Err() == nil || reason == nil {
			reason = err
		}
		require.NoError(t, ctx.Err(), "waiting for %s: %v", what, reason)
		time.Sleep(tick)
	}
}
