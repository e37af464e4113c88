package demo

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// elsewhere runs the test outside the checkout, and checks that it leaves no file behind.
func elsewhere(t *testing.T) {
	t.Helper()
	folder := t.TempDir()
	t.Chdir(folder)
	t.Setenv("TMPDIR", folder)
	t.Cleanup(func() {
		left, err := os.ReadDir(folder)
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestTheDemoRollsScalesAndRollsBackAndMeasuresEach(t *testing.T) {
	elsewhere(t)
	var out strings.Builder

	require.NoError(t, run(t.Context(), &out, 20*time.Millisecond))

	assert.Regexp(t, `Nodes replaced +4 in [\d.]+s, and the machines now run cuda12.8\n`, out.String())
	assert.Regexp(t, `Peak nodes +5 `, out.String())
	assert.Regexp(t, `Fewest ready +4 `, out.String())
	assert.Regexp(t, `Pods evicted +8, and 8 are ready again`, out.String())
	assert.Equal(t, 4+2, strings.Count(out.String(), "is deleted"))
	assert.Regexp(t, `One replica +down at 0 of [1-9]\d* checks`, out.String())
	assert.Regexp(t, `rollout halted: .*Deployment default/checkout(?s:.*)Bad image +rolled back in [\d.]+s, and the group runs 1\.32\.`, out.String())
	assert.Regexp(t, `Burst +from 0 to 6 nodes and back`, out.String())
	assert.Regexp(t, `to 0: \d nodes? under 50% requested for 2s\n.* 0 +0 +the idle nodes are deleted`, out.String())
	assert.NotContains(t, out.String(), "\x1b")
}

// tripwire calls trip when a line holds its text.
type tripwire struct {
	text string
	trip func()
}

func (w tripwire) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.text) {
		w.trip()
	}
	return len(line), nil
}

func TestAnInterruptedDemoCleansUp(t *testing.T) {
	elsewhere(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	cmd := Command()
	cmd.SetArgs([]string{})
	cmd.SetOut(tripwire{"is booting", interrupt})
	cmd.SetErr(io.Discard)

	assert.EqualError(t, cmd.ExecuteContext(ctx), "the demo was interrupted")
}

func TestADemoThatNobodyReadsStopsAndCleansUp(t *testing.T) {
	elsewhere(t)
	reader, writer := io.Pipe()
	require.NoError(t, reader.Close())

	assert.ErrorIs(t, run(t.Context(), writer, 20*time.Millisecond), io.ErrClosedPipe)
}

func TestTheTallySeesExtremesThatLastOneEvent(t *testing.T) {
	var tally stats
	happen := func(node string, payloads ...proto.Message) {
		for _, payload := range payloads {
			require.NoError(t, tally.add(&v1.EventRecord{Node: node, Event: group.NewEvent(node, payload)}))
		}
	}
	boot := []proto.Message{&v1.NodeRequested{Revision: 1}, &v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}}
	spec := grouptest.Spec(3, nil)
	happen("", group.Payload(grouptest.Created(spec)))
	for _, node := range []string{"a", "b", "c"} {
		happen(node, boot...)
	}
	happen("", &v1.NodeGroupUpdated{Spec: spec})
	assert.Equal(t, []int{3, 3}, []int{tally.peak, tally.fewest})

	happen("a", &v1.NodeRetired{Reason: v1.NodeRetired_OUTDATED})
	happen("b", &v1.NodeNotReady{}, &v1.NodeReady{})
	happen("d", boot...)
	happen("a", &v1.NodeDrained{}, &v1.MachineDeleted{}, &v1.NodeDeleted{})

	assert.Equal(t, []int{4, 1, 1}, []int{tally.peak, tally.fewest, tally.replaced})
	assert.Equal(t, []int{3, 3}, []int{tally.Nodes, tally.Ready})
}
