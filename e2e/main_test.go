// Package e2e_test runs Drover's binary against real Kubernetes, NATS and Redis.
package e2e_test

import (
	"context"
	"errors"
	"testing"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

// awaitTrue is require.Eventually for a condition that may itself fail the test.
func awaitTrue(t *testing.T, what string, holds func() bool) {
	t.Helper()
	testbed.Await(t, what, func(context.Context) error {
		if !holds() {
			return errors.New("not yet")
		}
		return nil
	})
}
