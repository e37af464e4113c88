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
)

type initFlags struct {
	kubeFlags

	config, provider, clusterName string
	sizes, images                 []string
	joinAPIServer, joinCAFile     string

	simStateDir string
	docker      struct{ host, network, podCIDR string }
	ssh         struct {
		user, key, knownHosts string
		port                  uint16
		hosts                 []string
	}
	libvirt struct {
		uris, zones           []string
		vcpus, gibibytes      int32
		pool, network, bridge string
		softwareEmulation     bool
	}
	nebius struct{ project, credentials, subnet, endpoint, tokenURL string }
}

// InitCommand returns `drover init`.
func InitCommand() *cobra.Command {
	f := &initFlags{}
	names := slices.Sorted(maps.Keys(providerKinds))
	command := &cobra.Command{
		Use: "init --provider " + strings.Join(names, "|"), Short: "Write a configuration for an existing cluster", Args: cli.Takes(0, 0),
		Long: "Read a cluster, and write a configuration for `drover serve all` with a new key beside it. The catalog gets the\n" +
			"versions and sizes of the cluster's worker Nodes. It changes nothing in the cluster, and overwrites no file.\n\n" +
			"Flags give what the cluster can't tell. If one is missing, it writes the rest, says what to fill in, and exits 1.",
		Example: "  drover init --provider ssh --ssh-key id_ed25519 --ssh-known-hosts known_hosts\n" +
			"  drover init --provider libvirt --libvirt-uri qemu:///system --libvirt-vcpus 32 --libvirt-memory-gibibytes 128 --image node.qcow2",
		PreRunE: refuseEmptyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			if _, known := providerKinds[f.provider]; !known {
				return fmt.Errorf("--provider %q is no provider; use one of %s", f.provider, strings.Join(names, ", "))
			}
			if err := refuseFlagsOfOthers(command.Flags(), f.provider); err != nil {
				return err
			}
			return runInit(command.Context(), f, screen.NewPrinter(command.OutOrStdout()), screen.NewPrinter(command.ErrOrStderr()))
		},
	}
	f.addTo(command)
	f.define(command.Flags())
	_ = command.MarkFlagRequired("provider")
	command.MarkFlagsMutuallyExclusive("libvirt-network", "libvirt-bridge")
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

	flags.StringVar(&f.simStateDir, "sim-state-dir", "", "the `folder` of the simulated machines (default: machines, beside the configuration)")

	flags.StringVar(&f.docker.host, "docker-host", "", "the engine's socket, such as unix:///var/run/docker.sock")
	flags.StringVar(&f.docker.network, "docker-network", "", "the Docker network from which nodes reach the API server")
	flags.StringVar(&f.docker.podCIDR, "docker-pod-cidr", "", "the pods' range, for a cluster with no network plugin")

	flags.StringVar(&f.ssh.key, "ssh-key", "", "the `file` of a private key that every host lets in")
	flags.StringVar(&f.ssh.knownHosts, "ssh-known-hosts", "", "the `file` of the hosts' keys")
	flags.StringVar(&f.ssh.user, "ssh-user", "", "a user with sudo (default: root)")
	flags.Uint16Var(&f.ssh.port, "ssh-port", 22, "the port of each host that names none")
	flags.StringArrayVar(&f.ssh.hosts, "ssh-host", nil, "the `address` of a spare host, which has the first --size or else that of all workers; may be repeated")

	flags.StringArrayVar(&f.libvirt.uris, "libvirt-uri", nil, "a hypervisor, such as qemu:///system; may be repeated")
	flags.StringArrayVar(&f.libvirt.zones, "libvirt-zone", nil, "the zone of each hypervisor, in their order (default: that of all workers)")
	flags.Int32Var(&f.libvirt.vcpus, "libvirt-vcpus", 0, "the most vCPUs of all domains on one hypervisor")
	flags.Int32Var(&f.libvirt.gibibytes, "libvirt-memory-gibibytes", 0, "the most memory of all domains on one hypervisor")
	flags.StringVar(&f.libvirt.pool, "libvirt-pool", "", "the storage pool of the base image and the disks (default: default)")
	flags.StringVar(&f.libvirt.network, "libvirt-network", "", "the machines' network (default: default)")
	flags.StringVar(&f.libvirt.bridge, "libvirt-bridge", "", "a bridge of the hypervisor, in place of a network")
	flags.BoolVar(&f.libvirt.softwareEmulation, "libvirt-software-emulation", false, "run machines without KVM, which is many times slower")

	flags.StringVar(&f.nebius.project, "nebius-project", "", "the `id` of the machines' project")
	flags.StringVar(&f.nebius.credentials, "nebius-credentials", "", "the `file` of a service account's credentials")
	flags.StringVar(&f.nebius.subnet, "nebius-subnet", "", "the `id` of the machines' subnet")
	flags.StringVar(&f.nebius.endpoint, "nebius-endpoint", "https://compute.api.nebius.cloud", "the `URL` of the Compute API")
	flags.StringVar(&f.nebius.tokenURL, "nebius-token-url", "https://auth.eu.nebius.com/oauth2/token/exchange", "where the service account gets its tokens")
}

// refuseFlagsOfOthers refuses each flag that this provider would ignore.
func refuseFlagsOfOthers(flags *pflag.FlagSet, provider string) (err error) {
	kind := providerKinds[provider]
	flags.Visit(func(flag *pflag.Flag) {
		prefix, _, _ := strings.Cut(flag.Name, "-")
		_, ofAProvider := providerKinds[prefix]
		if ofAProvider && prefix != provider || prefix == "join" && kind.simulated || prefix == "image" && !kind.bootsImages {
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
	if err := d.whatIsMissing(); err != nil {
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
