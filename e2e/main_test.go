// Package e2e_test runs Drover's binary against real Kubernetes, NATS and Redis.
package e2e_test

import (
	"testing"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
