package simulation

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// heldLog keeps each append waiting until the time comes, and then fails it.
type heldLog struct {
	view.Log

	until time.Time
}

func (l heldLog) Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	if wait := time.Until(l.until); wait > 0 {
		sleep(ctx, wait)
		return 0, errLostReply
	}
	return l.Log.Append(ctx, commit, after)
}

func (s *simulation) startProvisionerHeldFor(d time.Duration) {
	held := heldLog{linkedLog{s.log, &link{sim: s, life: s.Context(), dice: s.newDice()}}, time.Now().Add(d)}
	s.runService(held, "provisioner", s.service("provisioner"))
}

// remake has somebody delete a machine, and another replica repeat its create.
func (s *simulation) remake(request provider.Request) {
	s.vanish(request.Name)
	_, err := s.cloud.make(s.Context(), request)
	require.NoError(s, err)
}

const oldAnswer = 10 * time.Second

func TestAnOldAnswerLeavesNoMachineBehindAfterACreate(t *testing.T) {
	for name, slow := range map[string]struct{ provider, log time.Duration }{"a slow provider": {provider: oldAnswer}, "a slow log": {log: oldAnswer}} {
		t.Run(name, func(t *testing.T) {
			beside(t, "scheduler", 0, 0, func(s *simulation) {
				asked := make(chan provider.Request, 1)
				s.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
					s.cloud.onCreate(nil)
					asked <- request
					defer sleep(ctx, slow.provider)
					return s.cloud.make(ctx, request)
				})
				s.kill("provisioner")
				s.startProvisionerHeldFor(slow.log)
				web := s.create("web", "fixed_node_count: 1")
				s.pass(time.Second)

				request := <-asked
				s.remake(request)

				s.pass(time.Hour)
				assert.Equal(s, []string{request.Name}, web.machines())
				assert.Equal(s, web.machines(), web.nodeNames())
			})
		})
	}
}

func TestAnOldAnswerLeavesNoMachineBehindOnceItsOwnIsGone(t *testing.T) {
	beside(t, "scheduler", 0, 0, func(s *simulation) {
		asked := make(chan provider.Request, 1)
		s.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			s.cloud.onCreate(nil)
			asked <- request
			defer sleep(ctx, oldAnswer)
			defer s.vanish(request.Name)
			return s.cloud.make(ctx, request)
		})
		web := s.create("web", "fixed_node_count: 1")
		s.pass(oldAnswer + time.Millisecond)

		// Another replica read the log just before the answer came.
		_, err := s.cloud.make(s.Context(), <-asked)
		require.NoError(s, err)

		s.pass(time.Hour)
		assert.Len(s, web.machines(), 1)
		assert.Equal(s, web.machines(), web.nodeNames())
	})
}

func TestAnOldAnswerLeavesNoMachineBehindForARetiredNode(t *testing.T) {
	beside(t, "scheduler", 0, 0, func(s *simulation) {
		asked := make(chan provider.Request, 1)
		s.cloud.onCreate(func(ctx context.Context, request provider.Request) (provider.Machine, error) {
			asked <- request
			return s.loseAnswers(ctx, request)
		})
		web := s.create("web", "fixed_node_count: 1")
		s.pass(0)
		s.kill("provisioner")
		web.delete(false)
		s.pass(0)
		s.startProvisionerHeldFor(oldAnswer)
		s.pass(time.Second)

		s.remake(<-asked)

		s.pass(time.Hour)
		assert.Empty(s, web.machines())
	})
}

func TestAProvisionerWaitsForItsUnansweredCreateAfterAnotherWasRefused(t *testing.T) {
	for _, refusal := range []error{provider.ErrInvalid, provider.ErrQuota, provider.ErrNoCapacity} {
		for _, hangs := range []time.Duration{0, 90 * time.Second} {
			t.Run(fmt.Sprint(refusal, "/", hangs), func(t *testing.T) {
				beside(t, "provisioner", time.Minute, 0, func(s *simulation) {
					web := s.quiet("fixed_node_count: 0")
					s.kill("provisioner")
					answered := make(chan struct{})
					s.cloud.onCreate(func(_ context.Context, request provider.Request) (provider.Machine, error) {
						s.cloud.onCreate(s.failCreates(refusal))
						<-answered
						s.later(4*time.Minute, func(ctx context.Context) { _, _ = s.cloud.make(ctx, request) })
						return provider.Machine{}, errDown
					})
					web.apply("fixed_node_count: 1")
					s.pass(time.Minute + time.Second)
					s.start("provisioner")
					web.await("MachineFailed")
					s.pass(hangs)
					close(answered)
					web.apply("fixed_node_count: 0")
					s.pass(time.Hour)
					assert.Empty(s, web.machines())
				})
			})
		}
	}
}
