package clusterapi

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// maxNodesCompared bounds the requests for a Cluster object that turns out to be another cluster's.
const maxNodesCompared = 10

// cluster reads the Cluster object. Every call starts here, so that a wrong setting never looks like a lack of Machines.
func (p *Provider) cluster(ctx context.Context) (*object, error) {
	cluster, err := read(ctx, p.clusters, p.clusterName)
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the management cluster doesn't serve %s; check the provider's kubeconfig, and use Cluster API 1.11 or later", coreAPI)
	case err != nil:
		return nil, fmt.Errorf("read Cluster %s/%s: %w", p.namespace, p.clusterName, err)
	case cluster == nil:
		return nil, fmt.Errorf("the management cluster has no Cluster %s/%s; check the provider's namespace, cluster_name and kubeconfig", p.namespace, p.clusterName)
	}
	return cluster, p.verify(ctx, cluster)
}

// activeCluster also fails while the Cluster is paused. `clusterctl move` pauses it, and then copies and removes its objects.
func (p *Provider) activeCluster(ctx context.Context) (*object, error) {
	cluster, err := p.cluster(ctx)
	if err != nil {
		return nil, err
	}
	return cluster, checkNotPaused(cluster)
}

func checkNotPaused(o *object) error {
	if isPaused(o) {
		return fmt.Errorf("%s is paused; Drover goes on once it is resumed", nameOf(o))
	}
	return nil
}

// confirmAbsence fails unless a Machine that was not found is really gone. Before is the Cluster as it was ahead of the search.
func (p *Provider) confirmAbsence(ctx context.Context, before *object) error {
	if err := checkNotPaused(before); err != nil {
		return err
	}
	_, err := p.activeCluster(ctx)
	return err
}

// verify fails if Cluster API sees ready Nodes in the Cluster, and the managed cluster has none of them.
// A Cluster without such a Machine, as with a hosted control plane and no workers, gets the benefit of the doubt.
func (p *Provider) verify(ctx context.Context, cluster *object) error {
	if p.verified.Load() == cluster.GetUID() {
		return nil
	}
	machines, err := p.listMachines(ctx, nil)
	if err != nil {
		return err
	}
	var strangers []string
	for _, machine := range machines {
		name := text(machine.Object, "status.nodeRef.name")
		if !isTrue(&machine, "NodeReady") || isDeleting(&machine) || name == "" || len(strangers) == maxNodesCompared {
			continue
		}
		node, err := p.nodes.Get(ctx, name, metav1.GetOptions{})
		switch {
		case err == nil && node.Spec.ProviderID == text(machine.Object, "spec.providerID"):
			p.verified.Store(cluster.GetUID())
			return nil
		case err != nil && !apierrors.IsNotFound(err):
			return fmt.Errorf("look for the Nodes of %s: %w", nameOf(cluster), err)
		}
		strangers = append(strangers, name)
	}
	if len(strangers) > 0 {
		return fmt.Errorf("%s is another cluster than the one that Drover manages, which lacks its Nodes, such as %s; check the provider's namespace, cluster_name and kubeconfig",
			nameOf(cluster), strangers[0])
	}
	return nil
}

// ofCluster selects the Cluster's objects that have these labels.
func (p *Provider) ofCluster(more labels.Set) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: labels.Merge(more, labels.Set{labelClusterName: p.clusterName}).String()}
}

func (p *Provider) listMachines(ctx context.Context, with labels.Set) ([]object, error) {
	list, err := p.machines.List(ctx, p.ofCluster(with))
	if err != nil {
		return nil, fmt.Errorf("list the Machines in %s: %w", p.namespace, err)
	}
	return list.Items, nil
}
