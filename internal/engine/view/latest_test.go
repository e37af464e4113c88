package view_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// heldLog answers a request for its head only when the test says so.
type heldLog struct {
	eventlog.Memory

	asked  atomic.Int32
	answer chan struct{}
}

func (l *heldLog) Head(ctx context.Context) (eventlog.Head, error) {
	l.asked.Add(1)
	<-l.answer
	return l.Memory.Head(ctx)
}

func TestCallersOfLatestShareOnlyARequestThatWasSentAfterTheyCame(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := &heldLog{answer: make(chan struct{})}
		v := view.New(log)
		var (
			callers  sync.WaitGroup
			answered atomic.Int32
		)
		for range 10 {
			callers.Go(func() {
				_, err := v.Latest(t.Context(), "web")
				assert.NoError(t, err)
				answered.Add(1)
			})
			synctest.Wait()
		}

		log.answer <- struct{}{}
		synctest.Wait()
		require.EqualValues(t, 1, answered.Load())

		close(log.answer)
		callers.Wait()
		require.EqualValues(t, 2, log.asked.Load())
	})
}
