// Package eventlog keeps commits in one JetStream stream, with one subject for each group.
package eventlog

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go/jetstream"
	"go.opentelemetry.io/otel/propagation"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/platform/retry"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// Stream is the name of the JetStream stream.
	Stream = "DROVER_LOG"
	// AnyGroup, as both the cluster and the id, has Next return the next commit of any group.
	AnyGroup = "*"

	subjectPrefix = "drover.log."
	// groupTokens are the wildcards for the cluster and the group's id.
	groupTokens = "*.*"
	// formatHeader repeats the commit's format, so that a reader can detect a newer one without decoding it.
	formatHeader    = "Drover-Format"
	idKey           = "drover.log_id"
	installationKey = "drover.installation"
	requestTimeout  = 5 * time.Second

	// A replicated stream can answer this, even to a lone writer, while an earlier write is in flight.
	errCodeSequenceInFlight jetstream.ErrorCode = 10164
	// Append waits this long for such a write to end.
	longestFlight = time.Second
)

var (
	// ErrConflict means that the group's last commit is not the one that the writer decided on.
	ErrConflict = errors.New("another commit came first")
	// ErrReplaced means that the stream is not the one that was opened. Nothing folded from the old one is valid.
	ErrReplaced = errors.New("the log was deleted, replaced or rewound while this process ran; restart it")
	// ErrTrimmed means that commits were trimmed before a follower had read them.
	ErrTrimmed = errors.New("the log was trimmed past the last commit that this process has read; restart it")
	// ErrHole means that commits are missing between others.
	ErrHole = errors.New("the log has a hole; `drover doctor` compares its copies, and says how to mend one")
	// ErrNoCommit means that the server that answered has no such commit.
	ErrNoCommit = errors.New("the log has no such commit")
)

// Options say how to create the log if it doesn't exist.
type Options struct {
	Installation string
	Replicas     int
}

// Log is the only source of truth.
type Log struct {
	js     jetstream.JetStream
	stream jetstream.Stream
	id     string
	// publishPrefix starts the subjects that commits are published to. A restored log has its own.
	publishPrefix string
	// replaced is never cleared, because a rewound log has the same id and may soon have as many commits again.
	replaced atomic.Bool
	// knownLast and copies are from the last answer of Head.
	knownLast atomic.Uint64
	copies    atomic.Int64
	// lifting is set while this process lifts an abandoned limit.
	lifting atomic.Bool
}

// Open finds or creates the stream. It fails permanently if the stream is another installation's, and with ErrRestoring
// until a restore has finished.
func Open(ctx context.Context, js jetstream.JetStream, opts Options) (*Log, error) {
	log, err := Find(ctx, js, opts.Installation)
	if !errors.Is(err, jetstream.ErrStreamNotFound) {
		return log, err
	}
	if restoreIsRunning(ctx, js) {
		return nil, ErrRestoring
	}
	creating, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := js.CreateStream(creating, newConfig(opts))
	if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		return Find(ctx, js, opts.Installation)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", Stream, err)
	}
	return logOf(js, stream), nil
}

// Find is Open, but fails with jetstream.ErrStreamNotFound where that would create the stream.
func Find(ctx context.Context, js jetstream.JetStream, installation string) (*Log, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	stream, err := js.Stream(ctx, Stream)
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", Stream, err)
	}
	info := stream.CachedInfo()
	if owner := info.Config.Metadata[installationKey]; owner != installation {
		return nil, retry.Permanent(fmt.Errorf("the log in NATS belongs to installation %q, and the configuration says %q; correct installation or nats.url", owner, installation))
	}
	if err := checkComplete(info); err != nil {
		return nil, err
	}
	return logOf(js, stream), nil
}

