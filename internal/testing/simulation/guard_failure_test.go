package simulation

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/store/eventlog"
)

// leaderlessLog can't tell its head for a while, as NATS can't during an election.
type leaderlessLog struct {
	view.Log

	failures atomic.Int32
}

func (l *leaderlessLog) Head(ctx context.Context) (eventlog.Head, error) {
	if l.failures.Add(-1) >= 0 {
		return eventlog.Head{}, errors.New("read the log's head: nats: no responders available for request")
	}
	return l.Log.Head(ctx)
}

func (w *world) restartOnLeaderlessLog(service string) *leaderlessLog {
	log := &leaderlessLog{Log: w.log}
	w.kill(service)
	w.runService(log, service, w.service(service))
	w.pass(time.Minute)
	return log
}

func TestAGuardThatCannotReadTheLogIsNoErrorOfKubernetes(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", "fixed_node_count: 1")
		w.deploy("shop", 1)
		w.budget("shop", 0)
		log := w.restartOnLeaderlessLog("drainer")
		web.roll()
		web.await("DrainBlocked")
		w.pass(time.Hour)

		log.failures.Store(1)
		w.budget("shop", 1)
		web.converge()
		for _, blocked := range web.events("DrainBlocked") {
			assert.NotContains(w, blocked.GetDrainBlocked().GetDetail(), "nats", "recorded as %s", blocked.GetDrainBlocked().GetKind())
		}
	})
}

func TestAGuardThatCannotReadTheLogIsNoFailureOfTenancy(t *testing.T) {
	scenario(t, func(w *world) {
		web := w.ready("web", mlPair)
		w.kill("provisioner")
		log := &leaderlessLog{Log: w.log}
		// The provisioner catches up, and then fails to read the head once.
		w.processOn(log, "provisioner", func(ctx context.Context, v *view.View) {
			service := w.service("provisioner")
			start := service.Start
			service.Start = func(ctx context.Context, l *loop.Loop) (loop.Decide, error) {
				log.failures.Store(1)
				return start(ctx, l)
			}
			w.run(ctx, "provisioner", v, service)
		})
		w.pass(time.Minute)
		for _, failed := range web.events("TenancyFailed") {
			assert.Fail(w, "the policy was in force all along", failed.GetTenancyFailed().GetMessage())
		}
	})
}

// hookedTokens calls issued between a create's two checks of its guard.
type hookedTokens struct {
	kube.Tokens

	issued func()
}

func (k hookedTokens) IssueToken(ctx context.Context, node string, expires time.Time) (string, error) {
	k.issued()
	return k.Tokens.IssueToken(ctx, node, expires)
}

func TestAGuardThatCannotReadTheLogIsNoFailureOfTheProvider(t *testing.T) {
	scenario(t, func(w *world) {
		var log *leaderlessLog
		w.tokens = hookedTokens{&tokens{}, sync.OnceFunc(func() { log.failures.Store(1) })}
		log = w.restartOnLeaderlessLog("provisioner")
		web := w.ready("web", "fixed_node_count: 1")
		for _, failed := range web.events("MachineFailed") {
			assert.Fail(w, "the provider was never asked", failed.GetMachineFailed().String())
		}
		for _, event := range web.state().StatusEvents {
			assert.NotEqual(w, "ProviderError", event.GetLastOccurrence().GetCode(), event.GetLastOccurrence().GetMessage())
		}
	})
}
