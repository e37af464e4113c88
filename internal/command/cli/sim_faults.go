package cli

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/config/protofile"
	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var commonConditions = []string{"Ready=False", "Ready=Unknown", "Ready=True", "KernelDeadlock=True", "KernelDeadlock=False"}

func conditionCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "condition NODE TYPE=STATUS",
		Short: "Set a condition of a Node, until its machine restarts",
		Long: `Have a node report a condition as True, False or Unknown, until its machine
restarts. The group's auto_repair rules say what Drover does about it.`,
		Example: `  drover sim condition training-4f2ka-9xw3mb KernelDeadlock=True
  drover sim condition training-4f2ka-9xw3mb Ready=False`,
		Args: Takes(2, 2),
	})
	c.cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		if len(args) == 1 {
			return c.completion(func(context.Context) ([]string, error) { return slices.Clone(commonConditions), nil })(cmd, args, typed)
		}
		return firstArgument(c.completion(c.machineNames))(cmd, args, typed)
	}
	return c.runsOnSim(func(ctx context.Context, args []string) error {
		kind, status, found := strings.Cut(args[1], "=")
		if !found {
			return fmt.Errorf("%q is not TYPE=STATUS; use the node first, and then a pair such as KernelDeadlock=True", args[1])
		}
		request := &v1.SetConditionRequest{Node: args[0], Type: strings.TrimSpace(kind), Status: strings.TrimSpace(status)}
		if _, err := c.Sim.SetCondition(ctx, request); err != nil {
			return err
		}
		return c.show(request, func() {
			c.stdout.Linef("%s reports %s=%s", args[0], request.GetType(), request.GetStatus())
			c.warnIfNoRule(ctx, request)
		})
	})
}

// warnIfNoRule spares a user from waiting for a repair that can't come.
func (c *call) warnIfNoRule(ctx context.Context, set *v1.SetConditionRequest) {
	g, err := c.groupOfNode(ctx, set.GetNode())
	kind := group.ConditionType(set.GetType())
	if err == nil && !slices.ContainsFunc(repairRules(g), func(rule group.RepairRule) bool { return rule.Type == kind }) {
		c.stderr.Linef("warning: %s has no repair rule for %s, so Drover leaves the node alone; add one to spec.auto_repair.conditions", nameOf(g), kind)
	}
}

func preemptCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:     "preempt NODE",
		Short:   "Have the provider take a machine back",
		Long:    "Have the provider take a machine back without warning. Drover replaces its node at once.",
		Example: "  drover sim preempt batch-4f2ka-9xw3mb",
		Args:    Takes(1, 1),
	})
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.machineNames))
	return c.runsOnSim(func(ctx context.Context, args []string) error {
		request := &v1.PreemptRequest{Node: args[0]}
		if _, err := c.Sim.Preempt(ctx, request); err != nil {
			return err
		}
		return c.show(request, func() { c.stdout.Linef("%s preempted", args[0]) })
	})
}

func outageCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "outage --for DURATION",
		Short: "Cut the machines of a zone, or all, off from the control plane",
		Long: `Cut the machines of a zone, or all, off from the control plane for a while. They
run on, their Nodes turn Ready=Unknown, and new ones don't join.

A later outage replaces the end of an earlier one, so --for 0 ends it.`,
		Example: `  drover sim outage --zone north --for 20m
  drover sim outage --for 0`,
		Args: Takes(0, 0),
	})
	zone := c.cmd.Flags().String("zone", "", "the `name` of the zone (default: all machines)")
	lasts := c.cmd.Flags().String("for", "", "the `duration`, such as 90s or 20m, of at most 7d")
	completeFlag(c.cmd, "zone", c.completion(c.zoneNames))
	completeFlag(c.cmd, "for", cobra.NoFileCompletions)
	return c.runsOnSim(func(ctx context.Context, _ []string) error {
		length, err := protofile.ParseDuration(*lasts)
		switch {
		case !c.cmd.Flags().Changed("for"):
			return usageError(c.cmd, "--for is missing; say how long the outage lasts, as in --for 20m")
		case err != nil:
			return fmt.Errorf("--for %.80q %w", *lasts, err)
		}
		response, err := c.Sim.StartOutage(ctx, &v1.StartOutageRequest{Zone: *zone, Duration: durationpb.New(length)})
		if err != nil {
			return err
		}
		return c.show(response, func() {
			machines := group.Plural(len(response.GetNodes()), "machine")
			if *zone != "" {
				machines += " in zone " + *zone
			}
			if length == 0 {
				c.stdout.Linef("%s connected", machines)
			} else {
				c.stdout.Linef("%s cut off until %s", machines, screen.Running.Moment(time.Now().Add(length)))
			}
		})
	})
}

func noticeCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "notice NODE",
		Short: "Have the provider give notice of host maintenance, or withdraw it",
		Long: `Have the provider give notice of maintenance on a machine's host. Drover sees it
within a few seconds, and follows the group's maintenance.policy inside its
window, or outside it to meet the deadline.`,
		Example: `  drover sim notice training-4f2ka-9xw3mb
  drover sim notice training-4f2ka-9xw3mb --deadline 2d
  drover sim notice training-4f2ka-9xw3mb --cancel`,
		Args: Takes(1, 1),
	})
	deadline := c.cmd.Flags().String("deadline", "", "`when` it has to be done: "+timeForms+" (default: none)")
	cancel := c.cmd.Flags().Bool("cancel", false, "withdraw the notice")
	completeFlag(c.cmd, "deadline", cobra.NoFileCompletions)
	c.cmd.ValidArgsFunction = firstArgument(c.completion(c.machineNames))
	return c.runsOnSim(func(ctx context.Context, args []string) error {
		request, done := &v1.SetNoticeRequest{Node: args[0], Notice: &v1.SimNotice{}}, "has notice of maintenance"
		switch hasDeadline := c.cmd.Flags().Changed("deadline"); {
		case *cancel && hasDeadline:
			return usageError(c.cmd, "a withdrawn notice has no deadline; use --cancel or --deadline")
		case *cancel:
			request.Notice, done = nil, "has no notice of maintenance"
		case hasDeadline:
			at, err := parseMoment("deadline", *deadline, time.Now())
			if err != nil {
				return err
			}
			request.Notice.Deadline, done = timestamppb.New(at), done+" by "+screen.Running.Moment(at)
		}
		if _, err := c.Sim.SetNotice(ctx, request); err != nil {
			return err
		}
		return c.show(request, func() { c.stdout.Linef("%s %s", args[0], done) })
	})
}

// faultsOf lists the faults that were injected into a simulated machine.
func faultsOf(m *v1.SimMachine) string {
	var notes []string
	if until := m.GetStateUntil(); m.GetState() == v1.SimMachine_CUT_OFF {
		notes = append(notes, "back at "+screen.Running.Moment(until.AsTime()))
	}
	if len(m.GetConditions()) > 0 {
		notes = append(notes, pairs(m.GetConditions()))
	}
	if deadline := m.GetNotice().GetDeadline(); deadline != nil {
		notes = append(notes, "maintenance by "+screen.Running.Moment(deadline.AsTime()))
	} else if m.GetNotice() != nil {
		notes = append(notes, "notice of maintenance")
	}
	return strings.Join(notes, "; ")
}
