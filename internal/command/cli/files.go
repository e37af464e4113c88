package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
)

const stdinName = "stdin"

var fileExtensions = []string{"yaml", "yml", "json"}

// takesFiles gives the command -f. It refuses arguments, which usually come from a shell wildcard after -f.
func takesFiles(cmd *cobra.Command) *[]string {
	paths := cmd.Flags().StringArrayP("filename", "f", nil, "a `file`, a folder of .yaml, .yml and .json files, or - for standard input; may be repeated")
	completeFlag(cmd, "filename", cobra.FixedCompletions(fileExtensions, cobra.ShellCompDirectiveFilterFileExt))
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case len(args) > 0:
			return fmt.Errorf("%q has no -f before it; give each file its own -f, or name their folder", args[0])
		case len(*paths) == 0:
			return fmt.Errorf("no file is named; use %s -f FILE", cmd.CommandPath())
		default:
			return nil
		}
	}
	return paths
}

// readFiles calls read once for each file that paths name, and returns all that went wrong.
func (c *call) readFiles(paths []string, read func(name string, content io.Reader) error) error {
	var failures []error
	seen := map[string]bool{}
	for _, path := range paths {
		files, err := filesAt(path)
		failures = append(failures, err)
		for _, file := range files {
			if key := filepath.Clean(file); !seen[key] {
				seen[key] = true
				failures = append(failures, c.readFile(file, read))
			}
		}
	}
	return errors.Join(failures...)
}

func (c *call) readFile(path string, read func(name string, content io.Reader) error) error {
	if path == "-" {
		// A read of standard input can't be cancelled, but Ctrl-C must still end the command.
		pipe, filler := io.Pipe()
		defer pipe.Close()
		stop := context.AfterFunc(c.cmd.Context(), func() { filler.CloseWithError(errors.New("interrupted")) })
		defer stop()
		go func() {
			_, err := io.Copy(filler, c.cmd.InOrStdin())
			filler.CloseWithError(err)
		}()
		return read(stdinName, pipe)
	}
	file, err := os.Open(path)
	if err != nil {
		return fileError(path, err)
	}
	defer file.Close()
	return read(screen.Clean(path), file)
}

// filesAt returns path itself or, for a folder, the files directly in it that are neither hidden nor of another kind.
func filesAt(path string) ([]string, error) {
	if !isFolder(path) || path == "-" {
		return []string{path}, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	var files []string
	for _, entry := range entries {
		file := filepath.Join(path, entry.Name())
		extension := strings.ToLower(strings.TrimPrefix(filepath.Ext(file), "."))
		if slices.Contains(fileExtensions, extension) && !strings.HasPrefix(entry.Name(), ".") && !isFolder(file) {
			files = append(files, file)
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("%s: the folder has no .yaml, .yml or .json file; name a file, or the folder that directly holds them", screen.Clean(path))
	}
	return files, nil
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}

func fileError(path string, err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return fmt.Errorf("%s: %w; check the path after -f", screen.Clean(path), err)
}
