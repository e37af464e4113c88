package loop

import (
	"context"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Step is one decision about one group: the state and the time that it is given, and the events and effects that it asks for.
type Step struct {
	Group *group.Group
	group.Deadlines

	events  []*v1.Event
	effects *effects
	toStart []request

	// The rest is for dirtyNodes. Scan is nil until the decision has asked for its nodes.
	previous, scan       *nodeScan
	changed, busy, asked []string
	slots                int
}

// Record adds an event to the decision's commit. Node is empty for an event of the whole group.
func (s *Step) Record(node string, payload proto.Message) {
	s.busy = append(s.busy, node)
	s.events = append(s.events, group.NewEvent(node, payload))
}

// RecordAll adds events to the decision's commit.
func (s *Step) RecordAll(events []*v1.Event) { s.events = append(s.events, events...) }

// Key names an effect within its group. At most one effect of a key is in flight.
type Key struct {
	// Action is what is done, and Subject to what. Work on a node has the node's name there.
	Action, Subject string
}

// Outcome is how far an effect has got.
type Outcome[T any] struct {
	// Done is set once the effect has succeeded, with Value.
	Done  bool
	Value T
	// Err is the error of the last attempt. The loop tries again with a backoff.
	Err error
}

// Await asks for an effect, and returns its outcome so far without blocking.
//
// The effect runs after the decision's events are committed and its guard is checked, and the group is decided again when
// it returns. Its outcome is remembered for as long as each decision asks for the same key and version, so it survives a
// lost compare-and-swap. Another version runs it again. A crash forgets everything, so every effect must be safe to repeat.
func Await[T any](s *Step, key Key, version string, guard Guard, run func(context.Context) (T, error)) Outcome[T] {
	return AwaitInQueue(s, "", key, version, guard, run)
}

// AwaitInQueue is Await for effects that get in each other's way. Within a group, one starts when the one before it in
// its queue has returned, or has run for 50 ms. An empty queue name lets the effect run at once.
func AwaitInQueue[T any](s *Step, queue string, key Key, version string, guard Guard, run func(context.Context) (T, error)) Outcome[T] {
	if guard.holds == nil && guard.needless == "" {
		panic("the effect has no guard, and no reason to need none: " + key.Action)
	}
	e := s.effects.ask(key)
	if e == nil {
		s.asked = append(s.asked, key.Subject)
	} else {
		s.busy = append(s.busy, key.Subject)
	}
	current := e != nil && e.version == version
	if e == nil || !e.running && (!current || s.Reached(e.retryAt)) {
		s.toStart = append(s.toStart, request{key, version, queue, guard, func(ctx context.Context) (any, error) { return run(ctx) }})
	}
	if !current {
		return Outcome[T]{}
	}
	return outcomeOf[T](e)
}

// Do is Await for an effect without a value.
func Do(s *Step, key Key, version string, guard Guard, run func(context.Context) error) Outcome[struct{}] {
	return Await(s, key, version, guard, func(ctx context.Context) (struct{}, error) { return struct{}{}, run(ctx) })
}

// Recall returns the outcome of a key's last effect, whatever its version, and keeps it remembered.
// It also reports whether that effect is in flight.
func Recall[T any](s *Step, key Key) (outcome Outcome[T], running bool) {
	e := s.effects.ask(key)
	if e == nil {
		return Outcome[T]{}, false
	}
	s.busy = append(s.busy, key.Subject)
	return outcomeOf[T](e), e.running
}

func outcomeOf[T any](e *effect) Outcome[T] {
	value, _ := e.value.(T)
	return Outcome[T]{Done: e.done, Value: value, Err: e.err}
}
