package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const shownGroups = 10

// runsOnGroupOrAll is like runsOnGroup, for a command that takes --all in place of a name.
func (c *call) runsOnGroupOrAll(usage string, onAll func(context.Context) error, onOne func(context.Context, *v1.NodeGroup) error) *cobra.Command {
	all, onNamed := c.cmd.Flags().Bool("all", false, usage), c.onGroup(onOne)
	c.cmd.Args = func(cmd *cobra.Command, args []string) error {
		switch {
		case !*all:
			return Takes(1, 1)(cmd, args)
		case len(args) > 0:
			return usageError(cmd, "--all takes no group's name")
		case cmd.Flags().Changed("now"):
			return usageError(cmd, "--now is for one group's rollout")
		default:
			return nil
		}
	}
	return c.runs(func(ctx context.Context, args []string) error {
		if *all {
			return onAll(ctx)
		}
		return onNamed(ctx, args)
	})
}

func (c *call) freeze(ctx context.Context) error {
	response, err := c.NodeGroups.PauseAll(ctx, &v1.ClusterRolloutRequest{ParentId: c.cluster})
	if err != nil {
		return err
	}
	return c.show(response, func() {
		c.printGroups("frozen", response.GetChanged(), "unchanged: the cluster has no group that isn't frozen")
	})
}

func (c *call) thaw(ctx context.Context) error {
	response, err := c.NodeGroups.ResumeAll(ctx, &v1.ClusterRolloutRequest{ParentId: c.cluster})
	if err != nil {
		return err
	}
	if c.format == formatTable {
		c.printGroups("thawed", response.GetChanged(), "unchanged: no group is frozen")
		if held := response.GetStillHeld(); len(held) > 0 {
			c.printGroups("paused or halted by themselves, until `drover rollout resume NAME`", held, "")
		}
	}
	var thawed []*awaited
	for _, name := range response.GetChanged() {
		if c.waits() && !slices.Contains(response.GetStillHeld(), name) {
			g, err := c.group(ctx, name)
			if err != nil {
				return err
			}
			thawed = append(thawed, awaitedOf(g))
		}
	}
	if len(thawed) > 0 {
		err = c.await(ctx, thawed...)
	}
	return errors.Join(err, c.show(response, func() {}))
}

func (c *call) printGroups(state string, names []string, ifNone string) {
	if len(names) == 0 {
		c.stdout.Linef("%s", ifNone)
	} else {
		c.stdout.Linef("%s: %s", state, group.SomeOf(names, len(names), shownGroups))
	}
}
