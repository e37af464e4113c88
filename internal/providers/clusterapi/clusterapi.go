// Package clusterapi makes machines through Cluster API, with any infrastructure provider that keeps its contract.
//
// A machine is a Machine that its Cluster controls. The Machine owns a Secret with the join and a clone of an infrastructure
// template, and its labels and annotations are the only record.
package clusterapi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers/keylock"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Traits leave out all that the infrastructure template decides, such as disks and networks.
var Traits = provider.Traits{Name: "cluster_api", Honours: []string{"zone", "cloud_init_user_data"}, NoRestart: true}

var coreAPI = schema.GroupVersion{Group: "cluster.x-k8s.io", Version: "v1beta2"}

// Provider manages Machines of one Cluster object.
type Provider struct {
	namespace, clusterName string
	catalog                *v1.Catalog
	// domains is by zone, for those whose failure domain has another name.
	domains map[string]string

	// These are clients of the management cluster.
	objects                               dynamic.Interface
	metadata                              metadata.Interface
	secrets                               coreclient.SecretInterface
	clusters, machines, sets, deployments dynamic.ResourceInterface
	// nodes are those of the managed cluster.
	nodes coreclient.NodeInterface

	// verified holds the UID of the Cluster object, once that is known to stand for the managed cluster.
	verified atomic.Value
	// handovers has a lock for each MachineDeployment, and for each MachineSet that has none.
	handovers keylock.Locks
	indexLock keylock.Locks
	index     machineIndex
}

// ManagementAccess says how to reach a cluster's management cluster.
func ManagementAccess(config *configv1.Cluster) kube.Options {
	switch settings := config.GetProvider().GetClusterApi(); {
	case settings.GetInCluster():
		return kube.Options{}
	case settings.GetKubeconfig() != "":
		return kube.Options{Kubeconfig: settings.GetKubeconfig(), Context: settings.GetContext()}
	default:
		return kube.Options{Kubeconfig: config.GetKubeconfig(), Context: cmp.Or(settings.GetContext(), config.GetContext())}
	}
}

// Open reads the kubeconfigs, and makes no request.
func Open(config *configv1.Cluster) (*Provider, error) {
	management, err := kube.RESTConfig(ManagementAccess(config))
	if err != nil {
		return nil, fmt.Errorf("the management cluster: %w", err)
	}
	// The API server warns of the name of Cluster API's finalizer with each new Machine.
	management.WarningHandler = rest.NoWarnings{}
	managed, err := kube.RESTConfig(kube.Options{Kubeconfig: config.GetKubeconfig(), Context: config.GetContext()})
	if err != nil {
		return nil, err
	}
	return New(config, management, managed)
}

// New is Open for a caller that has the access to both clusters.
func New(config *configv1.Cluster, management, managed *rest.Config) (*Provider, error) {
	objects, objectsErr := dynamic.NewForConfig(management)
	metadataOnly, metadataErr := metadata.NewForConfig(management)
	core, coreErr := coreclient.NewForConfig(management)
	managedCore, managedErr := coreclient.NewForConfig(managed)
	if err := cmp.Or(objectsErr, metadataErr, coreErr, managedErr); err != nil {
		return nil, fmt.Errorf("set up the clients of Cluster API: %w", err)
	}
	settings := config.GetProvider().GetClusterApi()
	client := func(resource string) dynamic.ResourceInterface {
		return objects.Resource(coreAPI.WithResource(resource)).Namespace(settings.GetNamespace())
	}
	return &Provider{
		namespace: settings.GetNamespace(), clusterName: settings.GetClusterName(), catalog: config.GetCatalog(), domains: settings.GetFailureDomains(),
		objects: objects, metadata: metadataOnly, secrets: core.Secrets(settings.GetNamespace()), nodes: managedCore.Nodes(),
		clusters: client("clusters"), machines: client("machines"), sets: client("machinesets"), deployments: client("machinedeployments"),
	}, nil
}

// Restart implements provider.Provider, and always fails.
func (p *Provider) Restart(ctx context.Context, name string) error {
	if _, err := p.Get(ctx, name); err != nil {
		return err
	}
	return fmt.Errorf("%w: Cluster API can't restart a machine; replace it instead", errors.ErrUnsupported)
}
