package testbed_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

func TestNoReadIsRefusedOnceTheServersAgreeOnTheirLeaders(t *testing.T) {
	t.Parallel()
	servers := testbed.StartNATSCluster(t, 3)
	conn, err := nats.Connect(servers[0].URL)
	require.NoError(t, err)
	defer conn.Close()
	js, err := jetstream.New(conn)
	require.NoError(t, err)
	var stream jetstream.Stream
	testbed.Await(t, "a stream", func(ctx context.Context) (err error) {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		stream, err = js.CreateStream(ctx, jetstream.StreamConfig{Name: "EMPTY", Replicas: 3})
		return err
	})
	read := func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
		defer cancel()
		_, err := stream.GetMsg(ctx, 1)
		return err
	}

	mend := servers[0].CutOff()
	testbed.Await(t, "the server to miss its leader", func(ctx context.Context) error {
		err := read(ctx)
		if refusal, ok := errors.AsType[*jetstream.APIError](err); ok && refusal.Code == http.StatusServiceUnavailable {
			return nil
		}
		return fmt.Errorf("a read gives %w", err)
	})
	mend()
	testbed.AwaitLeaders(t, servers)

	for range 200 {
		require.ErrorIs(t, read(t.Context()), jetstream.ErrMsgNotFound)
	}
}
