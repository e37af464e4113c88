package datadir

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
	"github.com/nats-io/nats.go"

	"github.com/drover-project/drover/internal/store/natsembed"
)

// lockTimeout is how long a command waits for a process that has the lock and no socket: one that is starting or
// stopping, or another command.
const lockTimeout = 20 * time.Second

// Conn is a command's connection to the log of a data directory.
type Conn struct {
	*nats.Conn

	release func()
}

// Close ends the connection, and releases the folder's lock if Connect took it.
func (c *Conn) Close() {
	c.Conn.Close()
	c.release()
}

// Connect reaches the log through the socket of the process that runs on the folder. If none runs, it takes the lock and
// runs the server itself. A root process then has only the rights of the folder's owner until Close, so open other files
// first. Unless create is set, it fails with ErrNoLog for a folder that no Drover has used.
func Connect(ctx context.Context, path, installation string, create bool, options ...nats.Option) (*Conn, error) {
	if err := Check(path, installation); errors.Is(err, ErrNoLog) && create {
		if err := MakePrivate(path); err != nil {
			return nil, err
		}
	} else if err != nil {
		return nil, err
	}
	conn, err := backoff.Retry(ctx, func() (*Conn, error) {
		if socket, err := dialSocket(path); err == nil {
			if conn, err := natsembed.ConnectThrough(socket, options...); err == nil {
				return &Conn{Conn: conn, release: func() {}}, nil
			}
			_ = socket.Close()
		}
		conn, err := openStopped(path, installation, options)
		if err != nil && !errors.Is(err, ErrInUse) {
			err = backoff.Permanent(err)
		}
		return conn, err
	}, backoff.WithBackOff(backoff.NewConstantBackOff(100*time.Millisecond)), backoff.WithMaxElapsedTime(lockTimeout))
	if errors.Is(err, ErrInUse) {
		return nil, fmt.Errorf("data directory %s: %w, and does not answer on its socket; wait for that command to end, or stop it", path, ErrInUse)
	}
	return conn, err
}

func openStopped(path, installation string, options []nats.Option) (_ *Conn, err error) {
	var undo []func()
	release := func() {
		for _, step := range slices.Backward(undo) {
			step()
		}
	}
	defer func() {
		if err != nil {
			release()
		}
	}()
	path, restoreRoot, err := actAsOwner(path)
	if err != nil {
		return nil, err
	}
	undo = append(undo, restoreRoot)
	dir, err := Lock(path)
	if err != nil {
		return nil, err
	}
	undo = append(undo, func() { _ = dir.Unlock() })
	if err := dir.Claim(installation); err != nil {
		return nil, err
	}
	server, err := dir.StartNATS()
	if err != nil {
		return nil, err
	}
	undo = append(undo, server.Close)
	conn, err := server.Connect(options...)
	if err != nil {
		return nil, err
	}
	return &Conn{Conn: conn, release: release}, nil
}
