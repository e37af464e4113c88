package onboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/drover-project/drover/internal/command/cli"
	"github.com/drover-project/drover/internal/command/cli/screen"
	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/config/protofile"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/pkg/provider"
)

const importHeader = `# Drafts from "drover import". Read them, and "drover plan -f FILE", before you apply them.
# Adopting disrupts nothing. From then on, Drover drains these Nodes when their group is rolled, scaled in or deleted,
# and deletes or resets each machine that its provider can identify.
`

type importFlags struct {
	kubeFlags

	config, clusterName string
}

// ImportCommand returns `drover import`.
func ImportCommand() *cobra.Command {
	f := &importFlags{}
	command := &cobra.Command{
		Use: "import [--config FILE]", Short: "Print draft group files for a cluster's existing Nodes", Args: cli.Takes(0, 0),
		Long: "Read a cluster's Nodes, and print a group for each pool of them, which would adopt them as they are. It changes nothing.\n" +
			"Nodes of the control plane, and those that Drover has or has released, are left out.\n\n" +
			"With --config, the drafts use that configuration's cluster and catalog, and only the fields that its provider honours.",
		Example: "  drover import --config drover.yaml > groups.yaml\n  drover import --kubeconfig admin.conf",
		PreRunE: refuseEmptyFlags,
		RunE: func(command *cobra.Command, _ []string) error {
			return runImport(command.Context(), f, command.OutOrStdout(), screen.NewPrinter(command.ErrOrStderr()))
		},
	}
	f.addTo(command)
	command.Flags().StringVar(&f.config, "config", "", "Drover's configuration `file`, whose kubeconfig is then the default")
	command.Flags().StringVar(&f.clusterName, "cluster", "", "a cluster of that configuration (default: its default one)")
	return command
}

func runImport(ctx context.Context, f *importFlags, out io.Writer, notes *screen.Printer) error {
	settings, err := f.configuredCluster()
	if err != nil {
		return err
	}
	access, err := f.access(settings)
	if err != nil {
		return err
	}
	client, err := connect(access)
	if err != nil {
		return err
	}
	c, err := readCluster(ctx, client)
	if err != nil {
		return err
	}
	if settings != nil {
		offer, err := providers.ListCatalog(ctx, settings)
		if err != nil && !errors.Is(err, provider.ErrNoPrices) {
			return fmt.Errorf("the provider can't list its platforms: %w; run this with its credentials, or without --config", err)
		}
		settings.Catalog = offer.Catalog
	}
	reportLeftOut(notes, c)
	drafts := draftGroups(c, settings)
	if len(drafts) == 0 {
		notes.Linef("there is no Node to import")
		return nil
	}
	documents := make([]string, len(drafts))
	for i, draft := range drafts {
		if documents[i], err = draft.document(); err != nil {
			return err
		}
		for _, warning := range draft.warnings {
			notes.Linef("warning: group %s: %s", draft.name, warning)
		}
	}
	_, err = io.WriteString(out, importHeader+"\n"+strings.Join(documents, "---\n"))
	return err
}

// configuredCluster is nil without --config.
func (f *importFlags) configuredCluster() (*configv1.Cluster, error) {
	if f.config == "" {
		if f.clusterName != "" {
			return nil, errors.New("--cluster names a cluster of a configuration; give --config too, or choose one of the kubeconfig with --context")
		}
		return nil, nil
	}
	loaded, err := config.Load(f.config)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, cluster := range loaded.GetClusters() {
		if cluster.GetName() == cmp.Or(f.clusterName, loaded.GetDefaultCluster()) {
			return cluster, nil
		}
		names = append(names, cluster.GetName())
	}
	return nil, fmt.Errorf("choose a cluster of %s with --cluster: %s", f.config, strings.Join(names, ", "))
}

// access returns how to reach the cluster: from the flags, or else from the configuration. With a configuration it ignores
// $KUBECONFIG, which may point at another cluster.
func (f *importFlags) access(settings *configv1.Cluster) (*rest.Config, error) {
	chosen := f.kubeFlags
	if settings != nil && f.kubeconfig == "" {
		if settings.GetKubeconfig() == "" && f.context == "" {
			inCluster, err := rest.InClusterConfig()
			if err != nil {
				return nil, fmt.Errorf("cluster %s has no kubeconfig, and this is no pod of it (%w); give --kubeconfig", settings.GetName(), err)
			}
			return inCluster, nil
		}
		chosen = kubeFlags{settings.GetKubeconfig(), cmp.Or(f.context, settings.GetContext())}
	} else if settings != nil && sameFile(f.kubeconfig, settings.GetKubeconfig()) {
		chosen.context = cmp.Or(f.context, settings.GetContext())
	}
	loaded, err := chosen.load()
	if err != nil {
		return nil, err
	}
	return loaded.client, nil
}

func sameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

func reportLeftOut(notes *screen.Printer, c *cluster) {
	byReason := map[string][]string{}
	for _, node := range c.nodes {
		if reason := whyLeftOut(node); reason != "" {
			byReason[reason] = append(byReason[reason], node.Name)
		}
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		notes.Linef("left out %s, %s: %s", group.Plural(len(byReason[reason]), "Node"), reason, someOf(byReason[reason]))
	}
}

// someOf lists the first few of what may be thousands.
func someOf(names []string) string { return group.SomeOf(names, len(names), 10) }

// document returns the group's file, after its comments.
func (d *groupDraft) document() (string, error) {
	text, err := protofile.Marshal(d.group)
	var comments strings.Builder
	for _, comment := range d.comments {
		comments.WriteString("# " + comment + "\n")
	}
	return comments.String() + string(text), err
}
