package datadir_test

import (
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/store/datadir"
	"github.com/drover-project/drover/internal/store/natsembed"
)

// serve does what a running process does with its folder.
func serve(t *testing.T, path string) (gateway *natsembed.Gateway, stop func()) {
	dir, err := datadir.Lock(path)
	require.NoError(t, err)
	require.NoError(t, dir.Claim("acme"))
	server, err := dir.StartNATS()
	require.NoError(t, err)
	socket, err := dir.Listen()
	require.NoError(t, err)
	gateway = server.Serve(socket)
	return gateway, func() {
		gateway.Close(t.Context())
		server.Close()
		require.NoError(t, dir.Unlock())
	}
}

// publish returns how many messages the folder has had.
func publish(t *testing.T, conn *datadir.Conn) uint64 {
	js, err := jetstream.New(conn.Conn)
	require.NoError(t, err)
	_, err = js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "calls"})
	require.NoError(t, err)
	ack, err := js.Publish(t.Context(), "calls", make([]byte, 512<<10))
	require.NoError(t, err)
	return ack.Sequence
}

func connect(t *testing.T, path string) *datadir.Conn {
	conn, err := datadir.Connect(t.Context(), path, "acme", false)
	require.NoError(t, err)
	return conn
}

func TestACommandReachesTheSameLogWhetherTheProcessRunsOrNot(t *testing.T) {
	t.Chdir(t.TempDir())
	for _, path := range []string{"data", "@abstract", filepath.Join(strings.Repeat("long", 50), strings.Repeat("er", 50))} {
		for round := range uint64(2) {
			_, stop := serve(t, path)
			conn := connect(t, path)
			assert.Equal(t, 2*round+1, publish(t, conn))
			conn.Close()
			socket, err := os.Stat(filepath.Join(path, "nats", "nats.sock"))
			require.NoError(t, err)
			assert.Equal(t, fs.ModeSocket|0o600, socket.Mode())
			stop()

			conn = connect(t, path)
			assert.Equal(t, 2*round+2, publish(t, conn))
			_, err = datadir.Lock(path)
			require.ErrorIs(t, err, datadir.ErrInUse)
			conn.Close()
		}
	}
}

func TestAProcessThatEndsLetsACommandFinishUntilItLosesPatience(t *testing.T) {
	path := t.TempDir()
	gateway, stop := serve(t, path)
	defer stop()
	conn := connect(t, path)
	defer conn.Close()
	patience, giveUp := context.WithCancel(t.Context())
	closed := make(chan struct{})
	go func() { gateway.Close(patience); close(closed) }()

	for range 20 {
		publish(t, conn)
	}
	select {
	case <-closed:
		t.Fatal("the gateway did not wait")
	default:
	}
	giveUp()
	<-closed
}

func TestOnlyARestoreMakesAFolderAndNobodyOpensAnothers(t *testing.T) {
	path := filepath.Join(t.TempDir(), "data")
	_, err := datadir.Connect(t.Context(), path, "acme", false)
	require.ErrorIs(t, err, datadir.ErrNoLog)
	require.NoDirExists(t, path)

	conn, err := datadir.Connect(t.Context(), path, "acme", true)
	require.NoError(t, err)
	conn.Close()

	_, err = datadir.Connect(t.Context(), path, "other", true)
	require.ErrorContains(t, err, `belongs to installation "acme"`)
}

func TestOnlyAFolderOfDroversOwnIsMadePrivate(t *testing.T) {
	for _, c := range []struct {
		entry         string
		before, after fs.FileMode
		refused       bool
	}{
		{"lost+found", 0o777, 0o700, false},
		{"nats", 0o755, 0o700, false},
		{"postgresql", 0o755, 0o755, false},
		{"postgresql", 0o777, 0o777, true},
	} {
		path := t.TempDir()
		require.NoError(t, os.Mkdir(filepath.Join(path, c.entry), 0o755))
		require.NoError(t, os.Chmod(path, c.before))

		assert.Equal(t, c.refused, datadir.MakePrivate(path) != nil, c)

		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, c.after, info.Mode().Perm(), c)
	}
}
