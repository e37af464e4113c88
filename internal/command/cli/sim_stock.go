package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

var stockSelectors = []string{"zone", "platform", "preset", "preemptible"}

func stockCommand() *cobra.Command {
	c := newCall(&cobra.Command{
		Use:   "stock [out|in]",
		Short: "Take machines out of stock, put them back, or list what is out",
		Long: `Have the simulated provider refuse new machines for lack of capacity, or give
them again. Those that run stay. The flags select machines, and all without any.

A later rule overrules an earlier one. With no argument, the rules are listed.`,
		Example: `  drover sim stock out --preemptible
  drover sim stock out --zone north --platform cpu-e2 --preset 4vcpu-16gb
  drover sim stock
  drover sim stock in`,
		Args: Takes(0, 1),
	})
	rule, flags := &v1.SimStockRule{}, c.cmd.Flags()
	flags.StringVar(&rule.Zone, "zone", "", "the `name` of a zone (default: all)")
	flags.StringVar(&rule.Platform, "platform", "", "the `name` of a platform (default: all)")
	flags.StringVar(&rule.Preset, "preset", "", "the `name` of a preset (default: all)")
	preemptible := flags.Bool("preemptible", false, "only preemptible machines, or with =false only regular ones (default: both)")
	completeFlag(c.cmd, "zone", c.completion(c.zoneNames))
	completeFlag(c.cmd, "platform", c.completion(c.platformNames))
	completeFlag(c.cmd, "preset", c.completion(func(ctx context.Context) ([]string, error) { return c.presetNames(ctx, rule.GetPlatform()) }))
	c.cmd.ValidArgsFunction = firstArgument(cobra.FixedCompletions([]string{"out", "in"}, cobra.ShellCompDirectiveNoFileComp))
	return c.runsOnSim(func(ctx context.Context, args []string) error {
		// An unset shell variable would otherwise select everything.
		empty := slices.IndexFunc(stockSelectors, func(name string) bool { return flags.Changed(name) && flags.Lookup(name).Value.String() == "" })
		switch {
		case len(args) == 0 && slices.ContainsFunc(stockSelectors, flags.Changed):
			return usageError(c.cmd, "out or in is missing; say what becomes of the machines that the flags select")
		case len(args) == 0:
			return c.listStock(ctx)
		case !strings.EqualFold(args[0], "out") && !strings.EqualFold(args[0], "in"):
			return usageError(c.cmd, "%.80q is neither out nor in; use one of those, and select machines with flags", args[0])
		case empty >= 0:
			return usageError(c.cmd, "--%s is empty; give a name, or leave the flag out for all", stockSelectors[empty])
		}
		if rule.InStock = strings.EqualFold(args[0], "in"); flags.Changed("preemptible") {
			rule.Preemptible = preemptible
		}
		if _, err := c.Sim.SetStock(ctx, &v1.SetStockRequest{Rule: rule}); err != nil {
			return err
		}
		return c.show(rule, func() { c.stdout.Linef("%s are %s", selectedBy(rule), stockOf(rule)) })
	})
}

func (c *call) listStock(ctx context.Context) error {
	stock, err := c.Sim.ListStock(ctx, &v1.ListStockRequest{})
	if err != nil {
		return err
	}
	return c.show(stock, func() {
		if len(stock.GetItems()) == 0 {
			c.stderr.Linef("Everything is in stock.")
			return
		}
		table := c.stdout.Table("ZONE", "PLATFORM", "PRESET", "PREEMPTIBLE", "STOCK")
		for _, rule := range stock.GetItems() {
			preemptible := "*"
			if rule.Preemptible != nil {
				preemptible = yesNo(rule.GetPreemptible())
			}
			table.Row(cmp.Or(rule.GetZone(), "*"), cmp.Or(rule.GetPlatform(), "*"), cmp.Or(rule.GetPreset(), "*"), preemptible, stockOf(rule))
		}
		table.Flush()
	})
}

// selectedBy reads like "all preemptible machines of cpu-e2/4vcpu-16gb in zone north".
func selectedBy(rule *v1.SimStockRule) string {
	machines := "all machines"
	if rule.GetPreemptible() {
		machines = "all preemptible machines"
	} else if rule.Preemptible != nil {
		machines = "all regular machines"
	}
	machineType := strings.Trim(rule.GetPlatform()+"/"+rule.GetPreset(), "/")
	return group.Join(group.Join(machines, " of ", machineType), " in zone ", rule.GetZone())
}

func stockOf(rule *v1.SimStockRule) string {
	if rule.GetInStock() {
		return "in stock"
	}
	return "out of stock"
}

func (c *call) platformNames(ctx context.Context) (names []string, _ error) {
	catalog, err := c.NodeGroups.GetCatalog(ctx, &v1.GetCatalogRequest{})
	for _, platform := range catalog.GetPlatforms() {
		names = append(names, platform.GetName())
	}
	return names, err
}

// presetNames returns those of one platform, or of all if it is empty.
func (c *call) presetNames(ctx context.Context, platform string) ([]string, error) {
	catalog, err := c.NodeGroups.GetCatalog(ctx, &v1.GetCatalogRequest{})
	names := sets.New[string]()
	for _, listed := range catalog.GetPlatforms() {
		for _, preset := range listed.GetPresets() {
			if platform == "" || platform == listed.GetName() {
				names.Insert(preset.GetName())
			}
		}
	}
	return sets.List(names), err
}
