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
	heartbeat      = time.Second
	longestSilence = 3 * heartbeat
	// triesPerOtherCopy is how many more consumers meet a hole before all copies are taken to have it. NATS puts each on
	// a random copy.
	triesPerOtherCopy = 15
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
// log can't be skipped or reordered. So does a log that was replaced or trimmed, and a hole that every copy has.
// Close returns the error that ended it.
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
	// holes counts the consumers that lacked the next message.
	holes int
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
		consumer, err := retry.Until(ctx, "the log", func() (jetstream.Consumer, error) { return l.resume(ctx, topic, &last) })
		if err != nil {
			return err
		}
		err = l.deliver(ctx, consumer, &last, out)
		if errors.Is(err, ErrHole) {
			last.holes++
			l.deleteConsumer(ctx, consumer)
		}
		if errors.Is(err, errRefused) || last.holes > 1+triesPerOtherCopy*int(l.copies.Load()-1) {
			return err
		}
	}
	return ctx.Err()
}

func (l *Log) resume(ctx context.Context, topic string, last *bookmark) (jetstream.Consumer, error) {
	consumer, err := l.newConsumer(ctx, topic, last.sequence)
	// A consumer goes with its stream, so what is confirmed after it was made holds for as long as it delivers.
	err = cmp.Or(l.confirm(ctx, last), err)
	if errors.Is(err, ErrReplaced) || errors.Is(err, ErrTrimmed) || errors.Is(err, nats.ErrConnectionClosed) {
		return nil, retry.Permanent(err)
	}
	return consumer, err
}

// newConsumer returns a consumer that reads one copy of the log, which NATS chooses.
func (l *Log) newConsumer(ctx context.Context, topic string, after uint64) (jetstream.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return l.js.CreateConsumer(ctx, Stream, jetstream.ConsumerConfig{
		FilterSubject: topic, DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: after + 1,
		AckPolicy: jetstream.AckNonePolicy, InactiveThreshold: time.Minute, Replicas: 1, MemoryStorage: true,
	})
}

// deleteConsumer is a courtesy. If it fails, the consumer expires.
func (l *Log) deleteConsumer(ctx context.Context, consumer jetstream.Consumer) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_ = l.js.DeleteConsumer(ctx, Stream, consumer.CachedInfo().Name)
}

// confirm fails unless the log still has the message that a follower saw last.
func (l *Log) confirm(ctx context.Context, last *bookmark) error {
	head, err := l.Head(ctx)
	switch {
	case err != nil:
		return err
	case last.sequence < head.Base:
		return ErrTrimmed
	case last.sequence == 0:
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, last.sequence)
	if err == nil && last.storedAt.IsZero() {
		last.storedAt = msg.Time
	}
	switch absent := errors.Is(err, jetstream.ErrMsgNotFound); {
	case absent && last.sequence < head.Last && head.Missing > 0:
		// Only the leader's copy lacks it.
		return nil
	case absent, err == nil && !msg.Time.Equal(last.storedAt):
		l.replaced.Store(true)
		return ErrReplaced
	default:
		return err
	}
}

func (l *Log) deliver(ctx context.Context, consumer jetstream.Consumer, last *bookmark, out chan<- *message.Message) error {
	incoming, err := consumer.Messages(jetstream.PullHeartbeat(heartbeat), jetstream.WithMessagesErrOnMissingHeartbeat(true))
	if err != nil {
		return err
	}
	defer incoming.Stop()
	for count := uint64(1); ; count++ {
		raw, err := l.nextMessage(ctx, incoming, last.sequence)
		if errors.Is(err, context.DeadlineExceeded) && hasSentAll(ctx, consumer, count-1) {
			return fmt.Errorf("nothing follows sequence %d, although the log reaches %d: %w", last.sequence, l.knownLast.Load(), ErrHole)
		}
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
		case metadata.Sequence.Stream > last.sequence+1:
			return fmt.Errorf("sequence %d follows %d: %w", metadata.Sequence.Stream, last.sequence, ErrHole)
		}
		msg := message.NewMessageWithContext(ctx, strconv.FormatUint(metadata.Sequence.Stream, 10), raw.Data())
		for key := range raw.Headers() {
			msg.Metadata.Set(key, raw.Headers().Get(key))
		}
		msg.Metadata.Set(subjectKey, raw.Subject())
		if err := handOver(ctx, msg, out); err != nil {
			return err
		}
		*last = bookmark{sequence: metadata.Sequence.Stream, storedAt: metadata.Timestamp}
	}
}

// nextMessage gives up on a consumer that sends nothing although the log has more. Its copy may be cut off, or cut short.
func (l *Log) nextMessage(ctx context.Context, incoming jetstream.MessagesContext, after uint64) (jetstream.Msg, error) {
	for {
		behind := l.knownLast.Load() > after
		waiting, cancel := context.WithTimeout(ctx, longestSilence)
		msg, err := incoming.Next(jetstream.NextContext(waiting))
		cancel()
		if behind || ctx.Err() != nil || !errors.Is(err, context.DeadlineExceeded) {
			return msg, err
		}
	}
}

// hasSentAll reports whether a silent consumer is at the end of its copy, and none of its messages was lost on the way.
func hasSentAll(ctx context.Context, consumer jetstream.Consumer, received uint64) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := consumer.Info(ctx)
	return err == nil && info.NumPending == 0 && info.Delivered.Consumer == received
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
