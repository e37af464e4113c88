// Package wholefile writes files that never exist in part.
package wholefile

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// Write is Replace for a path that a user has typed. It refuses one that is a link or a device.
func Write(path string, write func(io.Writer) error) error {
	if existing, err := os.Lstat(path); err == nil && !existing.Mode().IsRegular() || path == "" {
		return fmt.Errorf("%q is not a plain file; name one, or - for standard output", path)
	}
	return Replace(path, func(file *os.File) error { return write(file) })
}

// Replace gives the file its name only once all of it is on disk. Only its owner may read it, unless fill changes that.
func Replace(path string, fill func(*os.File) error) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	partial, err := os.CreateTemp(folder.Name(), "."+filepath.Base(path)+".partial-")
	if err != nil {
		return err
	}
	defer os.Remove(partial.Name())
	if err := errors.Join(fill(partial), partial.Sync(), partial.Close()); err != nil {
		return err
	}
	if err := os.Rename(partial.Name(), path); err != nil {
		return err
	}
	return folder.Sync()
}
