// Package datadir is the folder in which one process keeps the log of its embedded NATS server.
package datadir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/store/natsembed"
)

const (
	lockFile         = "lock"
	installationFile = "installation"
	natsFolder       = "nats"
)

var (
	// ErrInUse means that another process has the lock.
	ErrInUse = errors.New("another Drover process is using it")
	// ErrNoLog means that the folder is missing, or that no Drover has used it.
	ErrNoLog = errors.New("it holds no log of Drover's")
)

// Dir is a data directory whose lock this process has.
type Dir struct {
	path string
	lock *flock.Flock
}

// Lock creates the folder if it is missing, and locks it. The lock is released if the process is killed.
func Lock(path string) (*Dir, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, fmt.Errorf("%w; choose another folder with --data-dir", err)
	}
	lock := flock.New(filepath.Join(path, lockFile))
	switch locked, err := lock.TryLock(); {
	case err != nil:
		return nil, fmt.Errorf("lock the data directory: %w; run this as the user who owns it", err)
	case !locked:
		return nil, fmt.Errorf("data directory %s: %w", path, ErrInUse)
	}
	return &Dir{path: path, lock: lock}, nil
}

// Unlock releases the lock.
func (d *Dir) Unlock() error { return d.lock.Unlock() }

// Installation returns the installation that owns the folder, or "" if none has claimed it.
func Installation(path string) (string, error) {
	text, err := os.ReadFile(filepath.Join(path, installationFile))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", fmt.Errorf("read the data directory: %w; check --data-dir, and run this as the user who owns it", err)
	}
	return strings.TrimSpace(string(text)), nil
}

// Check fails unless this installation owns the folder, with ErrNoLog if none does. It changes nothing.
func Check(path, installation string) error {
	switch owner, err := Installation(path); {
	case err != nil:
		return err
	case owner == "":
		return fmt.Errorf("data directory %s: %w; give the --data-dir of `drover serve all`", path, ErrNoLog)
	case owner != installation:
		return fmt.Errorf("data directory %s belongs to installation %q, and the configuration says %q; correct installation or --data-dir", path, owner, installation)
	}
	return nil
}

// Claim records the installation as the owner of a new folder. It fails if another installation owns it.
func (d *Dir) Claim(installation string) error {
	if err := Check(d.path, installation); !errors.Is(err, ErrNoLog) {
		return err
	}
	return files.Write(filepath.Join(d.path, installationFile), []byte(installation), 0o600)
}

// MakePrivate closes the folder to other users. One that holds other things too, such as /var/lib, keeps its mode, and
// only the log's own folder in it is private.
func MakePrivate(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && (!info.IsDir() || info.Mode().Perm()&0o077 == 0) {
		return nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return fmt.Errorf("read the data directory: %w; check --data-dir, and run this as the user who owns it", err)
	}
	isForeign := func(entry fs.DirEntry) bool {
		return !slices.Contains([]string{lockFile, installationFile, natsFolder, "lost+found"}, entry.Name())
	}
	// A sticky folder, such as /tmp, is meant to be shared. The mode of a mounted volume may not be ours to change.
	if info.Mode()&fs.ModeSticky == 0 && !slices.ContainsFunc(entries, isForeign) && os.Chmod(path, 0o700) == nil {
		return nil
	}
	if info.Mode().Perm()&0o002 != 0 {
		return fmt.Errorf("every user may write to %s, and so could replace the log; give --data-dir a new folder, such as %s", path, filepath.Join(path, "drover"))
	}
	return nil
}

// StartNATS runs the embedded server on the folder's log.
func (d *Dir) StartNATS() (*natsembed.Server, error) {
	store := filepath.Join(d.path, natsFolder)
	if err := os.MkdirAll(store, 0o700); err != nil {
		return nil, err
	}
	// This mode is all that guards the socket.
	if err := os.Chmod(store, 0o700); err != nil {
		return nil, fmt.Errorf("%w; run this as the user who owns the data directory", err)
	}
	return natsembed.Start(store)
}
