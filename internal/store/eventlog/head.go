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
	// A leader sends a heartbeat each second, and a peer stands for election once it has had none for at least 4.
	// So while every peer has answered this recently, there is no other leader.
	leaderLease = 2 * time.Second
	// heartbeatPoll is the pause between two looks at whether the peers have answered again.
	heartbeatPoll = 25 * time.Millisecond
)

// ErrNoMajority means that the answer came from a server that may be cut off from the others.
var ErrNoMajority = errors.New("no majority of the NATS servers stands behind the one that answered; they are electing a leader, or it is cut off from them")

// Head is how far the log reaches.
type Head struct {
	LogID string
	// First and Last are the sequences of the oldest and the newest commit of any group. Last is 0 for an empty log.
	First, Last uint64
	// HasBase is set if the log's history starts from a checkpoint. That covers the commits up to the sequence Base.
	HasBase bool
	Base    uint64
	// Missing counts the commits that the leader's copy lacks after Base, or between the spare ones before it.
	Missing uint64
	// Commits and Bytes are the size of the leader's copy.
	Commits, Bytes uint64
	Copies         int
	// Time is the leader's when it answered.
	Time time.Time
}

// Head returns an extent of the log that has every commit which was acknowledged before the call.
func (l *Log) Head(ctx context.Context) (Head, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	began := time.Now()
	for {
		// A peer that was last heard within this time was heard after the call began.
		elapsed := time.Since(began)
		info, err := l.info(ctx)
		if err != nil {
			return Head{}, err
		}
		// A silent peer may be standing for election already, and would win the moment that it reaches another. Then only
		// answers from after the call began will do.
		switch heard, majority := heardWithin(info, leaderLease), info.Config.Replicas/2+1; {
		case heard >= info.Config.Replicas, heardWithin(info, elapsed) >= majority:
			l.knownLast.Store(info.State.LastSeq)
			l.copies.Store(int64(info.Config.Replicas))
			l.liftAbandoned(ctx, info)
			return l.headOf(info), nil
		case heard < majority:
			return Head{}, ErrNoMajority
		}
		select {
		case <-time.After(heartbeatPoll):
		case <-ctx.Done():
			return Head{}, fmt.Errorf("read the log's head: %w", ctx.Err())
		}
	}
}

// heardWithin counts the leader and the peers that it has heard from so recently. It is 0 if another server answered,
// which a server without a leader does from its own state.
func heardWithin(info *jetstream.StreamInfo, limit time.Duration) int {
	cluster := info.Cluster
	if cluster == nil || info.Config.Replicas <= 1 {
		return 1
	}
	// The server that answers leaves itself out of the peers.
	if cluster.Leader == "" || slices.ContainsFunc(cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return peer.Name == cluster.Leader }) {
		return 0
	}
	heard := 1
	for _, peer := range cluster.Replicas {
		if answeredWithin(peer, limit) {
			heard++
		}
	}
	return heard
}

func answeredWithin(peer *jetstream.PeerInfo, limit time.Duration) bool {
	// Zero means never.
	return peer.Active > 0 && peer.Active < limit
}

func (l *Log) headOf(info *jetstream.StreamInfo) Head {
	state := info.State
	head := Head{LogID: l.id, First: state.FirstSeq, Last: state.LastSeq, Commits: state.Msgs, Bytes: state.Bytes, Copies: info.Config.Replicas, Time: info.TimeStamp}
	if text, found := info.Config.Metadata[baseKey]; found {
		head.HasBase = true
		head.Base, _ = strconv.ParseUint(text, 10, 64)
	}
	if from := min(max(1, head.First), head.Base+1); head.Last >= from {
		head.Missing = head.Last - from + 1 - state.Msgs
	}
	return head
}

// info asks about the stream, and fails unless it is still the one that was opened.
func (l *Log) info(ctx context.Context) (*jetstream.StreamInfo, error) {
	stream, err := l.js.Stream(ctx, Stream)
	if err == nil && stream.CachedInfo().Config.Metadata[idKey] != l.id || errors.Is(err, jetstream.ErrStreamNotFound) && l.deleted(ctx) {
		l.replaced.Store(true)
	}
	if l.replaced.Load() {
		// Wait for a running restore, because ErrReplaced would end this process and perhaps the restore's container.
		if restoreIsRunning(ctx, l.js) {
			return nil, ErrRestoring
		}
		return nil, ErrReplaced
	}
	if err != nil {
		return nil, fmt.Errorf("read the log's head: %w", err)
	}
	return stream.CachedInfo(), nil
}

// deleted asks the cluster's leader whether the stream is gone, because a server that is starting may not know it yet.
func (l *Log) deleted(ctx context.Context) bool {
	_, err := l.js.StreamNameBySubject(ctx, Topic)
	return errors.Is(err, jetstream.ErrStreamNotFound)
}
