package eventlog_test

import (
	"fmt"
	"testing"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/eventlog/logtest"
	"github.com/drover-project/drover/internal/testing/natstest"
)

func TestMemoryKeepsTheContract(t *testing.T) {
	t.Parallel()
	logtest.Run(t, func(*testing.T) func() view.Log {
		log := &eventlog.Memory{}
		return func() view.Log { return log }
	})
}

func TestNATSKeepsTheContract(t *testing.T) {
	t.Parallel()
	for _, replicas := range []int{1, 3} {
		t.Run(fmt.Sprint(replicas, " replicas"), func(t *testing.T) {
			t.Parallel()
			logtest.RunOnNATS(t, natstest.Start(t, replicas), replicas)
		})
	}
}
