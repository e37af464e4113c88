// Package files writes files atomically, reloads them when they change, and reads certificates and keys from them.
package files

import (
	"cmp"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Options change how a file is replaced.
type Options struct {
	// DraftDir holds the unfinished file. It is on the same file system, and by default the file's own folder.
	DraftDir string
	// NoSync doesn't wait for the disk, so the file outlives the crash of a process, but maybe not of the machine.
	NoSync bool
}

// Replace creates or replaces a file with what fill writes. No reader ever sees a part of it. Unless NoSync is set,
// it is on disk when Replace returns. The umask does not apply to the mode.
func Replace(path string, mode fs.FileMode, opts Options, fill func(*os.File) error) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(cmp.Or(opts.DraftDir, filepath.Dir(path))), renameio.WithStaticPermissions(mode))
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := fill(pending.File); err != nil {
		return err
	}
	if opts.NoSync {
		return os.Rename(pending.Name(), path)
	}
	// renameio syncs the content, but not the folder that holds the new name.
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	return folder.Sync()
}

// Write is Replace for content that is already in memory.
func Write(path string, data []byte, mode fs.FileMode) error {
	return Replace(path, mode, Options{}, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	})
}

// WriteOutput is Replace for a command's output file, which only its owner may read. It refuses a link or a device.
func WriteOutput(path string, write func(io.Writer) error) error {
	if existing, err := os.Lstat(path); err == nil && !existing.Mode().IsRegular() || path == "" {
		return fmt.Errorf("%q is not a plain file; name one, or - for standard output", path)
	}
	return Replace(path, 0o600, Options{}, func(file *os.File) error { return write(file) })
}
