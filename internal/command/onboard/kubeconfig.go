// Package onboard drafts Drover's files from a cluster that exists: `drover init` the configuration, and `drover import`
// the groups. Both only read the cluster.
package onboard

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// kubeFlags choose a cluster as kubectl's do.
type kubeFlags struct{ kubeconfig, context string }

func (f *kubeFlags) addTo(command *cobra.Command) {
	command.Flags().StringVar(&f.kubeconfig, "kubeconfig", "", "the cluster's kubeconfig `file` (default: $KUBECONFIG, or else ~/.kube/config)")
	command.Flags().StringVar(&f.context, "context", "", "a context of the kubeconfig (default: its current one)")
}

// kubeContext is one context of a kubeconfig.
type kubeContext struct {
	name, clusterName string
	cluster           *clientcmdapi.Cluster
	client            *rest.Config
	// files hold the context, its cluster and its user. $KUBECONFIG may spread them over several.
	files []string
}

func (f kubeFlags) load() (*kubeContext, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules, rules.WarnIfAllMissing = f.kubeconfig, nil, false
	merged, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	name := cmp.Or(f.context, merged.CurrentContext)
	chosen := merged.Contexts[name]
	switch known := strings.Join(slices.Sorted(maps.Keys(merged.Contexts)), ", "); {
	case known == "":
		return nil, fmt.Errorf("there is no context in %s; name the cluster's kubeconfig with --kubeconfig or $KUBECONFIG", strings.Join(rules.GetLoadingPrecedence(), " or "))
	case name == "":
		return nil, fmt.Errorf("the kubeconfig has no current context; give --context, with one of %s", known)
	case chosen == nil:
		return nil, fmt.Errorf("the kubeconfig has no context %q; give --context, with one of %s", name, known)
	case merged.Clusters[chosen.Cluster] == nil:
		return nil, fmt.Errorf("context %q is for cluster %q, which the kubeconfig lacks; add it, or give another --context", name, chosen.Cluster)
	}
	c := &kubeContext{name: name, clusterName: chosen.Cluster, cluster: merged.Clusters[chosen.Cluster]}
	if c.client, err = clientcmd.NewNonInteractiveClientConfig(*merged, name, &clientcmd.ConfigOverrides{}, nil).ClientConfig(); err != nil {
		return nil, fmt.Errorf("context %q of the kubeconfig: %w", name, err)
	}
	c.files = []string{chosen.LocationOfOrigin, c.cluster.LocationOfOrigin}
	if user := merged.AuthInfos[chosen.AuthInfo]; user != nil {
		c.files = append(c.files, user.LocationOfOrigin)
	}
	c.files = slices.Compact(slices.Sorted(slices.Values(c.files)))
	return c, nil
}

// file returns the one kubeconfig that a configuration can name.
func (c *kubeContext) file() (string, error) {
	if len(c.files) > 1 {
		return "", fmt.Errorf("context %q is spread over %s, and a configuration names one file; make one with `kubectl config view --context %[1]s --minify --flatten`, and give it as --kubeconfig",
			c.name, strings.Join(c.files, " and "))
	}
	return c.files[0], nil
}

// refuseEmptyFlags keeps an unset shell variable from choosing a default, such as another cluster.
func refuseEmptyFlags(command *cobra.Command, _ []string) (err error) {
	command.Flags().Visit(func(flag *pflag.Flag) {
		list, isList := flag.Value.(pflag.SliceValue)
		if flag.Value.String() == "" || isList && slices.Contains(list.GetSlice(), "") {
			err = errors.Join(err, fmt.Errorf("--%s is empty; give it a value, or leave it out", flag.Name))
		}
	})
	return err
}
