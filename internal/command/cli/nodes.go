package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/timestamppb"
	corev1 "k8s.io/api/core/v1"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

func nodesCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:     "nodes NAME",
		Short:   "List a group's nodes, each with its phase and the reason for it",
		Example: "  drover nodes training",
		Args:    Takes(1, 1),
	})
	return c.runsOnGroup(func(ctx context.Context, g *v1.NodeGroup) error {
		nodes, err := c.NodeGroups.ListNodes(ctx, &v1.ListNodesRequest{Id: idOf(g)})
		if err != nil {
			return err
		}
		return c.show(nodes, func() {
			if len(nodes.GetItems()) == 0 {
				c.stderr.Linef("%s has no nodes.", nameOf(g))
				return
			}
			c.printNodes("", nodes.GetItems())
		})
	})
}

func (c *call) printNodes(indent string, nodes []*v1.Node) {
	table := c.stdout.Table("NAME", "PHASE", "REVISION", "OUTDATED", "VERSION", "AGE", "ZONE", "MACHINE", "REASON")
	table.Indent = indent
	for _, n := range nodes {
		table.Row(n.GetName(), camelCase(n.GetPhase()), n.GetRevision(), yesNo(n.GetOutdated()), n.GetVersion(), c.clock.Age(n.GetRequestedAt()),
			n.GetOffering().GetZone(), machineType(n.GetOffering()), n.GetReason())
	}
	table.Flush()
}

func nodeCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "node NODE",
		Short: "Show one node, with its status in Kubernetes",
		Long:  "Show one node, with its status read live from Kubernetes. -o json or yaml gives the whole NodeStatus.",
		Example: `  drover node training-4f2ka-9xw3mb
  drover node training-4f2ka-9xw3mb -o json | jq .kubernetes_status.allocatable`,
		Args: Takes(1, 1),
	})
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.nodeNames))
	return c.runs(func(ctx context.Context, args []string) error {
		detail, err := c.NodeGroups.GetNode(ctx, &v1.NodeRequest{ParentId: c.cluster, Name: args[0]})
		if err != nil {
			return err
		}
		if c.format != formatTable {
			return c.show(detail, nil)
		}
		return c.printNode(detail)
	})
}

func (c *call) printNode(detail *v1.NodeDetail) error {
	n := detail.GetNode()
	revision := fmt.Sprint(n.GetRevision())
	if n.GetOutdated() {
		revision += " (outdated)"
	}
	c.printFields("", "", []field{
		{"Name", n.GetName()},
		{"Group", n.GetGroupName()},
		{"Phase", camelCase(n.GetPhase()) + ": " + n.GetReason()},
		{"Revision", revision},
		{"Version", n.GetVersion()},
		{"Zone", n.GetOffering().GetZone()},
		{"Machine", machineType(n.GetOffering())},
		{"Provider ID", n.GetProviderId()},
		{"Requested", c.clock.When(n.GetRequestedAt())},
		{"Kubernetes", detail.GetKubernetesError()},
	})
	if detail.GetKubernetesStatus() == nil {
		return nil
	}
	var status corev1.NodeStatus
	data, err := detail.GetKubernetesStatus().MarshalJSON()
	if err == nil {
		err = json.Unmarshal(data, &status)
	}
	if err != nil {
		return fmt.Errorf("can't read the node's Kubernetes status (%w); -o json shows it as it is", err)
	}
	c.printNodeStatus(&status)
	return nil
}

func (c *call) printNodeStatus(status *corev1.NodeStatus) {
	if len(status.Conditions) > 0 {
		table := c.section("Conditions", "TYPE", "STATUS", "FOR", "REASON", "MESSAGE")
		for _, condition := range status.Conditions {
			age := ""
			if !condition.LastTransitionTime.IsZero() {
				age = c.clock.Age(timestamppb.New(condition.LastTransitionTime.Time))
			}
			table.Row(condition.Type, condition.Status, age, condition.Reason, condition.Message)
		}
		table.Flush()
	}
	if len(status.Capacity) > 0 {
		table := c.section("Resources", "NAME", "CAPACITY", "ALLOCATABLE")
		for _, name := range slices.Sorted(maps.Keys(status.Capacity)) {
			capacity, allocatable := status.Capacity[name], status.Allocatable[name]
			table.Row(name, &capacity, &allocatable)
		}
		table.Flush()
	}
	var addresses, volumes []string
	for _, address := range status.Addresses {
		addresses = append(addresses, fmt.Sprintf("%s (%s)", address.Address, address.Type))
	}
	for _, volume := range status.VolumesAttached {
		volumes = append(volumes, string(volume.Name))
	}
	c.printFields("System", indent, []field{
		{"Addresses", strings.Join(addresses, ", ")},
		{"Kubelet", status.NodeInfo.KubeletVersion},
		{"Boot ID", status.NodeInfo.BootID},
		{"OS image", status.NodeInfo.OSImage},
		{"Kernel", status.NodeInfo.KernelVersion},
		{"Architecture", status.NodeInfo.Architecture},
		{"Runtime", status.NodeInfo.ContainerRuntimeVersion},
		{"Volumes", strings.Join(volumes, ", ")},
	})
}
