package provisioner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	// longestLastRead is how old the read before the last one may be when a machine stops.
	longestLastRead  = time.Second
	maxNodeReads     = 3
	loggedFinalizers = 10
)

// delete removes a drained node's machine and only then its Node, whose deletion frees its pods to run elsewhere.
func (p *provisioner) delete(s *loop.Step, n *group.Node) {
	if n.Machine != group.MachineDeleted {
		deleted := p.removeMachine(s, n, "delete the machine", loop.IfNode(n, (*group.Node).ReadyToDelete), func(ctx context.Context, machine *provider.Machine) error {
			if n.MachineLost() && !machine.Stopped && !machine.Preempted {
				return errRunsAfterAll
			}
			if err := p.confirmNotTakenOver(ctx, n); err != nil {
				return err
			}
			if err := p.confirmEmpty(ctx, n); err != nil {
				return err
			}
			return p.Provider.Delete(ctx, n.Name)
		})
		if errors.Is(deleted.Err, errRunsAfterAll) && n.MachineLost() {
			s.Record(n.Name, &v1.MachineFound{})
			return
		}
		if !deleted.Done {
			reportStall(s, n, "its machine can't be deleted", deleted.Err)
			return
		}
		s.Record(n.Name, &v1.MachineDeleted{})
	}
	tokenRemoved, leftovers := p.removeToken(s, n), n.Leftovers.Drained != nil
	if leftovers && !n.Leftovers.Detached {
		return
	}
	if node := p.nodeOf(n); node != nil && node.DeletionTimestamp != nil && len(node.Finalizers) > 0 {
		// The Node has no machine and no pods, so nothing of Drover's has to wait for those controllers.
		if tokenRemoved && !leftovers {
			s.Record(n.Name, &v1.NodeDeleted{Finalizers: node.Finalizers[:min(len(node.Finalizers), loggedFinalizers)]})
		}
	} else if p.deleteNode(s, n) && tokenRemoved && !leftovers {
		s.Record(n.Name, &v1.NodeDeleted{})
	}
}

// checkFinalizingNodes stops naming a Node in status once its finalizers have let it go.
func (p *provisioner) checkFinalizingNodes(s *loop.Step) {
	for _, kept := range s.Group.Finalizing {
		if kube.Own(p.nodes.Get(kept.Name), kept.Identity) == nil {
			s.Record(kept.Name, &v1.NodeFinalized{})
		}
	}
}

// deleteNode reports whether the Node is gone. If the cache has none, it still asks the API server.
func (p *provisioner) deleteNode(s *loop.Step, n *group.Node) bool {
	key, cached, version := loop.Key{Action: "delete the Node", Subject: n.Name}, p.nodeOf(n), ""
	if cached != nil {
		version = string(cached.UID)
	} else if last, running := loop.Recall[struct{}](s, key); last.Done || running {
		return last.Done
	}
	deleted := loop.Do(s, key, version, loop.Unguarded("its machine is deleted, which nothing takes back"), func(ctx context.Context) (err error) {
		node := cached
		if node == nil {
			node, err = kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		}
		if node == nil {
			return err
		}
		return kube.IgnoreNotFound(p.Cluster.DeleteNode(ctx, node))
	})
	reportStall(s, n, "its Node can't be deleted", deleted.Err)
	return false
}

// lostItsCordon reports whether a drained node may have pods again. Its machine then waits for another drain.
func (p *provisioner) lostItsCordon(n *group.Node) bool {
	node := p.nodeOf(n)
	return n.ReliesOnCordon() && node != nil && !node.Spec.Unschedulable
}

// confirmEmpty is the last check before a machine stops, since the cache and the view may both lag. It reads the Node
// before the log, because a new drain is in the log before its cordon is on the Node. If the log is slow, as while one
// NATS server is down, the Node is read again and must not have changed.
func (p *provisioner) confirmEmpty(ctx context.Context, n *group.Node) error {
	if !n.ReliesOnCordon() {
		return loop.CheckGuard(ctx)
	}
	var lastVersion string
	var logReadAt time.Time
	for range maxNodeReads {
		node, err := kube.ReadOwn(ctx, p.Cluster, n.Name, n.Identity())
		if err != nil {
			return err
		}
		if node != nil && !node.Spec.Unschedulable {
			return errors.New("its Node has no cordon, and has to be drained again")
		}
		lookedAt, version := p.loop.Now(), cmp.Or(node, &corev1.Node{}).ResourceVersion
		if version == lastVersion && lookedAt.Sub(logReadAt) < longestLastRead {
			return nil
		}
		if err := loop.CheckGuard(ctx); err != nil {
			return err
		}
		if lastVersion, logReadAt = version, p.loop.Now(); logReadAt.Sub(lookedAt) < longestLastRead {
			return nil
		}
	}
	return errors.New("the log answers too slowly to be sure that the node is still empty; check NATS")
}

