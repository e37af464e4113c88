// Package files writes files atomically, reloads them when they change, and reads certificates and keys from them.
package files

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Replace creates or replaces a file with what fill writes. Neither a reader nor a crash ever sees a part of it, and it
// is on disk when Replace returns. The umask does not apply to the mode.
func Replace(path string, mode fs.FileMode, fill func(*os.File) error, options ...renameio.Option) error {
	folder, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	defer folder.Close()
	pending, err := renameio.NewPendingFile(path, append([]renameio.Option{DraftIn(folder.Name()), renameio.WithStaticPermissions(mode)}, options...)...)
	if err != nil {
		return err
	}
	defer func() { _ = pending.Cleanup() }()
	if err := fill(pending.File); err != nil {
		return err
	}
	if err := pending.CloseAtomicallyReplace(); err != nil {
		return err
	}
	// renameio syncs the content, but not the folder that holds the new name.
	return folder.Sync()
}

// Write is Replace for content that is already in memory.
func Write(path string, data []byte, mode fs.FileMode, options ...renameio.Option) error {
	return Replace(path, mode, func(file *os.File) error {
		_, err := file.Write(data)
		return err
	}, options...)
}

// DraftIn keeps the unfinished file in another folder of the same file system.
func DraftIn(folder string) renameio.Option { return renameio.WithTempDir(folder) }

// WriteOutput is Replace for a command's output file, which only its owner may read. It refuses a link or a device.
func WriteOutput(path string, write func(io.Writer) error) error {
	if existing, err := os.Lstat(path); err == nil && !existing.Mode().IsRegular() || path == "" {
		return fmt.Errorf("%q is not a plain file; name one, or - for standard output", path)
	}
	return Replace(path, 0o600, func(file *os.File) error { return write(file) })
}
