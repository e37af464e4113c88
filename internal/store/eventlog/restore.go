package eventlog

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/drover-project/drover/internal/platform/retry"
)

const (
	// restoredKey holds the number of commits in the backup. The restore is complete once the log has that many, so no flag
	// has to be cleared at the end.
	restoredKey = "drover.restored_commits"
	// unchecked is the value of restoredKey until the new stream is known to be empty.
	unchecked = "unchecked"
	// restoreSubject is answered by a restore for as long as its connection lasts.
	restoreSubject = subjectPrefix + "restore"
	trialStream    = "DROVER_RESTORE_TRIAL"

	// A restore sends this much before it waits for the answers.
	batchMessages = 256
	batchBytes    = 4 << 20
	batchTimeout  = time.Minute
)

var (
	// ErrRestoring means that a restore has not finished.
	ErrRestoring = errors.New("the log is being restored")
	// ErrNotEmpty means that a restore would overwrite commits.
	ErrNotEmpty = errors.New("the log is not empty")

	errLeftOver = errors.New("NATS has kept the deleted log's commits; if this goes on, restart NATS and run `drover restore` again")
)

// checkComplete fails with ErrRestoring if a restore has begun the stream and not finished it.
func checkComplete(info *jetstream.StreamInfo) error {
	const advice = "if `drover restore` no longer runs, run it again"
	mark := info.Config.Metadata[restoredKey]
	if mark == unchecked {
		return fmt.Errorf("%w; %s", ErrRestoring, advice)
	}
	if wanted, _ := strconv.ParseUint(mark, 10, 64); info.State.LastSeq < wanted {
		return fmt.Errorf("%w, with %d of %d commits in; %s", ErrRestoring, info.State.LastSeq, wanted, advice)
	}
	return nil
}

func restoreIsRunning(ctx context.Context, js jetstream.JetStream) bool {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := js.Conn().RequestWithContext(ctx, restoreSubject, nil)
	return err == nil
}

// publishPrefixOf returns the prefix of a restored log. It shuts out writers of the earlier log, whose expected sequences
// might match by chance. The stream still stores each commit under its group's usual subject.
func publishPrefixOf(id string) string { return subjectPrefix + id + "." }

// Restorer fills a new log, which nobody can open until it has all its commits.
type Restorer struct {
	// Time is the log's when the restore began.
	Time time.Time

	log         *Log
	sent, total uint64

	pending      []jetstream.PubAckFuture
	pendingBytes int
}

// Restore replaces the log with an empty one that expects this many commits. Unless overwrite is set, it fails with
// ErrNotEmpty if the log has commits and is not a half-finished restore. Running services wait until the connection is
// closed, and then exit. If saveBase is not nil, it stores the checkpoint that the commits follow.
func Restore(ctx context.Context, js jetstream.JetStream, opts Options, commits uint64, overwrite bool, saveBase func(*Log) error) (*Restorer, error) {
	if restoreIsRunning(ctx, js) {
		return nil, errors.New("another `drover restore` is running; wait for it, or stop it")
	}
	if _, err := mayReplace(ctx, js, opts, overwrite); err != nil {
		return nil, err
	}
	if err := tryPlacement(ctx, js, opts.Replicas); err != nil {
		return nil, err
	}
	if _, err := js.Conn().Subscribe(restoreSubject, func(msg *nats.Msg) { _ = msg.Respond(nil) }); err != nil {
		return nil, err
	}
	config := newConfig(opts)
	config.Metadata[restoredKey] = unchecked
	config.Subjects = []string{publishPrefixOf(config.Metadata[idKey]) + groupTokens}
	config.SubjectTransform = &jetstream.SubjectTransformConfig{Source: config.Subjects[0], Destination: subject("{{wildcard(1)}}", "{{wildcard(2)}}")}
	// While a single server is still removing an earlier stream's files, a new stream may inherit the deleted one's messages.
	stream, err := retry.Until(ctx, "an empty log", func() (jetstream.Stream, error) {
		stream, err := replace(ctx, js, opts, config, overwrite)
		if err == nil && stream.CachedInfo().State.LastSeq > 0 {
			return nil, errLeftOver
		}
		return stream, retry.Permanent(err)
	})
	if err != nil {
		return nil, err
	}
	if saveBase != nil {
		if err := saveBase(logOf(js, stream)); err != nil {
			return nil, fmt.Errorf("%w; the services wait for the restore, so run it again", err)
		}
		config.Metadata[baseKey] = "0"
	}
	config.Metadata[restoredKey] = strconv.FormatUint(commits, 10)
	stream, err = js.UpdateStream(ctx, config)
	if err != nil {
		return nil, fmt.Errorf("update stream %s: %w; the services wait for the restore, so run it again", Stream, err)
	}
	return &Restorer{Time: stream.CachedInfo().TimeStamp, log: logOf(js, stream), total: commits}, nil
}

