package simulation

import (
	"context"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/assert"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	secondReplica       = "second "
	commitsToCheckpoint = 60
	longestLag          = time.Minute
)

// simulation is a story in which the processes' links fail too, and a witness looks on.
type simulation struct {
	*story

	tally   *tally
	witness *witness
	store   *flakyStore
	// mishaps is the percentage of effects after which the reply is lost or the process crashes.
	mishaps atomic.Int64
	// lagging says whether the processes that start now may lag.
	lagging bool
	// logAhead is how far the log's clock is ahead of every other.
	logAhead   time.Duration
	replicated sync.Map
	// landing has the names whose creates are yet to land.
	landing    sync.Map
	background sync.WaitGroup
}

// connect starts a Drover whose every call passes through a link.
func (s *simulation) connect() {
	s.tally.add("a story")
	s.witness, s.store = newWitness(s), &flakyStore{Memory: s.status, upset: make(chan struct{})}
	s.Cleanup(s.background.Wait)
	s.cloud.beforeStop.Store(new(s.requireEmpty))
	s.cloud.made, s.harm, s.launch = s.witness.create, s.witness.excuse, s.supervise
	s.slack = 3 * longestLag

	s.log = &eventlog.Memory{ClockAhead: s.logAhead}
	s.startAPI(linkedLog{s.log, &link{sim: s, name: "api", life: s.Context(), dice: s.newDice()}}, s.store)
	s.start(workers...)
	s.pass(0)
}

func (s *simulation) newDice() *rand.Rand { return rand.New(rand.NewPCG(s.Uint64(), 0)) }

func (s *simulation) saw(fault, where string) {
	s.tally.add(fault)
	s.note(fault, where)
}

func (s *simulation) later(d time.Duration, do func(context.Context)) {
	number := s.count("later")
	s.background.Go(func() {
		if ctx := s.Context(); s.sleep(ctx, d, "what was put off", number) {
			do(ctx)
		}
	})
}

func (s *simulation) drawLag(fault, name string) time.Duration {
	lag := oneOf(s.story, 0, 0, 50*time.Millisecond, 2*time.Second, 15*time.Second, longestLag)
	if !s.lagging || lag == 0 {
		return 0
	}
	s.saw(fault, name+" "+lag.String())
	return lag
}

// supervise runs a service, and starts it again a while after each crash.
func (s *simulation) supervise(name string) {
	s.superviseLagging(name, s.drawLag("a lagging view", name), s.drawLag("a stale cache", name))
}

func (s *simulation) superviseLagging(name string, logLag, cacheLag time.Duration) {
	dice, downFor := s.newDice(), oneOf(s.story, 0, time.Second, 15*time.Second, longestLag)
	ctx, cancel := context.WithCancel(s.Context())
	var supervisor sync.WaitGroup
	supervisor.Go(func() {
		for down := time.Duration(0); s.sleep(ctx, down, name, "starts"); down = downFor {
			l := &link{sim: s, name: name, logLag: logLag, cacheLag: cacheLag, dice: dice}
			l.life, l.crash = context.WithCancel(ctx)
			l.run()
		}
	})
	s.running[name] = func() {
		cancel()
		supervisor.Wait()
	}
}

func (l *link) run() {
	s := l.sim
	v := s.startingView(yieldingLog{linkedLog{s.log, l}, s.executor, l.name})
	service := s.serviceOn(strings.TrimPrefix(l.name, secondReplica),
		linkedCluster{s.network, l}, linkedCloud{s.cloud, l}, &linkedStore{flakyStore: s.store, link: l})
	var following sync.WaitGroup
	following.Go(func() { assert.NoError(s, v.Follow(l.life, l.delayCommits)) })
	s.run(l.life, l.name, v, service)
	following.Wait()
}

// startingView starts from a checkpoint once the log has grown, as a process does.
func (s *simulation) startingView(log view.Log) *view.View {
	if s.view.Position() < commitsToCheckpoint {
		return view.New(log)
	}
	v, err := view.FromCheckpoint(s.Context(), log, proto.CloneOf(s.view.Checkpoint()))
	if !assert.NoError(s, err) {
		return view.New(log)
	}
	return v
}

func (s *simulation) hadTwo(service string) bool {
	_, had := s.replicated.Load(service)
	return had
}

func (s *simulation) upset() {
	switch oneOf(s.story, "mishaps", "replica", "replica", "store", "late creates") {
	case "mishaps":
		s.mishaps.Store(oneOf[int64](s.story, 0, 5, 25, 50))
		s.note("mishaps in percent:", s.mishaps.Load())
	case "replica":
		service := oneOf(s.story, workers...)
		if name := secondReplica + service; s.running[name] != nil {
			s.note(name, "ends")
			s.kill(name)
		} else {
			s.saw("a second replica", service)
			s.replicated.Store(service, nil)
			s.start(name)
		}
	case "store":
		away, flushed := s.IntN(3) == 0, s.IntN(3) > 0
		if s.store.set(away, flushed); away {
			s.saw("an absent status store", "")
		}
		if flushed {
			s.saw("a flushed status store", "")
		}
	case "late creates":
		delay := oneOf(s.story, time.Second, bootTime, 4*time.Minute)
		s.note("creates land after", delay)
		s.cloud.onCreate(s.createLate(delay))
	}
}

// createLate fails, and makes the machine later. As the provider's contract demands, it is one create with its repeats.
func (s *simulation) createLate(delay time.Duration) createFunc {
	return func(ctx context.Context, request provider.Request) (provider.Machine, error) {
		if machine, err := s.cloud.Provider.Get(ctx, request.Name); err == nil {
			return machine, nil
		}
		if _, repeated := s.landing.LoadOrStore(request.Name, nil); !repeated {
			before := s.witness.machineOf(request.Name)
			s.later(delay, func(ctx context.Context) {
				defer s.landing.Delete(request.Name)
				if s.witness.machineOf(request.Name) == before {
					s.saw("a late create", request.Name)
					_, _ = s.cloud.make(ctx, request)
				}
			})
		}
		return provider.Machine{}, errLostReply
	}
}

// calm ends the faults. Lags and second replicas stay, since Drover has to converge with them.
func (s *simulation) calm() {
	s.mishaps.Store(0)
	s.store.set(false, false)
	s.endFaults()
}
