package replay_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// historyOf yields the commits as a file would, and then the errors.
func historyOf(commits []*v1.Commit, errs ...error) replay.History {
	return func(yield func(replay.Record, error) bool) {
		for i, commit := range commits {
			if !yield(replay.Record{Commit: commit, Line: i + 2}, nil) {
				return
			}
		}
		for _, err := range errs {
			yield(replay.Record{}, err)
		}
	}
}

// growing has a target of one less than its version, which it reaches that many seconds after its start.
func growing(t *testing.T, versions int) (h *grouptest.History, start time.Time) {
	h = grouptest.New(t, grouptest.Spec(0, nil))
	for size := 1; size < versions; size++ {
		h.Now = h.CreatedAt.Add(time.Duration(size)*time.Second + time.Microsecond)
		h.Scale(size)
	}
	return h, h.CreatedAt
}

func TestAMomentIsFoundByVersionOrTime(t *testing.T) {
	h, start := growing(t, 600)
	tape, err := replay.Load(historyOf(h.Commits))
	require.NoError(t, err)
	for _, seek := range []func(replay.Moment) (replay.Step, error){
		tape.At, func(m replay.Moment) (replay.Step, error) { return replay.At(historyOf(h.Commits), m) },
	} {
		for moment, target := range map[replay.Moment]int{
			{Version: 1}: 0, {Version: 256}: 255, {Version: 257}: 256, {Version: 513}: 512, {Version: 600}: 599,
			{Time: start}: 0, {Time: start.Add(5 * time.Second)}: 5, {Time: start.Add(4999 * time.Millisecond)}: 4, {Time: start.Add(time.Hour)}: 599,
		} {
			step, err := seek(moment)
			require.NoError(t, err)
			assert.Equal(t, target, step.Group.Target(), moment)
		}
		_, err = seek(replay.Moment{Version: 601})
		assert.ErrorContains(t, err, "ends at version 600")
		_, err = seek(replay.Moment{Time: start.Add(-time.Second)})
		assert.ErrorContains(t, err, "created at 2026-03-01T12:00:00Z")
	}
}

func TestOnlyAMomentThatIsCertainIsShownOfACutHistory(t *testing.T) {
	h, start := growing(t, 3)
	cut := errors.New("cut")
	for moment, certain := range map[replay.Moment]bool{
		{Version: 3}: true, {Version: 4}: false, {Time: start.Add(time.Second)}: true, {Time: start.Add(time.Hour)}: false,
	} {
		step, err := replay.At(historyOf(h.Commits, cut), moment)
		assert.Equal(t, cut, err)
		assert.Equal(t, certain, step.Group != nil, moment)
	}
}
