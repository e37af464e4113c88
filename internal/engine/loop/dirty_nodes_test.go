package loop_test

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/testing/grouptest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// stage runs a decision in virtual time, on the group web and a log in memory.
type stage struct {
	*testing.T
	*loop.Loop

	view *view.View
	// passes orders what the test has done before the decisions that a timer then causes.
	passes atomic.Int32
}

func newStage(t *testing.T, decide loop.Decide) *stage {
	s := &stage{T: t, view: view.New(&eventlog.Memory{})}
	go func() { _ = s.view.Follow(t.Context()) }()
	entry := &view.Entry{Cluster: "dev", ID: "web"}
	require.NoError(t, s.view.Write(t.Context(), entry, entry.NextCommit("create", time.Now(), []*v1.Event{grouptest.Created(grouptest.Spec(1, nil))})))
	go func() {
		_ = loop.Run(t.Context(), s.view, "dev", loop.Service{Name: "tester", Start: func(_ context.Context, l *loop.Loop) (loop.Decide, error) {
			s.Loop = l
			return func(step *loop.Step) {
				s.passes.Load()
				decide(step)
			}, nil
		}}, func() {})
	}()
	synctest.Wait()
	return s
}

func (s *stage) pass(d time.Duration) {
	s.passes.Add(1)
	time.Sleep(d)
	synctest.Wait()
}

func (s *stage) record(node string, payloads ...proto.Message) {
	var events []*v1.Event
	for _, payload := range payloads {
		events = append(events, group.NewEvent(node, payload))
	}
	entry := s.view.Get("web")
	require.NoError(s, s.view.Write(s.Context(), entry, entry.NextCommit("change", time.Now(), events)))
	synctest.Wait()
}

func TestADecisionPassesOverTheNodesToWhichNothingHasHappened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var (
			looked         []string
			busyWith, gone string
			givesUp        bool
			alarm          time.Time
		)
		s := newStage(t, func(s *loop.Step) {
			if looked = nil; givesUp {
				return
			}
			for _, n := range s.Nodes() {
				looked = append(looked, n.Name)
			}
			looked = append(looked, s.NonMembers(func() []string { return []string{gone} })...)
			if busyWith != "" && slices.Contains(looked, busyWith) {
				loop.Do(s, loop.Key{Subject: busyWith}, "", loop.ReadOnly, func(context.Context) error { return nil })
			}
			if len(looked) > 0 {
				s.Reached(alarm)
			}
		})
		prefix := s.view.Get("web").Group.NodePrefix
		a, b, c := prefix+"-a", prefix+"-b", prefix+"-c"
		gone = prefix + "-gone"
		for _, name := range []string{a, b, c} {
			s.record(name, requested, &v1.MachineCreated{}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{})
		}
		again := func() { s.Wake("web") }
		for _, step := range []struct {
			what string
			do   func()
			want []string
		}{
			{"nothing happens", again, nil},
			{"an input of one changes", func() { s.WakeOwner(b) }, []string{b}},
			{"an input of a stranger changes", func() { s.WakeOwner(gone) }, []string{gone}},
			{"an input of all changes", s.WakeAll, []string{a, b, c, gone}},
			{"a user changes the group", func() { s.record("", &v1.RolloutPaused{}) }, []string{a, b, c, gone}},
			{"one changes", func() { s.record(c, &v1.NodeOutdated{}) }, []string{c}},
			{"one gets an effect", func() { busyWith = a; s.WakeOwner(a) }, []string{a}},
			{"it still has it", again, []string{a}},
			{"its effect has ended", func() { busyWith = ""; again() }, []string{a}},
			{"one is retired", func() { s.record(b, &v1.NodeRetired{Reason: v1.NodeRetired_OUTDATED}) }, []string{b}},
			{"it is still to be emptied", again, []string{b}},
			{"it leaves", func() { s.record(b, &v1.NodeDrained{}, &v1.MachineDeleted{}, &v1.NodeDeleted{}) }, []string{b}},
			{"nothing happens any more", again, nil},
			{"one gets a timer", func() { alarm = time.Now().Add(time.Minute); s.WakeOwner(a) }, []string{a}},
			{"it is not due yet", again, nil},
			{"it is due", func() { s.pass(time.Minute) }, []string{a, c, gone}},
			{"a decision looks at no node", func() { givesUp = true; s.WakeOwner(a) }, nil},
			{"the next makes up for it", func() { givesUp = false; again() }, []string{a, c, gone}},
		} {
			step.do()
			synctest.Wait()
			require.Equal(t, step.want, looked, step.what)
		}
	})
}

func TestNodesWhoseEffectsFindNoSlotAreLookedAtAFewAtATime(t *testing.T) {
	for name, calledOff := range map[string]bool{"all are wanted": false, "only the last is still wanted": true} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const nodes = 1000
				var looks int
				wanted, done := func(string) bool { return false }, map[string]bool{}
				s := newStage(t, func(s *loop.Step) {
					for _, n := range s.Nodes() {
						if looks++; !done[n.Name] && wanted(n.Name) {
							done[n.Name] = loop.Do(s, loop.Key{Subject: n.Name}, "", loop.ReadOnly, func(context.Context) error { time.Sleep(time.Second); return nil }).Done
						}
					}
				})
				for i := range nodes {
					s.record(fmt.Sprintf("node-%03d", i), requested, &v1.MachineCreated{})
				}
				wanted = func(string) bool { return true }
				s.WakeAll()
				synctest.Wait()
				looks = 0
				s.Wake("web")
				synctest.Wait()
				require.Equal(t, 2*64, looks, "those in flight, and as many again")

				wanted = func(name string) bool { return !calledOff || name == "node-999" }
				s.pass(time.Hour)
				for _, n := range s.view.Get("web").Group.Nodes {
					require.Equal(t, wanted(n.Name), done[n.Name], n.Name)
				}
			})
		})
	}
}

func TestCreatesThatFindNoSlotKeepNoOtherNodeWaiting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var looked []*group.Node
		s := newStage(t, func(s *loop.Step) {
			looked = s.Nodes()
			for _, n := range looked {
				loop.Do(s, loop.Key{Subject: n.Name}, "", loop.ReadOnly, func(ctx context.Context) error { <-ctx.Done(); return nil })
			}
		})
		for i := range 200 {
			s.record(fmt.Sprintf("node-%03d", i), requested)
		}
		s.record("running", requested, &v1.MachineCreated{})
		s.Wake("web")
		synctest.Wait()
		require.Equal(t, "running", looked[len(looked)-1].Name)
	})
}

func TestEffectsOfOneQueueTakeTurnsAndDoNotWaitLongForOne(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		began, took := time.Now(), map[string]time.Duration{"quick": 10 * time.Millisecond, "slow": time.Minute}
		started := map[string]time.Duration{}
		s := newStage(t, func(s *loop.Step) {
			for _, e := range [][2]string{{"one", "quick"}, {"one", "slow"}, {"one", "last"}, {"two", "apart"}} {
				outcome := loop.AwaitInQueue(s, e[0], loop.Key{Subject: e[1]}, "", loop.ReadOnly, func(context.Context) (time.Duration, error) {
					defer time.Sleep(took[e[1]])
					return time.Since(began), nil
				})
				if outcome.Done {
					started[e[1]] = outcome.Value
				}
			}
		})
		s.pass(time.Hour)
		require.Equal(t, map[string]time.Duration{"quick": 0, "slow": 10 * time.Millisecond, "last": 60 * time.Millisecond, "apart": 0}, started)
	})
}
