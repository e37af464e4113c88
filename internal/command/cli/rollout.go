package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

func rolloutCommand() *cobra.Command {
	return Parent(&cobra.Command{
		Use:   "rollout",
		Short: "Follow, pause, resume, undo or restart the replacement of a group's nodes",
		Example: `  drover rollout status training
  drover rollout undo training --wait`,
	}, statusCommand(), pauseCommand(), resumeCommand(), undoCommand(), restartCommand(), historyCommand())
}

func statusCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "status NAME",
		Short: "Show progress until a group matches its spec",
		Long: `Show a group's progress, and what holds it, until the group matches its spec.

It exits with 1 if the rollout halts or the time runs out. With -o json or yaml,
progress goes to standard error and the group's last state to standard output.`,
		Example: `  drover rollout status training --timeout 30m
  drover rollout status training --watch=false`,
		Args: Takes(1, 1),
	})
	watch := c.cmd.Flags().BoolP("watch", "w", true, "wait for the end; with --watch=false, show the present state only")
	c.cmd.Flags().DurationVar(&c.timeout, "timeout", 0, "fail after this long, such as 90s or 30m (default: no limit)")
	completeFlag(c.cmd, "timeout", cobra.NoFileCompletions)
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		state := awaitedOf(g)
		state.Group = g
		var failure error
		switch {
		case *watch:
			failure = c.await(ctx, state)
		case g.GetStatus().GetHalt() != nil:
			failure = c.halted(&client.HaltError{Group: g})
		case c.format != formatTable:
		case g.GetStatus().GetReconciling():
			c.stdout.Linef("%s: %s", nameOf(g), screen.Counts(g.GetStatus()))
			c.printLines(screen.Running.Waits(g.GetStatus().GetWaitingFor()))
		default:
			c.printLines(state.outcome())
		}
		if c.format == formatTable || state.Group == nil {
			return failure
		}
		return errors.Join(failure, c.showGroup(state.Group))
	})
}

func pauseCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "pause NAME",
		Short: "Start no further replacement",
		Long: `Start no further replacement of outdated nodes. Drains under way finish, and scaling goes on.
With --all it freezes the cluster: in every group, a new one too, it also holds
the autoscaler's removals and maintenance whose time has not come. Repairs go on.`,
		Example: `  drover rollout pause training
  drover rollout pause --all`,
	})
	return c.runsOnGroupOrAll("freeze every group of the cluster", c.freeze, func(ctx context.Context, g *v1.NodeGroup) error {
		op, err := c.NodeGroups.PauseRollout(ctx, &v1.RolloutRequest{Id: idOf(g)})
		return c.reportChange(ctx, awaitedOf(g), op, err, nameOf(g)+" paused", nameOf(g)+" unchanged: it is already paused")
	})
}

func resumeCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "resume NAME",
		Short: "Go on with a paused rollout, or try a halted one again",
		Long: `Go on with a paused rollout, or try a halted one again.

With --now the present rollout also goes on outside the maintenance window. The
next one waits for the window again.
With --all it thaws a frozen cluster. A group that is paused or halted by itself stays so.`,
		Example: `  drover rollout resume training --wait
  drover rollout resume training --now
  drover rollout resume --all`,
	})
	now := c.cmd.Flags().Bool("now", false, "don't wait for the maintenance window, for this rollout")
	c.canWait(untilConverged)
	return c.runsOnGroupOrAll("thaw every group of the cluster", c.thaw, func(ctx context.Context, g *v1.NodeGroup) error {
		op, err := c.NodeGroups.ResumeRollout(ctx, &v1.ResumeRolloutRequest{Id: idOf(g), IgnoreWindow: *now})
		done, unchanged := nameOf(g)+" resumed", nameOf(g)+" unchanged: it is neither paused nor halted"
		switch hasWindow := g.GetSpec().GetMaintenance().GetWindow() != nil; {
		case *now && hasWindow && g.GetStatus().GetOutdatedNodeCount() > 0:
			done += ", and this rollout ignores the maintenance window"
			unchanged = nameOf(g) + " unchanged: this rollout already ignores the maintenance window"
		case *now:
			unchanged += ", and no rollout waits for a maintenance window"
		case waitsForWindow(g.GetStatus()):
			unchanged += "; its rollout waits for the maintenance window, which --now overrides"
		}
		return c.reportChange(ctx, awaitedOf(g), op, err, done, unchanged)
	})
}

func undoCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "undo NAME",
		Short: "Go back to an earlier revision",
		Long: `Put an earlier revision's version, zones and template back into a group's spec.
The nodes that it would make are kept. Size, strategy, labels and taints don't change.`,
		Example: `  drover rollout undo training --wait
  drover rollout undo training --to-revision 2`,
		Args: Takes(1, 1),
	})
	revision := c.cmd.Flags().Int64("to-revision", 0, "a `number` from \"drover rollout history\" (default: the previous one)")
	completeFlag(c.cmd, "to-revision", cobra.NoFileCompletions)
	c.canWait(untilConverged)
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		op, err := c.NodeGroups.UndoRollout(ctx, &v1.UndoRolloutRequest{Id: idOf(g), ToRevision: *revision})
		return c.reportChange(ctx, awaitedOf(g), op, err, nameOf(g)+" "+op.GetDescription(), nameOf(g)+" unchanged: that is its current revision")
	})
}

func restartCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:     "restart NAME",
		Short:   "Replace every node of a group, within its strategy",
		Example: "  drover rollout restart training --wait",
		Args:    Takes(1, 1),
	})
	c.canWait(untilConverged)
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		op, err := c.NodeGroups.RestartRollout(ctx, &v1.RolloutRequest{Id: idOf(g)})
		return c.reportChange(ctx, awaitedOf(g), op, err, nameOf(g)+" "+op.GetDescription(), nameOf(g)+" unchanged")
	})
}

func historyCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "history NAME",
		Short: "List the revisions that a group can go back to",
		Long: `List the revisions that a group can go back to.

NODES counts the nodes that were made from each, and OUTDATED those of them that
are to be replaced. A change of zones or alternatives outdates only the nodes
that use one which it removes.`,
		Example: "  drover rollout history training",
		Args:    Takes(1, 1),
	})
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		revisions, err := c.NodeGroups.ListRevisions(ctx, &v1.RolloutRequest{Id: idOf(g)})
		if err != nil {
			return err
		}
		return c.show(revisions, func() {
			table := c.stdout.Table("REVISION", "CURRENT", "NODES", "VERSION", "AGE", "BY", "OUTDATED", "CHANGE")
			for _, r := range revisions.GetItems() {
				table.Row(r.GetRevision().GetNumber(), yesNo(r.GetCurrent()), r.GetNodeCount(), group.ImageVersion(r.GetRevision().GetImage()),
					c.clock.Age(r.GetAppliedAt()), r.GetAppliedBy(), r.GetOutdatedNodeCount(), r.GetChange())
			}
			table.Flush()
		})
	})
}
