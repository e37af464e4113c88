package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
)

const (
	// IndexStream has one subject for each group, with a message for each of its segments.
	IndexStream   = "DROVER_INDEX"
	indexSubjects = "drover.index."
	// The log can answer for an index that doesn't, so nobody waits long for it.
	indexTimeout = 2 * time.Second
)

// Index implements history.Index.
type Index struct {
	*Store

	head   func() eventlog.Head
	stream atomic.Pointer[jetstream.Stream]

	mu sync.Mutex
	// starts has the encoded entries of the base at startsAt, by group id.
	starts   map[string][]byte
	startsAt uint64
}

// Index returns the index of the log whose latest known head is what head returns.
func (s *Store) Index(head func() eventlog.Head) *Index { return &Index{Store: s, head: head} }

// Start implements history.Index.
func (x *Index) Start(ctx context.Context, groupID string) (*group.Group, uint64, error) {
	starts, err := x.startsOf(ctx, x.head())
	if starts[groupID] == nil {
		return nil, 0, err
	}
	entry := &checkpointv1.Entry{}
	if err := proto.Unmarshal(starts[groupID], entry); err != nil {
		return nil, 0, err
	}
	g, err := group.FromCheckpoint(entry.GetGroup())
	return g, entry.GetSequence(), err
}

func (x *Index) startsOf(ctx context.Context, head eventlog.Head) (map[string][]byte, error) {
	if !head.HasBase {
		return nil, nil
	}
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.starts != nil && x.startsAt == head.Base {
		return x.starts, nil
	}
	base, err := x.Base(ctx, head)
	if err != nil {
		return nil, err
	}
	starts, encoded := map[string][]byte{}, base.GetEntries()
	for entry, err := range group.EntriesOf(base) {
		if err != nil {
			return nil, err
		}
		starts[entry.GetId()], encoded = encoded[0], encoded[1:]
	}
	x.starts, x.startsAt = starts, head.Base
	return starts, nil
}

// Segment implements history.Index.
func (x *Index) Segment(ctx context.Context, groupID string, place uint64) (*checkpointv1.Segment, uint64) {
	ctx, cancel := context.WithTimeout(ctx, indexTimeout)
	defer cancel()
	stream, err := x.open(ctx)
	var msg *jetstream.RawStreamMsg
	switch {
	case err != nil:
	case place == 0:
		msg, err = stream.GetLastMsgForSubject(ctx, indexSubjects+groupID)
	default:
		msg, err = stream.GetMsg(ctx, place)
	}
	segment := &checkpointv1.Segment{}
	if err != nil || msg.Subject != indexSubjects+groupID || group.Decode(msg.Data, segment) != nil {
		return nil, 0
	}
	return segment, msg.Sequence
}

// Add stores a group's next segment, and returns its place.
func (x *Index) Add(ctx context.Context, groupID string, segment *checkpointv1.Segment) (uint64, error) {
	data, err := group.Encode(segment)
	if err != nil {
		return 0, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	if segment.GetPrevious() == 0 {
		if _, err = x.js.Stream(ctx, IndexStream); errors.Is(err, jetstream.ErrStreamNotFound) {
			_, err = x.js.CreateStream(ctx, jetstream.StreamConfig{
				Name: IndexStream, Description: "An index of Drover's log, which may be deleted at any time", Subjects: []string{indexSubjects + "*"}, Replicas: x.replicas,
			})
		}
	}
	var ack *jetstream.PubAck
	if err == nil {
		ack, err = x.js.Publish(ctx, indexSubjects+groupID, data)
	}
	if err != nil {
		return 0, fmt.Errorf("add to stream %s: %w", IndexStream, eventlog.ExplainFull(err))
	}
	return ack.Sequence, nil
}

// Forget removes a group's segments that end no later than a version.
func (x *Index) Forget(ctx context.Context, groupID string, version uint64) error {
	segment, place := x.Segment(ctx, groupID, 0)
	for segment.GetVersion() > version && segment.GetPrevious() != 0 {
		segment, place = x.Segment(ctx, groupID, segment.GetPrevious())
	}
	if segment == nil {
		return nil
	}
	if segment.GetVersion() <= version {
		place++
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	stream, err := x.open(ctx)
	if err != nil || place == 1 {
		// NATS takes a purge up to sequence 1 for one of everything.
		return err
	}
	return stream.Purge(ctx, jetstream.WithPurgeSubject(indexSubjects+groupID), jetstream.WithPurgeSequence(place))
}

func (x *Index) open(ctx context.Context) (jetstream.Stream, error) {
	if stream := x.stream.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := x.js.Stream(ctx, IndexStream)
	if err == nil {
		x.stream.Store(&stream)
	}
	return stream, err
}
