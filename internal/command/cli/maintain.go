package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const startPoll = 200 * time.Millisecond

// maintenanceEffects says what each policy does to a node.
var maintenanceEffects = map[v1.Maintenance_Policy]string{
	v1.Maintenance_DEFAULT:                   "replaced with a new machine",
	v1.Maintenance_RESTART_IN_PLACE:          "drained and restarted",
	v1.Maintenance_MIGRATE_WITHIN_NODE_GROUP: "drained onto a spare, restarted and held back",
}

func maintainCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "maintain NODE",
		Short: "Maintain one node's host, now or later",
		Long: `Do to one node what its group's maintenance.policy says: replace it, restart it
in place, or move its pods to a spare and restart it.

It starts at the given time even outside the maintenance window. Running the
command again moves a time that has not come yet.`,
		Example: `  drover maintain training-4f2ka-9xw3mb --wait
  drover maintain training-4f2ka-9xw3mb --at 22:30
  drover maintain training-4f2ka-9xw3mb --at 2h`,
		Args: Takes(1, 1),
	})
	at := c.cmd.Flags().String("at", "now", "`when` to start: "+timeForms)
	completeFlag(c.cmd, "at", cobra.NoFileCompletions)
	c.canWait("the node is maintained")
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.nodeNames))
	return c.runs(func(ctx context.Context, args []string) error {
		node, now := args[0], time.Now()
		start, err := parseMoment("at", *at, now)
		if err != nil {
			return err
		}
		g, err := c.groupOfNode(ctx, node)
		if err != nil {
			return err
		}
		request, state := &v1.MaintainNodeRequest{ParentId: c.cluster, Name: node}, awaitedOf(g)
		effect := maintenanceEffects[g.GetSpec().GetMaintenance().GetPolicy()]
		done, unchanged := node+" is being maintained: "+effect, node+" is already being maintained"
		// For "now" the server's clock counts.
		if start.After(now) {
			request.StartAt = timestamppb.New(start)
			done = node + " will be " + effect + " from " + screen.Running.Moment(start)
			unchanged = done
			state.awaitStart = func(ctx context.Context) { c.awaitMaintenanceStart(ctx, idOf(g), node, start) }
		}
		op, err := c.NodeGroups.MaintainNode(ctx, request)
		return c.reportChange(ctx, state, op, err, done, unchanged)
	})
}

// awaitMaintenanceStart returns once a node's maintenance is under way or over, or ctx ends. Until then its group is
// at rest, which would end a wait.
func (c *call) awaitMaintenanceStart(ctx context.Context, id, node string, start time.Time) {
	scheduled := func(wait *v1.Wait) bool {
		// A wait without a node stands for those that the list has no room for.
		return group.WaitMaintenanceScheduled.Is(wait) && (wait.GetNode() == node || wait.GetNode() == "" && time.Since(start) < time.Minute)
	}
	for pause := time.Until(start); ; pause = startPoll {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		g, _ := c.NodeGroups.Get(ctx, &v1.GetNodeGroupRequest{Id: id})
		if g.GetStatus().GetReconciling() || !slices.ContainsFunc(g.GetStatus().GetWaitingFor(), scheduled) {
			return
		}
	}
}
