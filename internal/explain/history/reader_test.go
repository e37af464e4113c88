package history_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/explain/history"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// sparseLog has one group's commits at these sequences, in which a zero is a hole.
type sparseLog struct {
	sequences []uint64
	reads     int
}

func (l *sparseLog) Next(_ context.Context, _, _ string, after uint64) (*v1.Commit, uint64, error) {
	l.reads++
	for i, sequence := range l.sequences {
		if sequence > after {
			return &v1.Commit{Version: uint64(i + 1)}, sequence, nil
		}
	}
	return nil, 0, eventlog.ErrNoCommit
}

func (l *sparseLog) reader(t *testing.T) *history.Reader {
	end := history.Place{Version: uint64(len(l.sequences)), Sequence: l.sequences[len(l.sequences)-1]}
	reader, err := history.Open(t.Context(), l, nil, "dev", "web", end)
	require.NoError(t, err)
	return reader
}

func TestSeekFindsEveryVersionInFewReads(t *testing.T) {
	for seed := range uint64(50) {
		dice, log := rand.New(rand.NewPCG(seed, 0)), &sparseLog{}
		for sequence := uint64(0); len(log.sequences) < 200; {
			sequence += 1 + dice.Uint64N(1<<dice.IntN(20))
			log.sequences = append(log.sequences, sequence)
		}
		reader := log.reader(t)
		for version := range uint64(200) {
			log.reads = 0
			place, err := reader.Seek(t.Context(), version)
			require.NoError(t, err)
			require.Less(t, log.reads, 60)
			next, _, err := log.Next(t.Context(), "", "", place.Sequence)
			require.NoError(t, err)
			require.Equal(t, []uint64{version, version + 1}, []uint64{place.Version, next.GetVersion()})
		}
	}
}

func TestAReaderPassesOverNoHole(t *testing.T) {
	for missing := range 3 {
		log := &sparseLog{sequences: []uint64{2, 3, 7, 9}}
		log.sequences[missing] = 0
		var failure error
		for _, failure = range log.reader(t).All(t.Context()) {
		}
		require.ErrorContains(t, failure, fmt.Sprintf("version %d of the group can't be read: the log has a hole", missing+1))
	}
}
