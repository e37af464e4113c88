package eventlog

import (
	"cmp"
	"context"
	"errors"
	"hash/crc64"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// triesPerCopy is how many consumers are made for each copy, until NATS has put one on each.
const triesPerCopy = 25

var errUnread = errors.New("no reader of it gets to its end")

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
	behind := map[string]bool{}
	copies, reachable := []Copy{{Server: cluster.Leader, Leads: true, Err: errUnread}}, 1
	for _, peer := range cluster.Replicas {
		copies = append(copies, Copy{Server: peer.Name, Err: errUnread})
		if behind[peer.Name] = !peer.Current; answeredWithin(peer, leaderLease) {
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
			if copies[i].Err = copies[i].read(ctx, consumer, head); !errors.Is(copies[i].Err, errUnread) {
				reachable--
			}
			if c := &copies[i]; c.Err == nil && behind[c.Server] && c.Missing > 0 && c.FirstMissing+c.Missing > head.Last {
				c.Err = errors.New("it is still catching up")
			}
		}
		l.deleteConsumer(ctx, consumer)
	}
	slices.SortFunc(copies, func(a, b Copy) int { return strings.Compare(a.Server, b.Server) })
	return copies, ctx.Err()
}

// read fails with errUnread unless it has had all that the copy holds. A whole copy must never be taken for a damaged one.
func (c *Copy) read(ctx context.Context, consumer jetstream.Consumer, head Head) error {
	incoming, err := consumer.Messages(jetstream.PullHeartbeat(heartbeat))
	if err != nil {
		return err
	}
	defer incoming.Stop()
	c.Missing, c.FirstMissing = 0, 0
	digest, last := crc64.New(crc64.MakeTable(crc64.ECMA)), head.Base
	skipTo := func(next uint64) {
		if next > last+1 {
			c.Missing, c.FirstMissing = c.Missing+next-last-1, cmp.Or(c.FirstMissing, last+1)
		}
		last = next
	}
	for count := uint64(1); last < head.Last; count++ {
		waiting, cancel := context.WithTimeout(ctx, longestSilence)
		msg, err := incoming.Next(jetstream.NextContext(waiting))
		if cancel(); err != nil {
			if !hasSentAll(ctx, consumer, count-1) {
				return errUnread
			}
			skipTo(head.Last + 1)
			break
		}
		metadata, err := msg.Metadata()
		if err != nil || metadata.Sequence.Consumer != count {
			return errUnread
		}
		if next := metadata.Sequence.Stream; next > last {
			if skipTo(min(next, head.Last+1)); next <= head.Last {
				_, _ = digest.Write(msg.Data())
			}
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
