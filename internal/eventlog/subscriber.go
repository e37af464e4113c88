package eventlog

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go/jetstream"
)

// Topic is the Watermill topic of all commits.
const Topic = subjectPrefix + ">"

const (
	subjectKey = "drover-subject"
	// An idle consumer notices a lost connection by its missing heartbeats.
	heartbeat = time.Second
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

// Subscriber returns a Watermill subscriber that delivers the log from its start, in order, each message after the one
// before it was acknowledged. A negative acknowledgement ends the subscription: the log can't be skipped or reordered.
func (l *Log) Subscriber() message.Subscriber {
	closed, closeAll := context.WithCancel(context.Background())
	return &subscriber{js: l.js, closed: closed, closeAll: closeAll}
}

type subscriber struct {
	js       jetstream.JetStream
	closed   context.Context
	closeAll context.CancelFunc
}

func (s *subscriber) Subscribe(ctx context.Context, topic string) (<-chan *message.Message, error) {
	consumer, err := s.js.OrderedConsumer(ctx, Stream, jetstream.OrderedConsumerConfig{
		FilterSubjects:    []string{topic},
		InactiveThreshold: time.Minute,
	})
	if err != nil {
		return nil, fmt.Errorf("follow the log: %w", err)
	}
	incoming, err := consumer.Messages(jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return nil, fmt.Errorf("follow the log: %w", err)
	}
	ctx, cancel := context.WithCancel(ctx)
	context.AfterFunc(s.closed, cancel)
	context.AfterFunc(ctx, incoming.Stop)

	out := make(chan *message.Message)
	go func() {
		defer close(out)
		defer cancel()
		if err := deliver(ctx, incoming, out); ctx.Err() == nil {
			slog.ErrorContext(ctx, "stopped following the log", "error", err)
		}
	}()
	return out, nil
}

func deliver(ctx context.Context, incoming jetstream.MessagesContext, out chan<- *message.Message) error {
	for {
		raw, err := incoming.Next()
		if err != nil {
			return err
		}
		metadata, err := raw.Metadata()
		if err != nil {
			return err
		}
		msg := message.NewMessageWithContext(ctx, strconv.FormatUint(metadata.Sequence.Stream, 10), raw.Data())
		for key := range raw.Headers() {
			msg.Metadata.Set(key, raw.Headers().Get(key))
		}
		msg.Metadata.Set(subjectKey, raw.Subject())
		select {
		case out <- msg:
		case <-ctx.Done():
			return ctx.Err()
		}
		select {
		case <-msg.Acked():
		case <-msg.Nacked():
			return errors.New("sequence " + msg.UUID + " was refused")
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func (s *subscriber) Close() error {
	s.closeAll()
	return nil
}
