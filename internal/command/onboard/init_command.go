package onboard

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/providers"
)

type initFlags struct {
	kubeFlags
	providerFlags

	config, provider, clusterName string
	sizes, images                 []string
	joinAPIServer, joinCAFile     string
}

// InitCommand returns `drover init`.
func InitCommand() *cobra.Command {
	f := &initFlags{}
	names := slices.Sorted(maps.Keys(drafters))
	command := &cobra.Command{
		Use: "init --provider " + strings.Join(names, "|"), Short: "Write a configuration for an existing cluster", Args: cli.Takes(0, 0),
		Long: "Read a cluster, and write a configuration for `drover serve all` with a new key beside it. The catalog gets the\n" +
			"versions of the cluster's worker Nodes and, unless the provider lists its own, their sizes.\nIt changes nothing in the cluster, and overwrites no file.\n\n" +
			"Flags give what the cluster can't tell. If one is missing, it writes the rest, says what to fill in, and exits 1.",
		Example: "  drover init --provider ssh --ssh-key id_ed25519 --ssh-known-hosts known_hosts\n" +
			"  drover init --provider libvirt --libvirt-uri qemu:///system --libvirt-vcpus 32 --libvirt-memory-gibibytes 128 --image node.qcow2",
		PreRunE: refuseEmptyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			if _, known := drafters[f.provider]; !known {
				return fmt.Errorf("--provider %q is no provider; use one of %s", f.provider, strings.Join(names, ", "))
			}
			if err := refuseIgnoredFlags(command.Flags(), f.provider); err != nil {
				return err
			}
			return runInit(command.Context(), f, screen.NewPrinter(command.OutOrStdout()), screen.NewPrinter(command.ErrOrStderr()))
		},
	}
	f.addTo(command)
	f.define(command.Flags())
	_ = command.MarkFlagRequired("provider")
	command.MarkFlagsMutuallyExclusive(exclusiveFlags...)
	_ = command.RegisterFlagCompletionFunc("provider", cobra.FixedCompletions(names, cobra.ShellCompDirectiveNoFileComp))
	return command
}

func (f *initFlags) define(flags *pflag.FlagSet) {
	flags.StringVar(&f.provider, "provider", "", "where machines come from")
	flags.StringVar(&f.config, "config", "drover.yaml", "the `file` to write")
	flags.StringVar(&f.clusterName, "cluster", "", "Drover's `name` for the cluster (default: the kubeconfig's)")
	flags.StringArrayVar(&f.sizes, "size", nil, "one more size for the catalog, as [PLATFORM/]4vcpu-16gb; may be repeated")
	flags.StringArrayVar(&f.images, "image", nil, "the provider's name for the nodes' image, or as 1.33=NAME for an older Kubernetes; may be repeated")
	flags.StringVar(&f.joinAPIServer, "join-api-server", "", "the `URL` at which machines reach the API server (default: from cluster-info, or else the kubeconfig)")
	flags.StringVar(&f.joinCAFile, "join-ca-file", "", "the cluster's authority in PEM (default: from cluster-info, or else the kubeconfig)")
	f.defineProviderFlags(flags)
}

// refuseIgnoredFlags refuses each flag that this provider would ignore.
func refuseIgnoredFlags(flags *pflag.FlagSet, provider string) (err error) {
	flags.Visit(func(flag *pflag.Flag) {
		prefix, _, _ := strings.Cut(strings.Replace(flag.Name, "cluster-api", "cluster_api", 1), "-")
		_, providerSpecific := drafters[prefix]
		if providerSpecific && prefix != provider || prefix == "join" && providers.Kinds[provider].Simulated || prefix == "image" && !drafters[provider].bootsImages ||
			prefix == "size" && drafters[provider].namesSizes {
			err = errors.Join(err, fmt.Errorf("--%s has no effect with --provider %s; leave it out", flag.Name, provider))
		}
	})
	return err
}

func runInit(ctx context.Context, f *initFlags, out, notes *screen.Printer) error {
	kubeContext, err := f.load()
	if err != nil {
		return err
	}
	client, err := connect(kubeContext.client)
	if err != nil {
		return err
	}
	d := &configDraft{flags: f, context: kubeContext}
	if d.folder, err = filepath.Abs(filepath.Dir(f.config)); err != nil {
		return err
	}
	if d.cluster, err = readCluster(ctx, client); err != nil {
		return err
	}
	if d.hasClusterInfo, err = hasClusterInfo(ctx, client); err != nil {
		return err
	}
	if err := d.compose(); err != nil {
		return err
	}
	if err := writeAll(d.files); err != nil {
		return err
	}
	for _, file := range d.files {
		out.Linef("wrote %s: %s", file.path, file.purpose)
	}
	for _, warning := range d.warnings {
		notes.Linef("warning: %s", warning)
	}
	out.Raw(fmt.Sprintf(nextSteps, f.config))
	if err := d.checkComplete(); err != nil {
		return err
	}
	return out.Err()
}

const nextSteps = `
Next:
  1. drover doctor --config %[1]s
  2. drover serve all --config %[1]s --data-dir drover-data
  3. drover import --config %[1]s > groups.yaml   (drafts groups for the Nodes that you have)
  4. drover plan -f groups.yaml
`
