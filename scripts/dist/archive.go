package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"maps"
	"path"
	"slices"
	"time"
)

const program = "drover"

// fileTime is fixed, because a checkout's times differ from clone to clone. GNU tar warns of the year 1970.
var fileTime = time.Date(2000, time.January, 1, 0, 0, 0, 0, time.UTC)

// readExtras returns what an archive holds beside the program. Of the examples that is only YAML, because trying them
// leaves a kubeconfig and logs among them.
func readExtras(checkout fs.FS) (map[string][]byte, error) {
	names := []string{"LICENSE", "README.md", "deploy/systemd/drover.service"}
	err := fs.WalkDir(checkout, "examples", func(name string, _ fs.DirEntry, err error) error {
		if path.Ext(name) == ".yaml" {
			names = append(names, name)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	contents := map[string][]byte{}
	for _, name := range names {
		if contents[name], err = fs.ReadFile(checkout, name); err != nil {
			return nil, err
		}
	}
	return contents, nil
}

// pack returns a .tar.gz with all files under one folder.
func pack(folder string, contents map[string][]byte) ([]byte, error) {
	var packed bytes.Buffer
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		header := &tar.Header{Name: path.Join(folder, name), Size: int64(len(contents[name])), Mode: 0o644, ModTime: fileTime}
		if name == program {
			header.Mode = 0o755
		}
		if err := archive.WriteHeader(header); err != nil {
			return nil, err
		}
		if _, err := archive.Write(contents[name]); err != nil {
			return nil, err
		}
	}
	err := errors.Join(archive.Close(), compressed.Close())
	return packed.Bytes(), err
}
