// Package view is a process's picture of the log: every group, folded, and kept up to date.
package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"go.opentelemetry.io/otel/trace"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/clock"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// leaderLag is the pause before a leader that is behind the view is asked again.
const leaderLag = 10 * time.Millisecond

// Log is what a View needs of the log. *eventlog.Log documents it.
type Log interface {
	Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error)
	Head(ctx context.Context) (eventlog.Head, error)
	Next(ctx context.Context, cluster, groupID string, after uint64) (*v1.Commit, uint64, error)
	Subscriber(after uint64) message.Subscriber
}

// Entry is one group at one point of the log. It is immutable.
type Entry struct {
	Cluster, ID string
	// Group is the state after the last commit that could be folded. It is nil if none could. Of a deleted group, only
	// the listeners get the whole last state, and everybody else its tombstone.
	Group *group.Group
	// Sequence is that commit's place in the log.
	Sequence uint64
	// ClaimSequence is the place of the commit with the group's last DisruptionsClaimed, which is its place in the queue.
	ClaimSequence uint64
	// Broken says why a later commit could not be folded. Nothing is decided for such a group.
	Broken error
	// Trace is the span of the commit that began the group's latest work: a user's change, a repair, an autoscaling.
	Trace trace.SpanContext
	// traceBegan is that commit's time. A checkpoint doesn't keep it, so its traces count as old.
	traceBegan time.Time

	// Resource returns Group.Resource(), computed once however many read it.
	Resource func() *v1.NodeGroup
}

// View follows the log with one ordered consumer. It is safe for concurrent use.
type View struct {
	log   Log
	heads sharedHead
	clock *clock.Remote

	mu      sync.RWMutex
	entries map[string]*Entry
	// tombstones has the encoded entries of the deleted groups that have no strays.
	tombstones map[string][]byte
	idsByNode  map[nodePrefix]string
	// idsByAdopted has, by a node's whole name, the groups that have ever adopted it.
	idsByAdopted map[nodePrefix][]string
	applied      uint64
	lastGroupID  string
	// extent is the log's last answer about its head.
	extent eventlog.Head
	// advanced is closed and dropped when applied changes. It is nil while nobody waits.
	advanced  chan struct{}
	stopped   error
	listeners map[*func(*Entry)]struct{}
	halted    chan struct{}
}

// New returns an empty view. Follow fills it.
func New(log Log) *View {
	return &View{
		log:          log,
		heads:        sharedHead{lock: make(chan struct{}, 1)},
		clock:        clock.NewRemote(),
		entries:      map[string]*Entry{},
		tombstones:   map[string][]byte{},
		idsByNode:    map[nodePrefix]string{},
		idsByAdopted: map[nodePrefix][]string{},
		listeners:    map[*func(*Entry)]struct{}{},
		halted:       make(chan struct{}),
	}
}

// Get returns a group's entry, or nil if the log has no such group.
func (v *View) Get(id string) *Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.lookUp(id)
}

// InCluster returns the entries of a cluster's groups, by id. A deleted one is among them only while it has strays.
func (v *View) InCluster(cluster string) []*Entry {
	v.mu.RLock()
	defer v.mu.RUnlock()
	var entries []*Entry
	for _, entry := range v.entries {
		if entry.Cluster == cluster {
			entries = append(entries, entry)
		}
	}
	slices.SortFunc(entries, func(a, b *Entry) int { return strings.Compare(a.ID, b.ID) })
	return entries
}

// Listen calls changed with each new entry until stop is called. It must not block or call the view.
func (v *View) Listen(changed func(*Entry)) (stop func()) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.listeners[&changed] = struct{}{}
	return func() {
		v.mu.Lock()
		defer v.mu.Unlock()
		delete(v.listeners, &changed)
	}
}

// Sync returns once the view has every commit that was acknowledged before the call.
func (v *View) Sync(ctx context.Context) error {
	head, err := v.Head(ctx)
	if err != nil {
		return err
	}
	return v.WaitFor(ctx, head.Last)
}

// Head asks how far the log reaches, sets the clock by the answer, and halts the view if the log was replaced.
func (v *View) Head(ctx context.Context) (eventlog.Head, error) {
	applied := v.Position()
	for cmp.Or(v.Err(), ctx.Err()) == nil {
		asked := time.Now()
		head, err := v.log.Head(ctx)
		if errors.Is(err, eventlog.ErrReplaced) {
			v.stop(err)
		}
		if err != nil {
			return head, err
		}
		if !head.Time.IsZero() {
			v.clock.Correct(asked, head.Time, 0)
		}
		if head.Last >= applied {
			v.mu.Lock()
			defer v.mu.Unlock()
			v.extent = head
			return head, nil
		}
		// A replica can deliver a commit before its leader has stored it. If the log was rewound, Follow halts the view.
		time.Sleep(leaderLag)
	}
	return eventlog.Head{}, cmp.Or(v.Err(), ctx.Err())
}

// Extent returns the log's last answer about its head.
func (v *View) Extent() eventlog.Head {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.extent
}

// Has reports whether the log has this very commit, or has trimmed it. It needs a view that has caught up. It fails with
// eventlog.ErrHole if the leader's copy has nothing at that sequence, since a log that has gone back and grown again has
// another commit there.
func (v *View) Has(ctx context.Context, logID string, sequence uint64, commitID string) (bool, error) {
	switch head := v.Extent(); {
	case logID != head.LogID || sequence > head.Last:
		return false, nil
	case sequence < head.Base:
		return true, nil
	}
	commit, found, err := v.log.Next(ctx, eventlog.AnyGroup, eventlog.AnyGroup, sequence-1)
	if errors.Is(err, eventlog.ErrNoCommit) || err == nil && found != sequence {
		return false, fmt.Errorf("the copy that leads lacks sequence %d: %w", sequence, eventlog.ErrHole)
	}
	return commit.GetId() == commitID, err
}

// Position returns the sequence of the last commit that the view has.
func (v *View) Position() uint64 {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.applied
}

// Halted is closed once the view can follow the log no further. Err then says why.
func (v *View) Halted() <-chan struct{} { return v.halted }

// Err returns why the view has halted, or nil.
func (v *View) Err() error {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.stopped
}

func (v *View) stop(reason error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.stopped == nil {
		v.stopped = reason
		close(v.halted)
	}
}

// WaitFor returns once the view has the commit of this sequence.
func (v *View) WaitFor(ctx context.Context, sequence uint64) error {
	for {
		v.mu.Lock()
		if v.stopped != nil || v.applied >= sequence {
			defer v.mu.Unlock()
			return v.stopped
		}
		if v.advanced == nil {
			v.advanced = make(chan struct{})
		}
		advanced := v.advanced
		v.mu.Unlock()
		select {
		case <-advanced:
		case <-v.halted:
		case <-ctx.Done():
			return fmt.Errorf("catch up with the log: %w", ctx.Err())
		}
	}
}

func (v *View) put(entry *Entry, sequence uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.indexNodes(entry)
	v.store(entry)
	v.applied, v.lastGroupID = sequence, entry.ID
	if v.advanced != nil {
		close(v.advanced)
		v.advanced = nil
	}
	for changed := range v.listeners {
		(*changed)(entry)
	}
}
