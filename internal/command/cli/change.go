package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const untilConverged = "the group matches its spec"

func scaleCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "scale NAME N",
		Short: "Set the number of nodes in a group",
		Long: `Set a group's fixed_node_count. Nodes that go are drained first.

The next "drover apply" sets the size back to what its file says. At a terminal,
it asks first if the group would lose over half of its nodes.`,
		Example: "  drover scale training 8 --wait",
		Args:    Takes(2, 2),
	})
	confirm := c.asksFirst()
	c.canWait(untilConverged)
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.groupNames))
	return c.runs(func(ctx context.Context, args []string) error {
		count, err := strconv.ParseInt(args[1], 10, 64)
		if err != nil {
			return fmt.Errorf("%q is not a number of nodes; use a whole number, as in `drover scale NAME 3`", args[1])
		}
		g, err := c.group(ctx, args[0])
		if err != nil {
			return err
		}
		if g.GetSpec().GetAutoscaling() == nil && count >= 0 {
			if err := confirm.ask(ctx, majorShrink(nameOf(g), g.GetStatus().GetTargetNodeCount(), count)...); err != nil {
				return err
			}
		}
		op, err := c.NodeGroups.Scale(ctx, &v1.ScaleRequest{Id: idOf(g), NodeCount: &count})
		nodes := group.Plural(count, "node")
		return c.reportChange(ctx, awaitedOf(g), op, err, nameOf(g)+" scaled to "+nodes, nameOf(g)+" unchanged: it is already set to "+nodes)
	})
}

func upgradeCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "upgrade NAME",
		Short: "Move a group to the newest image of its Kubernetes version",
		Long: `Move a group to the newest image of its minor version, replacing its nodes.

To move to another minor version, change spec.version and use "drover apply".`,
		Example: "  drover upgrade training --wait",
		Args:    Takes(1, 1),
	})
	c.canWait(untilConverged)
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		latest := &v1.UpgradeNodeGroupRequest_LatestInfraVersion{LatestInfraVersion: &emptypb.Empty{}}
		op, err := c.NodeGroups.Upgrade(ctx, &v1.UpgradeNodeGroupRequest{Id: idOf(g), UpgradeType: latest})
		return c.reportChange(ctx, awaitedOf(g), op, err, nameOf(g)+" "+op.GetDescription(), nameOf(g)+" unchanged: it already has the newest image")
	})
}

func replaceCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "replace NODE",
		Short: "Replace one node with a new machine",
		Long: `Drain one node and replace it with a new machine, even while the rollout is paused.
The new node comes first if the group's strategy has any surge.`,
		Example: "  drover replace training-4f2ka-9xw3mb --wait",
		Args:    Takes(1, 1),
	})
	return c.runsOnNode(func(ctx context.Context, g *v1.NodeGroup, request *v1.NodeRequest) error {
		op, err := c.NodeGroups.ReplaceNode(ctx, request)
		return c.reportChange(ctx, awaitedOf(g), op, err, request.GetName()+" is being replaced", request.GetName()+" is already being replaced")
	})
}

func removeCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "remove NODE",
		Short: "Remove one node, and lower its group's size by one",
		Long: `Drain one node, delete its machine, and lower its group's size by one. If the
group is shrinking already, this chooses one of the nodes that go for that.
The next "drover apply" sets a fixed size back to what its file says.`,
		Example: "  drover remove training-4f2ka-9xw3mb --wait",
		Args:    Takes(1, 1),
	})
	confirm := c.asksFirst()
	return c.runsOnNode(func(ctx context.Context, g *v1.NodeGroup, request *v1.NodeRequest) error {
		size := g.GetStatus().GetNodeCount()
		if err := confirm.ask(ctx, majorShrink(nameOf(g), size, max(0, size-1))...); err != nil {
			return err
		}
		op, err := c.NodeGroups.RemoveNode(ctx, request)
		return c.reportChange(ctx, awaitedOf(g), op, err, request.GetName()+" is being removed", request.GetName()+" is already being removed")
	})
}

// runsOnNode is like runs, for a command that names a node to go.
func (c *call) runsOnNode(run func(context.Context, *v1.NodeGroup, *v1.NodeRequest) error) *cobra.Command {
	force := c.cmd.Flags().Bool("force", false, "let the node go although it has local volumes, whose data is lost")
	c.canWait(untilConverged)
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.nodeNames))
	return c.runs(func(ctx context.Context, args []string) error {
		g, err := c.groupOfNode(ctx, args[0])
		if err != nil {
			return err
		}
		return run(ctx, g, &v1.NodeRequest{ParentId: c.cluster, Name: args[0], Force: *force})
	})
}

func deleteCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "delete NAME",
		Short: "Drain a group's nodes, and delete them and the group",
		Long: `Drain a group's nodes, delete their machines, and then the group.

With deletion_policy PREVENT the group refuses, and with ABANDON its machines
run on. If a disruption budget holds the deletion, run it again with --force.
Local volumes are lost with their machines. At a terminal, it asks first.`,
		Example: `  drover delete training --wait
  drover delete training --force`,
		Args: Takes(1, 1),
	})
	force := c.cmd.Flags().Bool("force", false, "delete pods without regard to their disruption budgets, and skip hooks")
	confirm := c.asksFirst()
	c.canWait("the group is gone")
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		if err := confirm.ask(ctx, deletionOf(g, *force)...); err != nil {
			return err
		}
		op, err := c.NodeGroups.Delete(ctx, &v1.DeleteNodeGroupRequest{Id: idOf(g), Force: *force})
		done := nameOf(g) + " is being deleted"
		if op.GetId() == g.GetStatus().GetOperation().GetId() {
			done = nameOf(g) + " is already being deleted"
		}
		if g.GetSpec().GetDeletionPolicy() == v1.NodeGroupSpec_ABANDON {
			done += ", and its machines are left running"
		}
		return c.reportChange(ctx, awaitedOf(g), op, err, done, done)
	})
}

// deletionOf returns what to ask before a group is deleted. There is nothing to ask if the server will refuse.
func deletionOf(g *v1.NodeGroup, force bool) []string {
	nodes := group.Plural(g.GetStatus().GetNodeCount(), "node")
	switch policy := g.GetSpec().GetDeletionPolicy(); {
	case policy == v1.NodeGroupSpec_PREVENT:
		return nil
	case policy == v1.NodeGroupSpec_ABANDON:
		return []string{fmt.Sprintf("This deletes %s, and leaves its %s running.", nameOf(g), nodes)}
	case force:
		return []string{fmt.Sprintf("This deletes %s and its %s, without regard to disruption budgets.", nameOf(g), nodes)}
	default:
		return []string{fmt.Sprintf("This deletes %s and its %s.", nameOf(g), nodes)}
	}
}

// reportChange reports the result of a call that changes a group, and waits for the group if the user asked for that.
// Done says what the call did, and unchanged why there was nothing to do.
func (c *call) reportChange(ctx context.Context, g *awaited, op *v1.Operation, err error, done, unchanged string) error {
	if err != nil {
		return err
	}
	for _, warning := range op.GetWarnings() {
		c.stderr.Linef("warning: %s: %s", g.name, warning)
	}
	if c.format == formatTable {
		// An operation has no author if it changed nothing, so that the server did not record it.
		if op.GetCreatedBy() == "" {
			done = unchanged
		}
		c.stdout.Linef("%s", done)
	}
	var failure error
	if c.waits() {
		failure = c.await(ctx, g)
		op = g.latest(op)
	}
	return errors.Join(failure, c.show(op, func() {}))
}
