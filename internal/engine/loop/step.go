package loop

import (
	"context"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Step is one decision about one group: what it is given, and what it comes to.
type Step struct {
	Group *group.Group
	Now   time.Time

	events  []*v1.Event
	wakeAt  time.Time
	effects *effects
	toStart []request

	// The rest is the agenda's. Review is nil until the decision has asked for its nodes.
	earlier, review      *review
	stirred, busy, asked []string
	slots                int
}

// Record adds an event about a node to the decision's commit.
func (s *Step) Record(node string, payload proto.Message) {
	s.busy = append(s.busy, node)
	s.events = append(s.events, group.NewEvent(node, payload))
}

// RecordAll adds events to the decision's commit.
func (s *Step) RecordAll(events []*v1.Event) { s.events = append(s.events, events...) }

// WakeAt asks for another decision no later than at. The zero time asks for none.
func (s *Step) WakeAt(at time.Time) {
	if !at.IsZero() && (s.wakeAt.IsZero() || at.Before(s.wakeAt)) {
		s.wakeAt = at
	}
}

// Reached reports whether a deadline has passed. If it hasn't, the group is decided again when it does.
func (s *Step) Reached(deadline time.Time) bool {
	if s.Now.Before(deadline) {
		s.WakeAt(deadline)
		return false
	}
	return true
}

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
	// Err is the error of the last attempt. The loop tries again at a backed-off pace.
	Err error
}

// Await asks for an effect, and returns its outcome so far without blocking.
//
// The effect runs after the decision's events are committed, and the group is decided again when it returns. Its
// outcome is remembered for as long as each decision asks for the same key and version, so it survives a lost
// compare-and-swap. Another version runs it again. A crash forgets everything, so every effect must be safe to repeat.
func Await[T any](s *Step, key Key, version string, run func(context.Context) (T, error)) Outcome[T] {
	return AwaitInLine(s, "", key, version, run)
}

// AwaitInLine is Await for effects that get in each other's way. Within a group, one starts only when the last of its
// line has returned, or has had a moment to itself. An empty line is none.
func AwaitInLine[T any](s *Step, line string, key Key, version string, run func(context.Context) (T, error)) Outcome[T] {
	e := s.effects.ask(key)
	if e == nil {
		s.asked = append(s.asked, key.Subject)
	} else {
		s.busy = append(s.busy, key.Subject)
	}
	current := e != nil && e.version == version
	if e == nil || !e.running && (!current || e.err != nil && s.Reached(e.retryAt)) {
		s.toStart = append(s.toStart, request{key, version, line, func(ctx context.Context) (any, error) { return run(ctx) }})
	}
	if !current {
		return Outcome[T]{}
	}
	value, _ := e.value.(T)
	return Outcome[T]{Done: e.done, Value: value, Err: e.err}
}

// Do is Await for an effect without a value.
func Do(s *Step, key Key, version string, run func(context.Context) error) Outcome[struct{}] {
	return Await(s, key, version, func(ctx context.Context) (struct{}, error) { return struct{}{}, run(ctx) })
}

// Recall returns the outcome of a key's last effect, whatever its version, and keeps it remembered.
// It also reports whether that effect is in flight.
func Recall[T any](s *Step, key Key) (outcome Outcome[T], running bool) {
	e := s.effects.ask(key)
	if e == nil {
		return Outcome[T]{}, false
	}
	s.busy = append(s.busy, key.Subject)
	value, _ := e.value.(T)
	return Outcome[T]{Done: e.done, Value: value, Err: e.err}, e.running
}