func replace(ctx context.Context, js jetstream.JetStream, opts Options, config jetstream.StreamConfig, overwrite bool) (jetstream.Stream, error) {
	for {
		exists, err := mayReplace(ctx, js, opts, overwrite)
		// A server that is starting may report an existing log as missing, so delete only a log that was found and checked.
		if exists && err == nil {
			err = js.DeleteStream(ctx, Stream)
		}
		if err != nil {
			return nil, err
		}
		stream, err := js.CreateStream(ctx, config)
		if err == nil {
			return stream, nil
		}
		// A service that was starting may have made an empty log in between.
		if !errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return nil, fmt.Errorf("create stream %s: %w", Stream, err)
		}
	}
}

func mayReplace(ctx context.Context, js jetstream.JetStream, opts Options, overwrite bool) (exists bool, err error) {
	log, err := Find(ctx, js, opts.Installation)
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound):
		return false, nil
	case errors.Is(err, ErrRestoring):
		return true, nil
	case err != nil:
		return false, err
	}
	if state := log.stream.CachedInfo().State; state.Msgs > 0 && !overwrite {
		return true, fmt.Errorf("%w: it has %d commits, the last of %s", ErrNotEmpty, state.Msgs, state.LastTime.UTC().Format(time.RFC3339))
	}
	return true, nil
}

// tryPlacement finds out whether the servers can hold a new log before the old one is gone.
func tryPlacement(ctx context.Context, js jetstream.JetStream, replicas int) error {
	// A restore that was killed may have left it.
	_ = js.DeleteStream(ctx, trialStream)
	if _, err := js.CreateStream(ctx, jetstream.StreamConfig{Name: trialStream, Replicas: replicas}); err != nil {
		return fmt.Errorf("NATS can't make a stream with %d replicas (%w); check nats.replicas, and that the servers are up and have room", replicas, err)
	}
	return js.DeleteStream(ctx, trialStream)
}

// Add writes the next commit. Once it has returned for the last one, the restore is complete.
func (r *Restorer) Add(ctx context.Context, m Message) error {
	if r.sent == r.total {
		return errors.New("there are more commits than were announced")
	}
	// The last one waits for all others, so that it can't complete a log that is out of order.
	last := r.sent+1 == r.total
	if last || len(r.pending) == batchMessages || r.pendingBytes >= batchBytes {
		if err := r.waitForAcks(ctx); err != nil {
			return err
		}
	}
	answer, err := r.log.js.PublishMsgAsync(r.log.natsMsg(m))
	if err != nil {
		return fmt.Errorf("write commit %d: %w", r.sent+1, err)
	}
	r.sent++
	r.pending, r.pendingBytes = append(r.pending, answer), r.pendingBytes+len(m.Data)
	if last {
		return r.waitForAcks(ctx)
	}
	return nil
}

func (r *Restorer) waitForAcks(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, batchTimeout)
	defer cancel()
	for i, answer := range r.pending {
		var err error
		sequence := r.sent - uint64(len(r.pending)-1-i)
		select {
		case ack := <-answer.Ok():
			if ack.Sequence != sequence {
				err = fmt.Errorf("NATS stored it as number %d", ack.Sequence)
			}
		case err = <-answer.Err():
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("write commit %d of %d: %w", sequence, r.total, ExplainFull(err))
		}
	}
	r.pending, r.pendingBytes = nil, 0
	return nil
}
