package cli

import (
	"context"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/explain/replay"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const eventTime = "2006-01-02T15:04:05.000Z07:00"

func eventsCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "events NAME",
		Short: "Show everything that has happened to a group",
		Long: `Show every fact and decision in a group's log, oldest first, even after the
group is deleted. With -o json each event is one line.`,
		Example: `  drover events training --follow
  drover events training --tail 50
  drover events training --type NodeRetired,DrainBlocked
  drover events training -o json | jq -r 'select(.node == "training-4f2ka-9xw3mb") | .message'`,
		Args: Takes(1, 1),
	})
	follow := c.cmd.Flags().BoolP("follow", "f", false, "keep showing events until the group is deleted")
	types := c.cmd.Flags().StringSlice("type", nil, "only events of these `types`, such as NodeReady; repeat it, or use commas")
	tail := c.cmd.Flags().Int32("tail", 0, "start with the last `N` events (default: all)")
	completeFlag(c.cmd, "tail", cobra.NoFileCompletions)
	completeFlag(c.cmd, "type", cobra.FixedCompletions(group.EventTypes(), cobra.ShellCompDirectiveNoFileComp))
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.groupNames))
	return c.runs(func(ctx context.Context, args []string) error {
		request := &v1.StreamEventsRequest{ParentId: c.cluster, Name: args[0], Follow: *follow, Types: *types, Tail: *tail}
		if *tail < 1 && c.cmd.Flags().Changed("tail") {
			return usageError(c.cmd, "--tail is %d; use 1 or more, or leave it out for all events", *tail)
		}
		if strings.HasPrefix(args[0], group.IDPrefix) {
			if g, err := c.group(ctx, args[0]); err == nil {
				request.Id = idOf(g)
			}
		}
		shown, err := c.showEvents(ctx, request)
		if err == nil && shown == 0 {
			c.stderr.Linef("%s has %s.", args[0], group.Join("no event", " of type ", strings.Join(*types, " or ")))
		}
		if *follow {
			return c.streamEnded(shown > 0, err)
		}
		return err
	})
}

func (c *call) showEvents(ctx context.Context, request *v1.StreamEventsRequest) (shown int, err error) {
	stream, err := c.NodeGroups.StreamEvents(ctx, request)
	if err != nil {
		return shown, err
	}
	defer stream.Close()

	table := c.stdout.Table("TIME", "TYPE", "NODE", "BY", "MESSAGE")
	table.Reserve(1, len("ReplacementRequested"))
	table.Reserve(2, len(group.NodePrefix(request.GetName(), "12345")+"-123456"))
	table.Reserve(3, len("provisioner"))
	for stream.Receive() {
		if start := stream.Msg().GetHistoryStart(); start != nil {
			c.stderr.Linef("note: %s", replay.WhereItStarts(start))
		}
		for _, event := range stream.Msg().GetItems() {
			shown++
			if c.format != formatTable {
				if err := c.showItem(event); err != nil {
					return shown, err
				}
				continue
			}
			table.Row(event.GetTime().AsTime().In(time.Local).Format(eventTime), event.GetType(), event.GetNode(), event.GetAuthor(), event.GetMessage())
			table.Flush()
		}
	}
	return shown, stream.Err()
}
