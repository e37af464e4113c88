// Package claimstore keeps a provider's claims in NATS: one value for each key, changed by compare-and-swap.
// It uses a stream and not a KV bucket, whose reads may go to a replica that lacks the latest value.
package claimstore

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/store/eventlog"
)

// ErrConflict means that the value has changed since it was read.
var ErrConflict = errors.New("another process has changed the claim")

// Stream describes the JetStream stream of one provider.
type Stream struct {
	Name, Description string
	// Subjects ends in a wildcard, which stands for the key.
	Subjects string
	// InBackup is set if `drover backup` has to include the claims.
	InBackup bool
}

// Prefix returns the part of each subject that comes before its key.
func (s *Stream) Prefix() string { return strings.TrimRight(s.Subjects, "*>") }

// Store reads and writes a Stream, and creates it on first use.
type Store struct {
	stream   *Stream
	js       jetstream.JetStream
	replicas int
	opened   atomic.Pointer[jetstream.Stream]
}

// New returns a Store, and does not call NATS yet.
func New(js jetstream.JetStream, stream *Stream, replicas int) *Store {
	return &Store{stream: stream, js: js, replicas: replicas}
}

func (s *Store) open(ctx context.Context) (jetstream.Stream, error) {
	if stream := s.opened.Load(); stream != nil {
		return *stream, nil
	}
	stream, err := s.js.Stream(ctx, s.stream.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		stream, err = s.js.CreateStream(ctx, jetstream.StreamConfig{
			Name: s.stream.Name, Description: s.stream.Description, Subjects: []string{s.stream.Subjects}, MaxMsgsPerSubject: 1, Replicas: s.replicas,
		})
	}
	if err == nil {
		s.opened.Store(&stream)
	}
	return stream, err
}

// Reset makes the next call look for the stream again, and create it if it was deleted.
func (s *Store) Reset() { s.opened.Store(nil) }

// Read returns a key's value and its sequence, which is 0 if there is no value.
func (s *Store) Read(ctx context.Context, key string) (value []byte, sequence uint64, err error) {
	stream, err := s.open(ctx)
	if err != nil {
		return nil, 0, err
	}
	switch msg, err := stream.GetLastMsgForSubject(ctx, s.stream.Prefix()+key); {
	case errors.Is(err, jetstream.ErrMsgNotFound):
		return nil, 0, nil
	case err != nil:
		return nil, 0, err
	default:
		return msg.Data, msg.Sequence, nil
	}
}

// Write sets a key's value and returns its sequence. It fails with ErrConflict unless previous is the key's sequence now.
func (s *Store) Write(ctx context.Context, key string, value []byte, previous uint64) (sequence uint64, err error) {
	if _, err := s.open(ctx); err != nil {
		return 0, eventlog.ExplainFull(err)
	}
	switch ack, err := s.js.Publish(ctx, s.stream.Prefix()+key, value, jetstream.WithExpectLastSequencePerSubject(previous)); {
	case eventlog.LostRace(err):
		return 0, ErrConflict
	case err != nil:
		return 0, eventlog.ExplainFull(err)
	default:
		return ack.Sequence, nil
	}
}

// Purge removes a key's value, unless the options exclude it.
func (s *Store) Purge(ctx context.Context, key string, options ...jetstream.StreamPurgeOpt) error {
	stream, err := s.open(ctx)
	if err != nil {
		return err
	}
	return stream.Purge(ctx, append(options, jetstream.WithPurgeSubject(s.stream.Prefix()+key))...)
}
