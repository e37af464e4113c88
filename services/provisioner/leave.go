package provisioner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// takenOver reports whether another Node has an adopted node's name. Its machine is then not Drover's to delete: it may
// have registered again in a way that Drover can't recognise, and nothing has drained that Node.
func takenOver(n *group.Node, named *corev1.Node) bool {
	return n.Adopted() && n.Machine != group.MachineDeleted && named != nil && kube.Own(named, n.Identity()) == nil
}

// confirmNotTakenOver asks the API server, since the cache may lag.
func (p *provisioner) confirmNotTakenOver(ctx context.Context, n *group.Node) error {
	if !n.Adopted() {
		return nil
	}
	named, err := p.Cluster.GetNode(ctx, n.Name)
	if err == nil && takenOver(n, named) {
		return errors.New("another Node has registered under its name")
	}
	return kube.IgnoreNotFound(err)
}

// leaveToOwner ends a drained node that Drover may not delete. Its Node stays cordoned, with an annotation for its owner.
func (p *provisioner) leaveToOwner(s *loop.Step, n *group.Node) {
	g := s.Group
	left := loop.Await(s, metadataKey(n), "left to its owner", loop.IfNode(n, (*group.Node).ReadyToDelete), func(ctx context.Context) (*v1.NodeLeftToOwner, error) {
		if err := p.confirmEmpty(ctx, n); err != nil {
			return nil, err
		}
		if err := p.untag(ctx, g.ID, n); err != nil {
			return nil, err
		}
		node, err := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		if err != nil {
			return nil, err
		}
		return &v1.NodeLeftToOwner{Gone: node == nil}, kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
			kube.RemoveTaints(node, steeringTaint)
			kube.HandOverCordon(node)
			markReleased(node, fmt.Sprintf("Group %s has drained this node, and does not manage its machine: %s.", g.Name, group.AdviceForOwner))
		})
	})
	reportStall(s, n, "it can't be left to its owner", left.Err)
	if left.Done {
		s.Record(n.Name, left.Value)
	}
}

// untag releases an adopted node's machine. It goes by the tags, since the log may not have heard of them yet.
func (p *provisioner) untag(ctx context.Context, groupID string, n *group.Node) error {
	machine, err := p.findOwn(ctx, groupID, n.Name)
	if machine != nil {
		err = p.Provider.Release(ctx, n.Name)
	}
	if err == nil {
		p.inventory.markRemoved(n.Name)
	}
	return err
}

func markReleased(node *corev1.Node, word string) {
	kube.UnmarkAdopted(node)
	metav1.SetMetaDataAnnotation(&node.ObjectMeta, kube.AnnotationReleased, word)
}

// checkLeftNodes stops naming a Node in status once its owner has deleted or uncordoned it.
func (p *provisioner) checkLeftNodes(s *loop.Step) {
	for _, left := range s.Group.Adoption.AwaitingOwner {
		node := kube.Own(p.nodes.Get(left.Name), left.Identity)
		switch {
		case node != nil && node.Spec.Unschedulable:
		case node != nil && metav1.HasAnnotation(node.ObjectMeta, kube.AnnotationCordon):
			stillLeft := loop.IfGroup(func(latest *group.Group) bool { return slices.Contains(latest.Adoption.AwaitingOwner, left) })
			loop.Do(s, loop.Key{Action: "return the Node to load balancers", Subject: left.Name}, node.ResourceVersion, stillLeft, func(ctx context.Context) error {
				return kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) {
					if !node.Spec.Unschedulable {
						kube.LiftCordon(node)
					}
				})
			})
		case !s.Group.Deleted:
			s.Record(left.Name, &v1.OwnerTookOver{})
		}
	}
}
