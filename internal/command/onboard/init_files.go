package onboard

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

type newFile struct {
	path, purpose string
	content       []byte
	mode          os.FileMode
}

// writeAll writes all files or none, and replaces none.
func writeAll(files []newFile) error {
	for i, file := range files {
		if err := file.create(); err != nil {
			for _, written := range files[:i] {
				_ = os.Remove(written.path)
			}
			return err
		}
	}
	return nil
}

func (f newFile) create() error {
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return fmt.Errorf("%w; name a file in another folder with --config", err)
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, f.mode)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists, and a Drover may depend on it, so nothing was written; name a file in another folder with --config", f.path)
	}
	if err != nil {
		return fmt.Errorf("%w; name a file in another folder with --config", err)
	}
	_, err = file.Write(f.content)
	if err = errors.Join(err, file.Sync(), file.Close()); err != nil {
		_ = os.Remove(f.path)
	}
	return err
}
