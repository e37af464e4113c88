package eventlog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc64"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// triesPerCopy is how many consumers are made for each copy, until NATS has put one on each.
const triesPerCopy = 25

// Copy is what one server holds of the log, from its base to a head.
type Copy struct {
	Server string
	Leads  bool
	// Missing counts the commits that it lacks, and FirstMissing is the sequence of the first of them.
	Missing, FirstMissing uint64
	// Digest is the same for copies that hold the same commits.
	Digest uint64
	// ClockAhead is how far the server's clock is ahead of this process's.
	ClockAhead time.Duration
	// Err says why it could not be read.
	Err error
}

// ReadCopies reads every server's copy whole, since NATS notices damage only when it reads.
func (l *Log) ReadCopies(ctx context.Context) ([]Copy, error) {
	head, err := l.Head(ctx)
	if err != nil {
		return nil, err
	}
	info, err := l.info(ctx)
	if err != nil {
		return nil, err
	}
	cluster := cmp.Or(info.Cluster, &jetstream.ClusterInfo{})
	errUnread := errors.New("NATS puts no reader on it")
	copies, reachable := []Copy{{Server: cluster.Leader, Leads: true, Err: errUnread}}, 1
	for _, peer := range cluster.Replicas {
		copies = append(copies, Copy{Server: peer.Name, Err: errUnread})
		if peer.Active > 0 && peer.Active < leaderLease {
			reachable++
		}
	}
	for tries := triesPerCopy * len(copies); tries > 0 && reachable > 0 && ctx.Err() == nil; tries-- {
		consumer, err := l.newConsumer(ctx, Topic, head.Base)
		if err != nil {
			continue
		}
		placed := consumer.CachedInfo()
		i := slices.IndexFunc(copies, func(c Copy) bool {
			return len(copies) == 1 || placed.Cluster != nil && c.Server == placed.Cluster.Leader
		})
		if i >= 0 && errors.Is(copies[i].Err, errUnread) {
			copies[i].ClockAhead = time.Until(placed.TimeStamp)
			copies[i].Err = copies[i].read(ctx, consumer, head)
			reachable--
		}
		l.deleteConsumer(ctx, consumer)
	}
	slices.SortFunc(copies, func(a, b Copy) int { return strings.Compare(a.Server, b.Server) })
	return copies, ctx.Err()
}

func (c *Copy) read(ctx context.Context, consumer jetstream.Consumer, head Head) error {
	incoming, err := consumer.Messages()
	if err != nil {
		return err
	}
	defer incoming.Stop()
	digest := crc64.New(crc64.MakeTable(crc64.ECMA))
	for last := head.Base; last < head.Last; {
		// A copy that has gone silent lacks the rest.
		next := head.Last + 1
		waiting, cancel := context.WithTimeout(ctx, requestTimeout)
		msg, err := incoming.Next(jetstream.NextContext(waiting))
		cancel()
		if err == nil {
			metadata, err := msg.Metadata()
			if err != nil {
				return err
			}
			if next = min(next, metadata.Sequence.Stream); next <= last {
				continue
			}
		} else if _, gone := consumer.Info(ctx); gone != nil {
			return fmt.Errorf("it stopped answering after sequence %d: %w", last, gone)
		}
		if next > last+1 {
			c.Missing, c.FirstMissing = c.Missing+next-last-1, cmp.Or(c.FirstMissing, last+1)
		}
		if last = next; next <= head.Last {
			_, _ = digest.Write(msg.Data())
		}
	}
	c.Digest = digest.Sum64()
	return nil
}

// StepDown asks the leader of a replicated log to let another copy lead.
func (l *Log) StepDown(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := l.js.Conn().RequestWithContext(ctx, jetstream.DefaultAPIPrefix+"STREAM.LEADER.STEPDOWN."+Stream, nil)
	return err
}
