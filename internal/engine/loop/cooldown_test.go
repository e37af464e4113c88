package loop_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// A large group has a deadline for each node, such as the retry of an effect, and each one costs a look at all nodes.
func TestAStreamOfDeadlinesIsDecidedInBatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const turn = 10 * time.Millisecond
		var turns atomic.Int32
		decide := func(s *loop.Step) {
			turns.Add(1)
			<-time.After(turn)
			s.WakeAt(s.Now.Add(time.Millisecond))
		}
		v := view.New(&eventlog.Memory{})
		var running sync.WaitGroup
		t.Cleanup(running.Wait)
		running.Go(func() { _ = v.Follow(t.Context()) })
		entry := &view.Entry{Cluster: "dev", ID: "web"}
		require.NoError(t, v.Write(t.Context(), entry, entry.NextCommit("create", time.Now(), []*v1.Event{grouptest.Created(grouptest.Spec(1, nil))})))
		service := loop.Service{Name: "tester", Start: func(context.Context, *loop.Loop) (loop.Decide, error) { return decide, nil }}
		running.Go(func() { _ = loop.Run(t.Context(), v, "dev", service, func() {}) })

		<-time.After(100 * turn)
		assert.LessOrEqual(t, turns.Load(), int32(21), "a group waits four times as long as its turn took")
	})
}
