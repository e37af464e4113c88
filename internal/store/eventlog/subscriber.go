package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/platform/retry"
)

// Topic is the Watermill topic of all commits.
const Topic = subjectPrefix + ">"

const (
	subjectKey = "drover-subject"
	// An idle consumer notices a lost connection by its missing heartbeats.
	heartbeat = time.Second
)

var (
	errRefused = errors.New("a message was refused")
	errClosed  = errors.New("the subscriber is closed")
)

// Position is where in the log a delivered message stands.
type Position struct {
	Cluster, GroupID string
	Sequence         uint64
	// Format is 0 if the message has no readable format header.
	Format int
}

// PositionOf returns the position of a message that a Subscriber delivered.
func PositionOf(msg *message.Message) Position {
	var p Position
	p.Cluster, p.GroupID, _ = strings.Cut(strings.TrimPrefix(msg.Metadata.Get(subjectKey), subjectPrefix), ".")
	p.Sequence, _ = strconv.ParseUint(msg.UUID, 10, 64)
	p.Format, _ = strconv.Atoi(msg.Metadata.Get(formatHeader))
	return p
}

// Subscriber returns a Watermill subscriber that delivers the log after a sequence, in order, each message after the one
// before it was acknowledged. It waits out any absence of NATS. A negative acknowledgement ends the subscription: the
// log can't be skipped or reordered. So does a log that was replaced. Close returns the error that ended it.
func (l *Log) Subscriber(after uint64) message.Subscriber { return newSubscriber(l.follow, after) }

type followFunc func(ctx context.Context, topic string, after uint64, out chan<- *message.Message) error

func newSubscriber(follow followFunc, after uint64) *subscriber {
	closed, closeAll := context.WithCancelCause(context.Background())
	return &subscriber{follow: follow, after: after, closed: closed, closeAll: closeAll}
}

type subscriber struct {
	follow   followFunc
	after    uint64
	closed   context.Context
	closeAll context.CancelCauseFunc
}

// bookmark is the last message that was delivered. Its time tells it from another that has taken its sequence, and
// is zero until the log has been asked for it.
type bookmark struct {
	sequence uint64
	storedAt time.Time
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(s.closed, cancel)
	out := make(chan *message.Message)
	go func() {
		defer close(out)
		defer cancel()
		if err := s.follow(ctx, topic, s.after, out); ctx.Err() == nil {
			s.closeAll(fmt.Errorf("follow the log: %w", err))
		}
	}()
	return out, nil
}

// follow replaces each consumer that fails. The ordered consumer of nats.go does too, but unseen, and carries on in
// whatever stream has the name by then.
func (l *Log) follow(ctx context.Context, topic string, after uint64, out chan<- *message.Message) error {
	last := bookmark{sequence: after}
	for ctx.Err() == nil {
		incoming, err := retry.Until(ctx, "the log", func() (jetstream.MessagesContext, error) { return l.resume(ctx, topic, &last) })
		if err != nil {
			return err
		}
		err = deliver(ctx, incoming, &last, out)
		incoming.Stop()
		if errors.Is(err, errRefused) {
			return err
		}
	}
	return ctx.Err()
}

func (l *Log) resume(ctx context.Context, topic string, last *bookmark) (jetstream.MessagesContext, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	consumer, err := l.js.CreateConsumer(ctx, Stream, jetstream.ConsumerConfig{
		FilterSubject: topic, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: last.sequence + 1,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute, Replicas: 1, MemoryStorage: true,
	})
	// A consumer goes with its stream, so what is confirmed after it was made holds for as long as it delivers.
	switch err := cmp.Or(l.confirm(ctx, last), err); {
	case errors.Is(err, ErrReplaced), errors.Is(err, nats.ErrConnectionClosed):
		return nil, retry.Permanent(err)
	case err != nil:
		return nil, err
	}
	return consumer.Messages(jetstream.PullHeartbeat(heartbeat), jetstream.WithMessagesErrOnMissingHeartbeat(true))
}

func deliver(ctx context.Context, incoming jetstream.MessagesContext, last *bookmark, out chan<- *message.Message) error {
	for count := uint64(1); ; count++ {
		raw, err := incoming.Next(jetstream.NextContext(ctx))
		if err != nil {
			return err
		}
		metadata, err := raw.Metadata()
		switch {
		case err != nil:
			return err
		case metadata.Sequence.Consumer != count:
			return errors.New("a message was lost on the way")
		case metadata.Sequence.Stream <= last.sequence:
			// A replica that lags may start a consumer earlier than it was asked to.
			continue
		}
		msg := message.NewMessageWithContext(ctx, strconv.FormatUint(metadata.Sequence.Stream, 10), raw.Data())
		for key := range raw.Headers() {
			msg.Metadata.Set(key, raw.Headers().Get(key))
		}
		msg.Metadata.Set(subjectKey, raw.Subject())
		if err := handOver(ctx, msg, out); err != nil {
			return err
		}
		*last = bookmark{metadata.Sequence.Stream, metadata.Timestamp}
	}
}

func handOver(ctx context.Context, msg *message.Message, out chan<- *message.Message) error {
	select {
	case out <- msg:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case <-msg.Acked():
		return nil
	case <-msg.Nacked():
		return fmt.Errorf("sequence %s: %w", msg.UUID, errRefused)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *subscriber) Close() error {
	s.closeAll(errClosed)
	if err := context.Cause(s.closed); !errors.Is(err, errClosed) {
		return err
	}
	return nil
}
