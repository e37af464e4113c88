package clusterapi

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
)

// setLabels say that a Machine has a MachineSet. Its other labels stay, since Cluster API copies some of them to the Node.
var setLabels = []string{
	"cluster.x-k8s.io/set-name", "cluster.x-k8s.io/deployment-name", "machine-template-hash", "topology.cluster.x-k8s.io/owned", labelTopology,
}

func (p *Provider) listSets(ctx context.Context) ([]object, error) {
	list, err := p.sets.List(ctx, p.ofCluster(nil))
	if err != nil {
		return nil, fmt.Errorf("list the MachineSets in %s: %w", p.namespace, err)
	}
	return list.Items, nil
}

func replicasOf(o *object) int64 {
	replicas, _, _ := unstructured.NestedInt64(o.Object, "spec", "replicas")
	return replicas
}

// selectorOf leaves out matchExpressions, so it may match more than the MachineSet does, and never less.
func selectorOf(set *object) labels.Selector {
	required, _, _ := unstructured.NestedStringMap(set.Object, "spec", "selector", "matchLabels")
	return labels.SelectorFromSet(required)
}

// leaveSet removes all that ties a Machine to its MachineSet.
func leaveSet(machine, set *object) {
	machine.SetOwnerReferences(otherOwners(machine))
	removeMetadata(machine, "labels", setLabels...)
	if selector := selectorOf(set); selector.Matches(labels.Set(machine.GetLabels())) {
		requirements, _ := selector.Requirements()
		for _, requirement := range requirements {
			if key := requirement.Key(); key != labelClusterName {
				removeMetadata(machine, "labels", key)
			}
		}
	}
}

// otherOwners returns a Machine's owners, but for its MachineSet and its Cluster.
func otherOwners(machine *object) (owners []metav1.OwnerReference) {
	for _, owner := range machine.GetOwnerReferences() {
		if owner.Kind != "MachineSet" && owner.Kind != "Cluster" {
			owners = append(owners, owner)
		}
	}
	return owners
}

// countMachines counts those of a MachineSet that are not being deleted.
func (p *Provider) countMachines(ctx context.Context, set *object) (count int64, err error) {
	list, err := p.metadata.Resource(coreAPI.WithResource("machines")).Namespace(p.namespace).List(ctx, metav1.ListOptions{LabelSelector: selectorOf(set).String()})
	if err != nil {
		return 0, fmt.Errorf("list the Machines of %s: %w", nameOf(set), err)
	}
	for _, machine := range list.Items {
		if metav1.IsControlledBy(&machine, set) && machine.DeletionTimestamp == nil {
			count++
		}
	}
	return count, nil
}

// checkCanShrink fails unless one replica less would mean just that: nothing makes it again, and no other Machine is deleted.
// Top is the MachineDeployment, or the MachineSet if that has none.
func (p *Provider) checkCanShrink(ctx context.Context, cluster, top *object, setName string) error {
	switch {
	case isDeleting(top):
		return fmt.Errorf("%s is being deleted, and its Machines with it", nameOf(top))
	case hasAnnotation(top, "cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size"):
		return fmt.Errorf("%s is scaled by Cluster Autoscaler, which would undo the adoption; remove its annotations cluster-api-autoscaler-node-group-min-size and -max-size", nameOf(top))
	}
	for _, entry := range items(cluster, "spec.topology.workers.machineDeployments") {
		if entry["name"] == top.GetLabels()[labelTopology] && entry["replicas"] != nil {
			return fmt.Errorf("the Cluster's topology sets the replicas of %s, and would undo the adoption; follow \"ClusterClass\" in docs/provider-cluster-api.md", nameOf(top))
		}
	}
	sets, err := p.listSets(ctx)
	if err != nil {
		return err
	}
	for _, set := range sets {
		var want int64
		if set.GetName() == setName {
			want = replicasOf(top)
		} else if !metav1.IsControlledBy(&set, top) {
			continue
		}
		count, err := p.countMachines(ctx, &set)
		if err != nil {
			return err
		}
		if replicasOf(&set) != want || count > want {
			return fmt.Errorf("%s is rolling out or scaling; the adoption goes on once that has ended", nameOf(top))
		}
	}
	return nil
}
