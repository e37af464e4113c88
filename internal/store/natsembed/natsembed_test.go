package natsembed_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/natsembed"
)

func TestDataOutlivesTheServer(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "not yet made")
	for run := range uint64(2) {
		server, err := natsembed.Start(dir)
		require.NoError(t, err)
		conn, err := server.Connect()
		require.NoError(t, err)
		js, err := jetstream.New(conn)
		require.NoError(t, err)
		_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "runs"})
		require.NoError(t, err)
		ack, err := js.Publish(t.Context(), "runs", nil)
		require.NoError(t, err)
		require.Equal(t, run+1, ack.Sequence)
		conn.Close()
		server.Close()
	}
}

func TestAFolderThatCannotBeUsedIsRefusedWithTheCause(t *testing.T) {
	for _, file := range []string{"nats", "nats/jetstream"} {
		root := t.TempDir()
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(root, file)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(root, file), nil, 0o600))
		_, err := natsembed.Start(filepath.Join(root, "nats"))
		require.ErrorContains(t, err, root)
		require.ErrorContains(t, err, "not a directory")
	}
}
