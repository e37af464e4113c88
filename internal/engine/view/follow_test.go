package view_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/store/eventlog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// headless is a log whose head says nothing of what is wrong with it.
type headless struct{ view.Log }

func (headless) Head(context.Context) (eventlog.Head, error) { return eventlog.Head{}, nil }

func TestFollowReturnsTheSubscribersOwnError(t *testing.T) {
	f := newFixture(t, 1)
	log, err := eventlog.Open(f.ctx, f.js, eventlog.Options{Installation: "test"})
	require.NoError(t, err)
	_, wait := f.follow(headless{log})
	f.js.Conn().Close()
	require.ErrorIs(t, wait(), nats.ErrConnectionClosed)
}

func TestAnErrorOfAMiddlewareHaltsTheViewAndBreaksNoGroup(t *testing.T) {
	failure := errors.New("no room")
	for name, fail := range map[string]func() error{
		"an error": func() error { return failure },
		"a panic":  func() error { panic(failure) },
	} {
		t.Run(name, func(t *testing.T) {
			log, entry := &eventlog.Memory{}, &view.Entry{Cluster: "dev", ID: "web"}
			_, err := log.Append(t.Context(), entry.NextCommit("create", time.Now(), []*v1.Event{created}), 0)
			require.NoError(t, err)
			ctx, cancel := context.WithTimeout(t.Context(), patience)
			defer cancel()
			v := view.New(log)
			v.Listen(func(*view.Entry) { cancel() })
			require.ErrorContains(t, v.Follow(ctx, func(message.HandlerFunc) message.HandlerFunc {
				return func(*message.Message) ([]*message.Message, error) { return nil, fail() }
			}), "no room")
			require.Nil(t, v.Get("web"))
		})
	}
}
