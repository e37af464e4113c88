// Package bench_test measures Drover's speed. It holds only benchmarks, which `make bench` runs.
package bench_test

import (
	"testing"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }
