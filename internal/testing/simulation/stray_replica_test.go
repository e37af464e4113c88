package simulation

import (
	"context"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// stallingLog delivers no commit between the closing of stalled and that of resumed.
type stallingLog struct {
	view.Log

	stalled, resumed chan struct{}
}

func (l stallingLog) Subscriber(after uint64) message.Subscriber {
	return stallingSubscriber{l.Log.Subscriber(after), l}
}

type stallingSubscriber struct {
	message.Subscriber

	log stallingLog
}

func (s stallingSubscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	in, err := s.Subscriber.Subscribe(ctx, topic)
	if err != nil {
		return nil, err
	}
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		for msg := range in {
			select {
			case <-s.log.stalled:
				select {
				case <-s.log.resumed:
				case <-ctx.Done():
				}
			default:
			}
			select {
			case out <- msg:
			case <-ctx.Done():
			}
		}
	}()
	return out, nil
}

func TestAReplicaThatCatchesUpAtOnceRecordsNoStrayThatWasNone(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 0")
		log := stallingLog{w.log, make(chan struct{}), make(chan struct{})}
		w.runService(log, "second provisioner", w.service("provisioner"))
		w.pass(time.Second)

		close(log.stalled)
		web.apply("fixed_node_count: 1")
		// The replica lists the new machine, and its state lacks the node.
		w.pass(w.settings().GetMachines().GetPollInterval().AsDuration())
		web.apply("fixed_node_count: 0")
		web.await("NodeDeleted")
		require.Empty(w, web.machines())

		close(log.resumed)
		w.pass(time.Minute)
		for _, found := range web.events("StrayMachineFound") {
			assert.Fail(w, "it was a member, and is deleted", found.GetNode())
		}
	})
}

// slowAppends lets time pass between commits, so that replicas that contradict each other can be counted.
type slowAppends struct {
	view.Log

	w    *world
	name string
}

func (l slowAppends) Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	l.w.sleep(ctx, 20*time.Millisecond, l.name, "waits for the log")
	return l.Log.Append(ctx, commit, after)
}

func TestTwoProvisionersAgreeThatAStrayIsGone(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 0")
		interval := w.settings().GetMachines().GetPollInterval().AsDuration()
		w.restart("provisioner")
		name := web.leak("leaked", "test", false)
		w.pass(interval / 2)
		w.runService(slowAppends{w.log, w, "second provisioner"}, "second provisioner", w.service("provisioner"))
		w.pass(interval + time.Second)
		found := len(web.events("StrayMachineFound"))

		require.NoError(w, w.cloud.Provider.Delete(w.Context(), name))
		w.pass(2 * interval)
		assert.Equal(w, found, len(web.events("StrayMachineFound")))
		assert.Equal(w, 1, len(web.events("StrayMachineCleared")))
	})
}
