package eventlog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

const (
	// baseKey holds Head.Base, and trimmingKey the time at which a trim set its limit.
	baseKey     = "drover.base"
	trimmingKey = "drover.trimming_since"

	// After longestTrim, whoever asks for the head lifts the limit.
	longestTrim = 3 * time.Second
	// A copy that lags by more than tolerableLag commits holds up a trim.
	tolerableLag = 50
	unlimited    = -1
)

// Trim records that a checkpoint covers the commits up to base, and drops those before it but for the last spare ones.
//
// The stream refuses purges, and NATS can't undo that. So Trim limits it to the commits that are to stay, and lifts the
// limit again. Each commit that is appended before the limit arrives, or while it holds, costs a spare one.
func (l *Log) Trim(ctx context.Context, base, spare uint64) error {
	limiting, cancel := context.WithTimeout(ctx, longestTrim)
	defer cancel()
	info, err := l.infoForTrim(limiting)
	if err != nil {
		return err
	}
	if head := l.headOf(info); base <= head.Base || base > head.Last {
		return fmt.Errorf("sequence %d is not between the log's base and its end", base)
	}
	config := info.Config
	config.MaxMsgs, config.Discard = int64(info.State.LastSeq-base+1+spare), jetstream.DiscardOld
	config.Metadata[trimmingKey], config.Metadata[baseKey] = info.TimeStamp.Format(time.RFC3339Nano), strconv.FormatUint(base, 10)
	if _, err = l.js.UpdateStream(limiting, config); err != nil {
		return err
	}
	return l.lift(ctx, config)
}

// AdvanceBase records a later base, and drops nothing. It does nothing if the log has that base, or a later one.
func (l *Log) AdvanceBase(ctx context.Context, base uint64) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	info, err := l.info(ctx)
	if err != nil || base <= l.headOf(info).Base || base > info.State.LastSeq {
		return err
	}
	info.Config.Metadata[baseKey] = strconv.FormatUint(base, 10)
	return l.lift(ctx, info.Config)
}

// CheckTrim fails if Trim would refuse for the state of the copies.
func (l *Log) CheckTrim(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := l.infoForTrim(ctx)
	return err
}

func (l *Log) infoForTrim(ctx context.Context) (*jetstream.StreamInfo, error) {
	info, err := l.info(ctx)
	if err != nil {
		return nil, err
	}
	behind := func(peer *jetstream.PeerInfo) bool { return peer.Offline || peer.Lag > tolerableLag }
	if heardWithin(info, leaderLease) < info.Config.Replicas || info.Cluster != nil && slices.ContainsFunc(info.Cluster.Replicas, behind) {
		return nil, errors.New("a copy of the log is away or behind, and could drop too much when it catches up")
	}
	return info, nil
}

// liftAbandoned lifts the limit of a trim that has died, or that arrived after it had given up. Every process that writes
// asks for the head each second, so such a limit doesn't last.
func (l *Log) liftAbandoned(ctx context.Context, info *jetstream.StreamInfo) {
	since, err := time.Parse(time.RFC3339Nano, info.Config.Metadata[trimmingKey])
	if err != nil || info.TimeStamp.Sub(since).Abs() <= longestTrim || !l.lifting.CompareAndSwap(false, true) {
		return
	}
	// The caller doesn't wait, since its head would grow old meanwhile. If this fails, the next call tries again.
	go func() {
		defer l.lifting.Store(false)
		_ = l.lift(ctx, info.Config)
	}()
}

// lift goes on if ctx ends, since a limit that stays drops commits.
func (l *Log) lift(ctx context.Context, config jetstream.StreamConfig) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	config.MaxMsgs, config.Discard, config.Metadata = unlimited, jetstream.DiscardNew, maps.Clone(config.Metadata)
	delete(config.Metadata, trimmingKey)
	_, err := l.js.UpdateStream(ctx, config)
	return err
}
