package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"connectrpc.com/connect"
	"github.com/spf13/cobra"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const largestManifests = 1 << 20

func simCommand() *cobra.Command {
	return Parent(&cobra.Command{
		Use:   "sim",
		Short: "Rehearse with workloads, quota and faults in the simulated cluster of \"drover dev\"",
		Example: `  drover sim apply -f examples/workloads/inference.yaml
  drover sim pods
  drover sim quota 4
  drover sim stock out --preemptible
  drover sim outage --zone north --for 20m`,
	},
		manifestsCommand("apply", "Create or change", func(c *call) manifestsCall { return c.Sim.ApplyManifests }),
		manifestsCommand("delete", "Delete", func(c *call) manifestsCall { return c.Sim.DeleteManifests }),
		podsCommand(), machinesCommand(), quotaCommand(), stockCommand(), conditionCommand(), preemptCommand(), outageCommand(), noticeCommand())
}

// runsOnSim is like runs, for a command of the simulation, whose calls name no cluster.
func (c *call) runsOnSim(run func(ctx context.Context, args []string) error) *cobra.Command {
	return c.runs(func(ctx context.Context, args []string) error {
		if err := c.checkCluster(ctx); err != nil {
			return err
		}
		return run(ctx, args)
	})
}

type manifestsCall func(context.Context, *v1.ManifestsRequest) (*v1.ManifestsResponse, error)

func manifestsCommand(verb, action string, method func(*call) manifestsCall) *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   verb + " -f FILE",
		Short: action + " Deployments, DaemonSets, Pods and PodDisruptionBudgets",
		Long: action + ` Deployments, DaemonSets, Pods and PodDisruptionBudgets in the simulated cluster,
from ordinary Kubernetes manifests. Each file takes effect whole or not at all.`,
		Example: "  drover sim " + verb + " -f examples/workloads/inference.yaml",
	})
	paths := takesFiles(c.cmd)
	return c.runsOnSim(func(ctx context.Context, _ []string) error {
		files, err := c.readManifests(*paths)
		if err != nil {
			return err
		}
		done := &v1.ManifestsResponse{}
		var failure error
		for _, file := range files {
			response, err := method(c)(ctx, &v1.ManifestsRequest{Manifests: file.text})
			done.Items = append(done.Items, response.GetItems()...)
			if refusal, ok := errors.AsType[*connect.Error](err); ok && refusal.Code() == connect.CodeInvalidArgument {
				for problem := range strings.SplitSeq(refusal.Message(), "\n") {
					failure = errors.Join(failure, fmt.Errorf("%s: %s", file.name, problem))
				}
			} else if err != nil {
				failure = errors.Join(failure, c.explain(err))
				break
			}
		}
		if len(done.GetItems()) == 0 && failure != nil {
			return failure
		}
		return errors.Join(failure, c.show(done, func() {
			for _, item := range done.GetItems() {
				c.stdout.Linef("%s %s/%s %s", strings.ToLower(item.GetKind()), item.GetNamespace(), item.GetName(), item.GetOutcome())
			}
		}))
	})
}

type manifestFile struct{ name, text string }

func (c *call) readManifests(paths []string) ([]manifestFile, error) {
	var files []manifestFile
	err := c.readFiles(paths, func(name string, content io.Reader) error {
		data, err := io.ReadAll(io.LimitReader(content, largestManifests+1))
		switch {
		case err != nil:
			return fileError(name, err)
		case len(data) > largestManifests:
			return fmt.Errorf("%s: it is larger than %d MiB; split it", name, largestManifests>>20)
		case !utf8.Valid(data):
			return fmt.Errorf("%s: it is not UTF-8 text; save it as UTF-8", name)
		}
		files = append(files, manifestFile{name, string(data)})
		return nil
	})
	return files, err
}

func podsCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:     "pods",
		Short:   "List the pods of the simulated cluster",
		Example: "  drover sim pods -o json | jq .evicted_count",
		Args:    Takes(0, 0),
	})
	return c.runsOnSim(func(ctx context.Context, _ []string) error {
		pods, err := c.Sim.ListPods(ctx, &v1.ListPodsRequest{})
		if err != nil {
			return err
		}
		return c.show(pods, func() {
			if len(pods.GetItems()) == 0 {
				c.stderr.Linef("There are no pods. Create some with %s.", c.commandFor("sim apply -f FILE"))
				return
			}
			table := c.stdout.Table("NAMESPACE", "NAME", "STATUS", "READY", "NODE", "REASON")
			for _, pod := range pods.GetItems() {
				table.Row(pod.GetNamespace(), pod.GetName(), pod.GetStatus(), yesNo(pod.GetReady()), pod.GetNode(), pod.GetReason())
			}
			table.Flush()
		})
	})
}

func machinesCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:     "machines",
		Short:   "List the machines of the simulated provider",
		Long:    "List the machines of the simulated provider. -o json or yaml adds their tags and whole templates.",
		Example: "  drover sim machines -o yaml",
		Args:    Takes(0, 0),
	})
	return c.runsOnSim(func(ctx context.Context, _ []string) error {
		machines, err := c.Sim.ListMachines(ctx, &v1.ListMachinesRequest{})
		if err != nil {
			return err
		}
		return c.show(machines, func() {
			if len(machines.GetItems()) == 0 {
				c.stderr.Linef("There are no machines.")
				return
			}
			table := c.stdout.Table("NAME", "STATE", "PLATFORM", "PRESET", "PREEMPTIBLE", "OS", "DRIVERS", "VERSION", "ZONE", "NOTES")
			for _, m := range machines.GetItems() {
				t := m.GetTemplate()
				table.Row(m.GetName(), camelCase(m.GetState()), t.GetResources().GetPlatform(), t.GetResources().GetPreset(), yesNo(t.GetPreemptible() != nil),
					t.GetOs(), t.GetGpuSettings().GetDriversPreset(), m.GetVersion(), m.GetZone(), faultsOf(m))
			}
			table.Flush()
		})
	})
}

func quotaCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "quota N|none",
		Short: "Set the most machines that the simulated provider will give",
		Long:  "Set the most machines that the simulated provider will give. Those that exist stay.",
		Example: `  drover sim quota 4
  drover sim quota none`,
		Args: Takes(1, 1),
	})
	c.cmd.ValidArgsFunction = firstArgument(cobra.FixedCompletions([]string{"none"}, cobra.ShellCompDirectiveNoFileComp))
	return c.runsOnSim(func(ctx context.Context, args []string) error {
		quota, done := &v1.SetQuotaRequest{}, "quota removed"
		if !strings.EqualFold(args[0], "none") {
			machines, err := strconv.ParseInt(args[0], 10, 64)
			if err != nil {
				return fmt.Errorf("%q is not a quota; use a whole number of machines, or none", args[0])
			}
			quota.Machines, done = &machines, "quota set to "+group.Plural(machines, "machine")
		}
		if _, err := c.Sim.SetQuota(ctx, quota); err != nil {
			return err
		}
		return c.show(quota, func() { c.stdout.Linef("%s", done) })
	})
}
