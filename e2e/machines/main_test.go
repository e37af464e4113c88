// Package machines_test runs real kubelets in containers. It needs root on Linux.
//
// The tests run in network, mount and pid namespaces of their own, with a Docker engine of their own. So they reach
// nothing but what they start, and all of that ends with them.
package machines_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/drover-project/drover/e2e/testbed"
)

// envCgroup names the cgroup of all containers. It is set only inside the namespaces.
const envCgroup = "DROVER_TEST_CGROUP"

func TestMain(m *testing.M) {
	if os.Getenv(envCgroup) != "" {
		testbed.Main(m)
		return
	}
	if err := runInNamespaces(); err != nil {
		fmt.Fprintln(os.Stderr, "e2e/machines:", err)
		os.Exit(1)
	}
}
