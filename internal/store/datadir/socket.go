package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
)

const (
	socketFile = "nats.sock"
	// maxSocketPathLength is the limit of macOS. Linux takes four bytes more.
	maxSocketPathLength = 103
)

// Listen opens the socket through which commands reach the log of a running process. It comes after StartNATS.
func (d *Dir) Listen() (net.Listener, error) {
	folder := filepath.Join(d.path, natsFolder)
	// This process has the lock, so an existing socket was left by one that has ended.
	if err := os.Remove(filepath.Join(folder, socketFile)); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	path, release, err := socketPath(folder)
	if err != nil {
		return nil, err
	}
	defer release()
	listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: path, Net: "unix"})
	if err != nil {
		return nil, fmt.Errorf("open the socket in %s: %w; put --data-dir on a local disk", folder, err)
	}
	// By the time of Close, a shortened path may lead somewhere else.
	listener.SetUnlinkOnClose(false)
	if err := os.Chmod(path, 0o600); err != nil {
		return nil, errors.Join(err, listener.Close())
	}
	return listener, nil
}

func dialSocket(dir string) (net.Conn, error) {
	path, release, err := socketPath(filepath.Join(dir, natsFolder))
	if err != nil {
		return nil, err
	}
	defer release()
	return net.Dial("unix", path)
}

// socketPath returns a path of the folder's socket that fits into a socket address. It is good until release.
func socketPath(folder string) (path string, release func(), err error) {
	// Absolute, because Go takes a path that starts with @ for an abstract socket, which has no permissions.
	if folder, err = filepath.Abs(folder); err != nil {
		return "", nil, err
	}
	if path = filepath.Join(folder, socketFile); len(path) <= maxSocketPathLength {
		return path, func() {}, nil
	}
	if alias, release, ok := openAlias(folder); ok {
		return filepath.Join(alias, socketFile), release, nil
	}
	// Not in $TMPDIR, which is long on macOS.
	links, err := os.MkdirTemp("/tmp", "drover-")
	if err != nil {
		return "", nil, fmt.Errorf("%s is too long for a socket, and %w; use a shorter --data-dir", path, err)
	}
	release = func() { _ = os.RemoveAll(links) }
	if err := os.Symlink(folder, filepath.Join(links, "dir")); err != nil {
		release()
		return "", nil, err
	}
	return filepath.Join(links, "dir", socketFile), release, nil
}

// openAlias returns a short path of a folder that needs no access to its parents. It works only on Linux.
func openAlias(folder string) (alias string, release func(), ok bool) {
	file, err := os.Open(folder)
	if err != nil {
		return "", nil, false
	}
	alias = fmt.Sprintf("/proc/self/fd/%d", file.Fd())
	if _, err := os.Stat(alias); err != nil {
		_ = file.Close()
		return "", nil, false
	}
	return alias, func() { _ = file.Close() }, true
}
