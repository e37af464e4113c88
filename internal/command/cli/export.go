package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/platform/files"
	"github.com/drover-project/drover/internal/store/export"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const exportExtension = "jsonl"

func exportCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "export NAME -f FILE",
		Short: "Write a group's history to a file, for a replay or a bug report",
		Long: `Write a group's whole history as JSON Lines, even after the group is deleted.
"drover replay" reads the file without a server.

The file has no user data, and nothing that looks like a credential in an error
or a description. It does name users, nodes, pods and the provider's resources.`,
		Example: `  drover export training -f training.jsonl
  drover export training -f - | gzip > training.jsonl.gz`,
		Args: Takes(1, 1),
	})
	path := c.cmd.Flags().StringP("filename", "f", "", "the `file` to write, or - for standard output")
	_ = c.cmd.Flags().MarkHidden("output")
	completeFlag(c.cmd, "filename", cobra.FixedCompletions([]string{exportExtension}, cobra.ShellCompDirectiveFilterFileExt))
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.groupNames))
	return c.runs(func(ctx context.Context, args []string) error {
		switch {
		case *path == "":
			return fmt.Errorf("no file is named; use -f %s.%s, or -f - for standard output", screen.Clean(args[0]), exportExtension)
		case c.cmd.Flags().Changed("output"):
			return usageError(c.cmd, "an export is always JSON Lines, so leave out -o")
		}
		var commits int
		write := func(out io.Writer) (err error) {
			commits, err = c.export(ctx, args[0], out)
			return err
		}
		if *path == "-" {
			return write(c.cmd.OutOrStdout())
		}
		err := files.WriteOutput(*path, write)
		if _, ofFile := errors.AsType[*fs.PathError](err); ofFile {
			return fileError(*path, err)
		} else if err != nil {
			return err
		}
		c.stderr.Linef("exported %s of %s to %s", group.Plural(commits, "commit"), args[0], *path)
		return nil
	})
}

func (c *call) export(ctx context.Context, name string, out io.Writer) (commits int, err error) {
	buffer := bufio.NewWriter(out)
	header := export.Header{Release: c.cmd.Root().Version, ExportedAt: time.Now().UTC()}
	noted := func(yield func(replay.Record, error) bool) {
		for record, err := range c.liveHistory(ctx, name) {
			if record.State != nil {
				c.stderr.Linef("note: %s", replay.WhereItStarts(record.Commit))
			}
			if !yield(record, err) {
				return
			}
		}
	}
	if commits, err = export.Write(buffer, header, noted); err != nil {
		return commits, err
	}
	return commits, buffer.Flush()
}

// liveHistory yields the commits of the group that has, or last had, this name or, failing that, this id.
func (c *call) liveHistory(ctx context.Context, name string) replay.History {
	return func(yield func(replay.Record, error) bool) {
		begun, err := c.streamCommits(ctx, &v1.StreamCommitsRequest{ParentId: c.cluster, Name: name}, yield)
		if !begun && connect.CodeOf(err) == connect.CodeNotFound && strings.HasPrefix(name, group.IDPrefix) {
			begun, err = c.streamCommits(ctx, &v1.StreamCommitsRequest{Id: name}, yield)
		}
		if err == nil && !begun {
			err = errors.New("the server sent no commit")
		}
		if err != nil {
			yield(replay.Record{}, err)
		}
	}
}

func (c *call) streamCommits(ctx context.Context, request *v1.StreamCommitsRequest, yield func(replay.Record, error) bool) (begun bool, err error) {
	stream, err := c.History.StreamCommits(ctx, request)
	if err != nil {
		return false, err
	}
	defer stream.Close()
	for stream.Receive() {
		var records []replay.Record
		if data := stream.Msg().GetCheckpoint(); len(data) > 0 {
			start, err := group.DecodeGroup(data)
			if err != nil {
				return begun, err
			}
			records = append(records, replay.StartFrom(start))
		}
		for _, commit := range stream.Msg().GetItems() {
			records = append(records, replay.Record{Commit: commit})
		}
		for _, record := range records {
			if cluster := record.Commit.GetCluster(); c.cluster != "" && cluster != c.cluster {
				return begun, fmt.Errorf("the group is in cluster %s; correct --cluster, or leave it out", screen.Clean(cluster))
			}
			if begun = true; !yield(record, nil) {
				return true, nil
			}
		}
	}
	return begun, stream.Err()
}
