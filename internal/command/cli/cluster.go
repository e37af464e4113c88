package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func clusterCommand() *cobra.Command {
	return Parent(&cobra.Command{Use: "cluster", Short: "Accept a cluster that was rebuilt"}, acceptCommand())
}

func acceptCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "accept UID",
		Short: "Move a cluster's groups to the Kubernetes cluster that has taken its place",
		Long: `Tell Drover that a cluster was rebuilt. Until then its services do nothing in it,
and "drover describe" shows the new cluster's UID.

Each node that has no Node in the new cluster is replaced, and its machine is
deleted. So is each stray machine that has none. If a kubeconfig is only wrong,
correct that instead.`,
		Example: `  drover cluster accept 5b1f0c52-6d0e-4b52-9a0c-0c7a3a1e8f11 --dry-run
  drover cluster accept 5b1f0c52-6d0e-4b52-9a0c-0c7a3a1e8f11 --cluster prod`,
		Args: Takes(1, 1),
	})
	dryRun := c.cmd.Flags().Bool("dry-run", false, "only say which machines would be deleted")
	c.cmd.ValidArgsFunction = cobra.NoFileCompletions
	return c.runs(func(ctx context.Context, args []string) error {
		response, err := c.NodeGroups.AcceptCluster(ctx, &v1.AcceptClusterRequest{ParentId: c.cluster, ClusterUid: args[0], DryRun: *dryRun})
		if err != nil {
			return err
		}
		return c.show(response, func() { c.printAccepted(response.GetItems(), *dryRun) })
	})
}

func (c *call) printAccepted(groups []*v1.AcceptedGroup, dryRun bool) {
	const shownNodes = 5
	moved, replaces, sweeps := "moved to the cluster", "replaces", "will delete"
	if dryRun {
		moved, replaces, sweeps = "would move to the cluster", "replace", "would delete"
	}
	for _, g := range groups {
		switch lacking := g.GetReplacedNodes(); {
		case g.GetDeleted():
			c.stdout.Linef("the deleted group %s %s", g.GetName(), moved)
		case len(lacking) > 0:
			c.stdout.Linef("%s %s, and %s the %s that it lacks: %s", g.GetName(), moved, replaces, group.Plural(len(lacking), "node"), group.SomeOf(lacking, len(lacking), shownNodes))
		default:
			c.stdout.Linef("%s %s, which lacks none of its nodes", g.GetName(), moved)
		}
		if strays := g.GetSweptStrays(); len(strays) > 0 {
			c.stdout.Linef("  the sweep %s %s with no Node there: %s", sweeps, group.Plural(len(strays), "stray machine"), group.SomeOf(strays, len(strays), shownNodes))
		}
	}
	if len(groups) == 0 {
		c.stdout.Linef("unchanged: every group that exists is in that cluster already")
	}
}
