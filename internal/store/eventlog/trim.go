package eventlog

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// baseKey holds Head.Base, and trimmingKey the time at which a trim closed the log to appends.
	baseKey     = "drover.base"
	trimmingKey = "drover.trimming_since"

	// A trim gives up after longestTrim. After abandonedAfter, a writer takes the trimmer for dead and opens the log itself.
	longestTrim    = 3 * time.Second
	abandonedAfter = 10 * time.Second
	trimPoll       = 10 * time.Millisecond
	// spareCommits stay before the base. A copy may apply the limit late, and then drops one more commit for each that was
	// appended meanwhile.
	spareCommits = 100

	unlimited = -1
)

// errCodeTooLarge is how JetStream refuses a write to the closed log.
const errCodeTooLarge jetstream.ErrorCode = 10054

// Trim records that a checkpoint covers the commits up to base, and drops all but the last few of them. The one at base
// stays, for followers to find their place by.
//
// The stream refuses purges, and NATS can't undo that. So Trim closes it to appends, limits it to the commits that are to
// stay, and opens it again. If it dies on the way, no commit is lost.
func (l *Log) Trim(ctx context.Context, base uint64) error {
	ctx, cancel := context.WithTimeout(ctx, longestTrim)
	defer cancel()
	var mine string
	err := l.reconfigure(ctx, func(info *jetstream.StreamInfo) error {
		if head := l.headOf(info); base <= head.Base || base > head.Last {
			return fmt.Errorf("sequence %d is not between the log's base and its end", base)
		}
		if heardWithin(info, leaderLease) < info.Config.Replicas || info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, isBehind) {
			return errors.New("a copy of the log is away or behind, and would drop too much when it catches up")
		}
		mine = info.TimeStamp.Format(time.RFC3339Nano)
		info.Config.MaxMsgSize, info.Config.Metadata[trimmingKey], info.Config.Metadata[baseKey] = 1, mine, strconv.FormatUint(base, 10)
		return nil
	})
	if mine == "" {
		return err
	}
	if err == nil {
		err = l.reconfigure(ctx, func(info *jetstream.StreamInfo) error {
			if info.Config.Metadata[trimmingKey] != mine {
				return errors.New("the log was opened to appends again before it was trimmed")
			}
			info.Config.MaxMsgs, info.Config.Discard = int64(info.State.LastSeq-base+1+spareCommits), jetstream.DiscardOld
			return nil
		})
	}
	lifting, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return errors.Join(err, l.reopen(lifting))
}

func isBehind(peer *jetstream.PeerInfo) bool { return peer.Offline || peer.Lag > spareCommits/2 }

// reopen lifts the limit first, because NATS takes appends again before its store has the rest of a new configuration.
func (l *Log) reopen(ctx context.Context) error {
	if err := l.reconfigure(ctx, func(info *jetstream.StreamInfo) error {
		info.Config.MaxMsgs, info.Config.Discard = unlimited, jetstream.DiscardNew
		return nil
	}); err != nil {
		return err
	}
	return l.reconfigure(ctx, func(info *jetstream.StreamInfo) error {
		if info.Config.MaxMsgs != unlimited {
			return errors.New("the log still has the trim's limit")
		}
		info.Config.MaxMsgSize = unlimited
		delete(info.Config.Metadata, trimmingKey)
		return nil
	})
}

func (l *Log) reconfigure(ctx context.Context, change func(*jetstream.StreamInfo) error) error {
	info, err := l.info(ctx)
	if err == nil {
		err = change(info)
	}
	if err == nil {
		_, err = l.js.UpdateStream(ctx, info.Config)
	}
	return err
}

// waitedForTrim reports whether an append may have been refused for a trim, and is worth another try.
func (l *Log) waitedForTrim(ctx context.Context, refusal error) bool {
	refused, ok := errors.AsType[*jetstream.APIError](refusal)
	if !ok || refused.ErrorCode != errCodeTooLarge {
		return false
	}
	info, err := l.info(ctx)
	if err != nil {
		return false
	}
	since, err := time.Parse(time.RFC3339Nano, info.Config.Metadata[trimmingKey])
	switch {
	case err != nil:
		// The trim has just ended, unless the stream has a limit that is not Drover's.
		return info.Config.MaxMsgSize == unlimited
	case info.TimeStamp.Sub(since).Abs() > abandonedAfter:
		return l.reopen(ctx) == nil
	}
	select {
	case <-time.After(trimPoll):
		return true
	case <-ctx.Done():
		return false
	}
}
