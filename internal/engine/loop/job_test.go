package loop_test

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/loop"
)

func TestAJobMergesItsWakesAndOnlyWakeNowCutsItsCooldownShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, began := newStage(t, func(*loop.Step) {}), time.Now()
		var (
			mu   sync.Mutex
			runs []time.Duration
		)
		job := s.NewJob("count", func() time.Duration {
			mu.Lock()
			defer mu.Unlock()
			runs = append(runs, time.Since(began))
			return time.Minute
		})
		job.Wake()
		s.pass(time.Second)
		job.Wake()
		job.Wake()
		s.pass(69 * time.Second)
		job.WakeAt(time.Now().Add(10 * time.Second))
		job.WakeAt(time.Time{})
		s.pass(55 * time.Second)
		job.WakeNow()
		s.pass(time.Hour)
		mu.Lock()
		defer mu.Unlock()
		require.Equal(t, []time.Duration{0, time.Minute, 2 * time.Minute, 125 * time.Second}, runs)
	})
}
