package rollout_test

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/rollout"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

type strategy = v1.NodeGroupDeploymentStrategy

var (
	count   = grouptest.Count
	percent = grouptest.Percent
)

type world struct {
	*grouptest.History
	t require.TestingT
}

// running returns a group that has converged on revision 1.
func running(t require.TestingT, size int, s *strategy) world {
	w := world{grouptest.New(t, grouptest.Spec(size, s)), t}
	w.schedule()
	w.Boot(w.Requested()...)
	w.schedule()
	require.False(t, w.Reconciling)
	return w
}

// schedule runs the scheduler until it has nothing more to say.
func (w world) schedule() (wakeAt time.Time) {
	for range 8 {
		events, wakeAt := rollout.Decide(w.Group, w.Now)
		if len(events) == 0 && !w.FinishInspection() {
			return wakeAt
		}
		w.Commit(events...)
	}
	require.Fail(w.t, "the scheduler does not come to rest by itself", "%v", w.Commits[len(w.Commits)-2:])
	return time.Time{}
}

func (w world) scheduleAfterBackoff() {
	if wakeAt := w.schedule(); !wakeAt.IsZero() {
		w.Now = wakeAt
		w.schedule()
	}
}

func (w world) failToStart(nodes ...*group.Node) {
	for _, n := range nodes {
		w.Record(n.Name, &v1.MachineCreated{}, &v1.NodeFailed{Reason: "it never joined"})
	}
}

func (w world) ofRevision(number int64) []*group.Node {
	return w.Select(func(n *group.Node) bool { return n.Revision == number })
}

// finish lets every node that is on its way arrive or leave, until nothing moves.
func (w world) finish() {
	for w.scheduleAfterBackoff(); len(w.Requested())+len(w.Retired()) > 0; w.scheduleAfterBackoff() {
		w.Boot(w.Requested()...)
		w.Remove(w.Retired()...)
	}
}
