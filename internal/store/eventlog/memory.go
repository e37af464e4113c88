package eventlog

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"google.golang.org/protobuf/proto"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Memory is a log that keeps nothing beyond its process, for running services in virtual time.
// Its methods are those of Log. The zero value is empty.
type Memory struct {
	// ID is that of its heads, and ClockAhead how far its clock is ahead of the process's. Set them before the first use.
	ID         string
	ClockAhead time.Duration

	mu      sync.Mutex
	commits []Message
	last    map[string]uint64
	// appended is closed and dropped by an append. It is nil while nobody waits.
	appended chan struct{}
}

// Append is Log.Append.
func (m *Memory) Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	stored, err := MessageOf(commit)
	if err != nil {
		return 0, err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	key := subject(stored.Cluster, stored.GroupID)
	switch {
	case ctx.Err() != nil:
		return 0, ctx.Err()
	case m.last[key] != after:
		return 0, ErrConflict
	case m.last == nil:
		m.last = map[string]uint64{}
	}
	m.commits = append(m.commits, stored)
	m.last[key] = uint64(len(m.commits))
	if m.appended != nil {
		close(m.appended)
		m.appended = nil
	}
	return uint64(len(m.commits)), nil
}

// Head is Log.Head.
func (m *Memory) Head(context.Context) (Head, error) {
	commits, _ := m.since(0)
	return Head{LogID: m.ID, First: 1, Last: uint64(len(commits)), Time: time.Now().Add(m.ClockAhead)}, nil
}

// Next is Log.Next.
func (m *Memory) Next(_ context.Context, cluster, groupID string, after uint64) (*v1.Commit, uint64, error) {
	commits, _ := m.since(after)
	for i, stored := range commits {
		if groupID == AnyGroup || stored.Cluster == cluster && stored.GroupID == groupID {
			commit := &v1.Commit{}
			return commit, after + uint64(i) + 1, proto.Unmarshal(stored.Data, commit)
		}
	}
	return nil, 0, fmt.Errorf("read the log after sequence %d: %w", after, ErrNoCommit)
}

// since returns the commits after a sequence, and a channel that is closed when there are more.
func (m *Memory) since(sequence uint64) ([]Message, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.appended == nil {
		m.appended = make(chan struct{})
	}
	return m.commits[min(sequence, uint64(len(m.commits))):], m.appended
}

// Subscriber is Log.Subscriber.
func (m *Memory) Subscriber(after uint64) message.Subscriber { return newSubscriber(m.follow, after) }

func (m *Memory) follow(ctx context.Context, _ string, sequence uint64, out chan<- *message.Message) error {
	for {
		commits, grown := m.since(sequence)
		for _, stored := range commits {
			sequence++
			msg := message.NewMessageWithContext(ctx, strconv.FormatUint(sequence, 10), stored.Data)
			msg.Metadata.Set(subjectKey, subject(stored.Cluster, stored.GroupID))
			msg.Metadata.Set(formatHeader, stored.Headers[formatHeader])
			if err := handOver(ctx, msg, out); err != nil {
				return err
			}
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
