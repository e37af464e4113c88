package view

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/message/router/middleware"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// ErrNewerFormat means that a later release has written to the log.
var ErrNewerFormat = errors.New("a newer release of Drover has written to the log; upgrade this process")

// Follow folds the log into the view until ctx ends, and then returns nil. Otherwise it returns why the view halted:
// the error of the subscriber, of the extra middleware, or of a log that can't be followed.
func (v *View) Follow(ctx context.Context, extra ...message.HandlerMiddleware) error {
	// Follow returns each error that the router logs, so its lines are only for debugging.
	levels := map[slog.Level]slog.Level{slog.LevelInfo: slog.LevelDebug, slog.LevelError: slog.LevelDebug}
	router, err := message.NewRouter(message.RouterConfig{}, watermill.NewSlogLoggerWithLevelMapping(nil, levels))
	if err != nil {
		return err
	}
	router.AddMiddleware(v.haltOnError, middleware.Recoverer)
	router.AddMiddleware(extra...)
	router.AddMiddleware(v.checkOrder, extractTrace, v.traceFold, v.isolateFailure, middleware.Recoverer)
	subscriber := v.log.Subscriber(v.Position())
	router.AddConsumerHandler("fold", eventlog.Topic, subscriber, v.fold)

	following, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		select {
		case <-v.halted:
			cancel()
		case <-following.Done():
		}
	}()
	err = cmp.Or(router.Run(following), subscriber.Close())
	if ctx.Err() != nil {
		v.stop(ctx.Err())
		return nil
	}
	v.stop(cmp.Or(err, errors.New("the subscription to the log ended")))
	return v.Err()
}

// haltOnError halts the view at any error that reaches the router, because a commit can't be skipped.
func (v *View) haltOnError(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		produced, err := next(msg)
		if err != nil {
			v.stop(err)
		}
		return produced, err
	}
}

// checkOrder fails at a gap in the log, and at a format that it can't read. Either concerns every group.
func (v *View) checkOrder(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		switch at, last := eventlog.PositionOf(msg), v.Position(); {
		case at.Sequence != last+1:
			return nil, fmt.Errorf("sequence %d follows %d: %w", at.Sequence, last, eventlog.ErrReplaced)
		case at.Format > group.Format:
			return nil, fmt.Errorf("sequence %d is in format %d, and this process reads %d: %w", at.Sequence, at.Format, group.Format, ErrNewerFormat)
		default:
			return next(msg)
		}
	}
}

// isolateFailure stops the one group whose commit can't be folded, and lets the others go on.
func (v *View) isolateFailure(next message.HandlerFunc) message.HandlerFunc {
	return func(msg *message.Message) ([]*message.Message, error) {
		if _, err := next(msg); err != nil {
			at := eventlog.PositionOf(msg)
			entry := v.entryAt(at).stoppedAt(at.Sequence, err)
			slog.ErrorContext(msg.Context(), "a group is stopped", "cluster", at.Cluster, "group", at.GroupID, "error", entry.Broken)
			v.put(entry, at.Sequence)
		}
		return nil, nil
	}
}

func (v *View) fold(msg *message.Message) error {
	return v.Apply(msg.Context(), eventlog.PositionOf(msg), msg.Payload)
}

// Apply folds the log's next message into a view that doesn't Follow. After an error the view is as it was.
func (v *View) Apply(ctx context.Context, at eventlog.Position, payload []byte) error {
	entry := v.entryAt(at)
	if entry.Broken == nil {
		commit := &v1.Commit{}
		if err := proto.Unmarshal(payload, commit); err != nil {
			return err
		}
		next, err := entry.after(commit, at.Sequence)
		if err != nil {
			return err
		}
		next.followTrace(trace.SpanContextFromContext(ctx), commit, entry.Group)
		entry = next
	}
	v.put(entry, at.Sequence)
	return nil
}

// after returns the entry after its group's next commit.
func (e Entry) after(commit *v1.Commit, sequence uint64) (*Entry, error) {
	if commit.GetGroupId() != e.ID || commit.GetCluster() != e.Cluster {
		return nil, errors.New("the commit is on another group's subject")
	}
	next, err := group.Fold(e.Group, commit)
	if err != nil {
		return nil, err
	}
	e.Group, e.Sequence, e.Resource = next, sequence, sync.OnceValue(next.Resource)
	if slices.ContainsFunc(commit.GetEvents(), func(event *v1.Event) bool { return event.GetDisruptionsClaimed() != nil }) {
		e.ClaimSequence = sequence
	}
	return &e, nil
}

func (e Entry) stoppedAt(sequence uint64, cause error) *Entry {
	e.Broken = fmt.Errorf("sequence %d of the log can't be folded: %w", sequence, cause)
	return &e
}

// entryAt returns the entry that a message is about to change.
func (v *View) entryAt(at eventlog.Position) *Entry {
	if entry := v.Get(at.GroupID); entry != nil {
		return entry
	}
	return &Entry{Cluster: at.Cluster, ID: at.GroupID}
}
