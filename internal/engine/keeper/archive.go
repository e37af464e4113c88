package keeper

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/drover-project/drover/internal/engine/view"
	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/store/export"
)

// archive exports a group's commits from the start of its history up to an entry. The file is named for its first and its
// last version, so no other trim can replace it with less. It takes the place of those from trims that failed.
func (k *Keeper) archive(ctx context.Context, end *view.Entry) error {
	if k.ArchiveDir == "" {
		return nil
	}
	g := end.Group
	reader, err := end.History(ctx, k.Log, k.Index)
	if err != nil {
		return err
	}
	// A folder that is missing may be a disk that isn't mounted.
	earlier, err := os.ReadDir(k.ArchiveDir)
	if err != nil {
		return fmt.Errorf("%w; create history.archive_dir", err)
	}
	// After a restore the versions are given out again, so the name also has the log's id.
	prefix := url.PathEscape(fmt.Sprintf("%s.%s.%s.%.6s.%09d-", g.Cluster, g.Name, g.ID, k.Log.ID(), reader.Start().Version+1))
	name := fmt.Sprintf("%s%09d.jsonl", prefix, g.Version)
	err = files.WriteOutput(filepath.Join(k.ArchiveDir, name), func(out io.Writer) error {
		buffer := bufio.NewWriter(out)
		// Without the time of the export, `why` measures waits up to the file's last commit.
		if _, err := export.Write(buffer, export.Header{Release: k.Release}, reader.All(ctx)); err != nil {
			return err
		}
		return buffer.Flush()
	})
	for _, file := range earlier {
		if err == nil && strings.HasPrefix(file.Name(), prefix) && strings.HasSuffix(file.Name(), ".jsonl") && file.Name() < name {
			err = os.Remove(filepath.Join(k.ArchiveDir, file.Name()))
		}
	}
	return err
}