func newConfig(opts Options) jetstream.StreamConfig {
	return jetstream.StreamConfig{
		Name:        Stream,
		Description: "Every observation and decision of Drover",
		Subjects:    []string{subjectPrefix + groupTokens},
		Storage:     jetstream.FileStorage,
		Replicas:    opts.Replicas,
		Discard:     jetstream.DiscardNew,
		DenyDelete:  true,
		DenyPurge:   true,
		Metadata:    map[string]string{idKey: strings.ToLower(rand.Text()), installationKey: opts.Installation},
	}
}

func logOf(js jetstream.JetStream, stream jetstream.Stream) *Log {
	config := stream.CachedInfo().Config
	l := &Log{js: js, stream: stream, id: config.Metadata[idKey], publishPrefix: subjectPrefix}
	if config.Metadata[restoredKey] != "" {
		l.publishPrefix = publishPrefixOf(l.id)
	}
	return l
}

// ID tells this stream from one that was made again under the same name.
func (l *Log) ID() string { return l.id }

// Append writes a commit if the last one of its group has this sequence (0 for none), and returns the new sequence.
// After any error but ErrConflict, the commit may or may not have been written.
func (l *Log) Append(ctx context.Context, commit *v1.Commit, after uint64) (uint64, error) {
	if l.replaced.Load() {
		return 0, ErrReplaced
	}
	m, err := MessageOf(commit)
	if err != nil {
		return 0, err
	}
	propagation.TraceContext{}.Inject(ctx, propagation.MapCarrier(m.Headers))

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	ack, err := backoff.Retry(ctx, func() (*jetstream.PubAck, error) {
		ack, err := l.js.PublishMsg(ctx, l.natsMsg(m), jetstream.WithExpectLastSequencePerSubject(after))
		if err != nil && !refusedWith(err, errCodeSequenceInFlight) {
			err = backoff.Permanent(err)
		}
		return ack, err
	}, backoff.WithBackOff(&backoff.ExponentialBackOff{InitialInterval: time.Millisecond, Multiplier: 2, MaxInterval: longestFlight}), backoff.WithMaxElapsedTime(longestFlight))
	if LostRace(err) {
		return 0, ErrConflict
	}
	if err = ExplainFull(err); errors.Is(err, ErrFull) {
		// A user's call must not wait for somebody to make room.
		return 0, retry.Permanent(err)
	}
	if errors.Is(err, context.DeadlineExceeded) || errors.Is(err, jetstream.ErrNoStreamResponse) {
		return 0, fmt.Errorf("append to the log: %w; NATS may be busy, lack a leader, or have a full disk or store, and its own log says which", err)
	}
	if err != nil {
		return 0, fmt.Errorf("append to the log: %w", err)
	}
	return ack.Sequence, nil
}

// LostRace reports whether JetStream refused a publish because its subject's last sequence was not the expected one.
func LostRace(err error) bool {
	return refusedWith(err, jetstream.JSErrCodeStreamWrongLastSequence) || refusedWith(err, errCodeSequenceInFlight)
}

func refusedWith(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}

// Next returns a group's first commit after a sequence, and that commit's sequence, or fails with ErrNoCommit. It passes over
// a hole, so the caller checks the version. It needs no consumer, of which a stream allows only so many.
func (l *Log) Next(ctx context.Context, cluster, groupID string, after uint64) (*v1.Commit, uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	msg, err := l.stream.GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(subject(cluster, groupID)))
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		err = ErrNoCommit
	}
	if err != nil {
		return nil, 0, fmt.Errorf("read the log after sequence %d: %w", after, err)
	}
	commit := &v1.Commit{}
	if err := proto.Unmarshal(msg.Data, commit); err != nil {
		return nil, 0, fmt.Errorf("decode sequence %d of the log: %w", msg.Sequence, err)
	}
	return commit, msg.Sequence, nil
}

// TimeOf returns the time of the commit at a sequence.
func (l *Log) TimeOf(ctx context.Context, sequence uint64) (time.Time, error) {
	commit, _, err := l.Next(ctx, AnyGroup, AnyGroup, sequence-1)
	return commit.GetTime().AsTime(), err
}

func subject(cluster, groupID string) string { return subjectPrefix + cluster + "." + groupID }