// release leaves a machine running, without Drover's tags, taint or token.
func (p *provisioner) release(s *loop.Step, n *group.Node) {
	if _, identifying := loop.Recall[provider.Machine](s, identifyKey(n)); identifying || !p.releaseNode(s, n) || !p.removeToken(s, n) {
		return
	}
	const action = "release the machine"
	var released loop.Outcome[struct{}]
	if groupID := s.Group.ID; n.Adopted() {
		released = loop.Do(s, loop.Key{Action: action, Subject: n.Name}, "", whileReleased(n), func(ctx context.Context) error { return p.untag(ctx, groupID, n) })
	} else {
		released = p.removeMachine(s, n, action, whileReleased(n), func(ctx context.Context, _ *provider.Machine) error { return p.Provider.Release(ctx, n.Name) })
	}
	reportStall(s, n, "its tags can't be removed", released.Err)
	if released.Done {
		s.Record(n.Name, &v1.NodeAbandoned{})
	}
}

func whileReleased(n *group.Node) loop.Guard {
	return loop.IfNode(n, func(latest *group.Node) bool { return latest.Released })
}

// removeMachine deletes or releases the node's own machine, and never another that has taken its name since.
func (p *provisioner) removeMachine(s *loop.Step, n *group.Node, action string, guard loop.Guard, call func(context.Context, *provider.Machine) error) loop.Outcome[struct{}] {
	return loop.Do(s, loop.Key{Action: action, Subject: n.Name}, "", guard, func(ctx context.Context) error {
		machine, err := p.findMachineOf(ctx, n)
		if machine != nil {
			err = call(ctx, machine)
		} else if err == nil {
			err = p.confirmGone(ctx, n)
		}
		if err == nil {
			p.inventory.markRemoved(n.Name)
		}
		return err
	})
}

// deleteOrphanNodes removes each Node that a kubelet registered as its machine was being deleted.
// The Nodes of an abandoned group are no longer Drover's.
func (p *provisioner) deleteOrphanNodes(s *loop.Step, listed groupMachines) {
	g := s.Group
	if g.Deletion.GetAbandon() {
		return
	}
	for _, name := range p.nonMemberNodes(s) {
		if node := p.nodes.Get(name); node != nil && node.DeletionTimestamp == nil && madeFor(g, node) && !listed.has(node.Name) {
			// A deleted group is looked at again only if it asks to be.
			s.WakeAt(s.Now.Add(p.limits.GetPollInterval().AsDuration()))
			stillOrphan := loop.IfGroup(func(latest *group.Group) bool { return latest.Node(name) == nil && !latest.Deletion.GetAbandon() })
			loop.Do(s, loop.Key{Action: "delete the orphan Node", Subject: node.Name}, fmt.Sprint(node.UID, listed.version(), kube.KubeletReports(node)), stillOrphan, func(ctx context.Context) error {
				return p.deleteIfOrphan(ctx, g.ID, node)
			})
		}
	}
}

// nonMemberNodes returns the names of Nodes that look like the group's, and are none of its nodes.
func (p *provisioner) nonMemberNodes(s *loop.Step) []string {
	return s.NonMembers(func() (names []string) {
		for _, node := range p.nodes.Indexed(s.Group.NodePrefix) {
			names = append(names, node.Name)
		}
		return names
	})
}

// madeFor reports whether the Node is of a machine that Drover created for the group. An adopted Node may well have none.
func madeFor(g *group.Group, node *corev1.Node) bool {
	return node.Labels[kube.LabelGroupID] == g.ID && kube.NodePrefix(node.Name) == g.NodePrefix && !kube.MarkedAdopted(node, g)
}

func (p *provisioner) deleteIfOrphan(ctx context.Context, groupID string, node *corev1.Node) error {
	if machine, err := p.findMachineOfNode(ctx, groupID, node); machine != nil || err != nil {
		return err
	}
	if live, err := p.Cluster.GetNode(ctx, node.Name); err != nil || kube.KubeletReports(live) {
		return kube.IgnoreNotFound(err)
	}
	p.loop.Logger().InfoContext(ctx, "deleting a Node whose machine is gone", "node", node.Name)
	return kube.IgnoreNotFound(p.Cluster.DeleteNode(ctx, node))
}
