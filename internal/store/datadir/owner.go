package datadir

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// otherOwner returns the owner of a path, if this process runs as root and another user owns the path.
func otherOwner(path string) (uid, gid int, found bool) {
	info, err := os.Stat(path)
	if err != nil || os.Geteuid() != 0 {
		return 0, 0, false
	}
	stat := info.Sys().(*syscall.Stat_t)
	return int(stat.Uid), int(stat.Gid), stat.Uid != 0
}

// RefuseRoot keeps root from serving the log of another user, who could not open the files that root adds to it.
func RefuseRoot(path string) error {
	if uid, _, found := otherOwner(filepath.Join(path, natsFolder)); found {
		return fmt.Errorf("data directory %s belongs to user %d, who could not use it after root has; run this as that user, as with `sudo -u '#%[2]d'`", path, uid)
	}
	return nil
}

// actAsOwner makes a root process run as the folder's owner until undo, and returns the path to use meanwhile. A chown
// afterwards would not do, because a command that is killed would leave the files owned by root.
func actAsOwner(path string) (reachable string, undo func(), err error) {
	uid, gid, found := otherOwner(filepath.Join(path, natsFolder))
	if _, err := os.Stat(filepath.Join(path, natsFolder)); err != nil {
		uid, gid, found = otherOwner(path)
	}
	if !found {
		return path, func() {}, nil
	}
	// The owner may lack access to the parent folders, as with a container's volume.
	reachable, release, ok := openAlias(path)
	if !ok {
		reachable, release = path, func() {}
	}
	ownGroup := os.Getegid()
	undo = func() {
		// These can't fail: the real user is still root.
		_, _ = syscall.Seteuid(0), syscall.Setegid(ownGroup)
		release()
	}
	if err := errors.Join(syscall.Setegid(gid), syscall.Seteuid(uid)); err != nil {
		undo()
		return "", nil, fmt.Errorf("act as user %d, who owns %s: %w; run this as that user", uid, path, err)
	}
	return reachable, undo, nil
}
