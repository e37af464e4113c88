package cli

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/command/cli/screen"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const completionTimeout = 3 * time.Second

// completion offers the names that the server lists, and nothing if it doesn't answer.
func (c *call) completion(list func(context.Context) ([]string, error)) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]string, cobra.ShellCompDirective) {
		if c.connect() != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		names, _ := list(ctx)
		return slices.DeleteFunc(names, func(name string) bool {
			return !strings.HasPrefix(name, typed) || strings.ContainsFunc(name, screen.IsControl)
		}), cobra.ShellCompDirectiveNoFileComp
	}
}

func firstArgument(complete cobra.CompletionFunc) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) > 0 {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		return complete(cmd, args, typed)
	}
}

func completeFlag(cmd *cobra.Command, flag string, complete cobra.CompletionFunc) {
	if err := cmd.RegisterFlagCompletionFunc(flag, complete); err != nil {
		panic(err)
	}
}

func (c *call) clusterNames(ctx context.Context) ([]string, error) {
	info, err := c.NodeGroups.GetServerInfo(ctx, &v1.GetServerInfoRequest{})
	return info.GetClusters(), err
}

func (c *call) groupNames(ctx context.Context) ([]string, error) {
	groups, err := c.groups(ctx)
	names := make([]string, len(groups))
	for i, g := range groups {
		names[i] = nameOf(g)
	}
	return names, err
}

func (c *call) nodeNames(ctx context.Context) ([]string, error) {
	var names []string
	for g, err := range c.Groups(ctx, c.cluster) {
		if err != nil {
			return names, err
		}
		// A group that was deleted meanwhile has no nodes to offer.
		nodes, _ := c.NodeGroups.ListNodes(ctx, &v1.ListNodesRequest{Id: idOf(g)})
		for _, node := range nodes.GetItems() {
			names = append(names, node.GetName())
		}
	}
	return names, nil
}

func (c *call) machineNames(ctx context.Context) ([]string, error) {
	return c.ofMachines(ctx, (*v1.SimMachine).GetName)
}

func (c *call) zoneNames(ctx context.Context) ([]string, error) {
	return c.ofMachines(ctx, (*v1.SimMachine).GetZone)
}

// ofMachines returns the values that the simulated machines have for one field, each once.
func (c *call) ofMachines(ctx context.Context, field func(*v1.SimMachine) string) ([]string, error) {
	machines, err := c.Sim.ListMachines(ctx, &v1.ListMachinesRequest{})
	values := sets.New[string]()
	for _, m := range machines.GetItems() {
		values.Insert(field(m))
	}
	return sets.List(values.Delete("")), err
}
