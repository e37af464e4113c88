package group

import (
	"errors"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// InOtherCluster reports whether the log has the group in another cluster than the one with this UID. An empty UID is that
// of a service which doesn't work with Kubernetes.
func (g *Group) InOtherCluster(uid string) bool {
	return uid != "" && g.ClusterUID != "" && g.ClusterUID != uid
}

// ExpectsNode reports whether the cluster should have a Node for the node.
func (n *Node) ExpectsNode() bool {
	return n.Joined && n.Machine == MachineRunning && !n.ReadyToDelete()
}

// clusterAccepted names the nodes for replacement, since the repair brake would otherwise hold them for good.
func (d *Draft) clusterAccepted(e *v1.ClusterAccepted) error {
	if e.GetClusterUid() == "" {
		return errors.New("the cluster's UID is missing")
	}
	d.ClusterUID = e.GetClusterUid()
	// Each stray gets the whole grace period to join the new cluster.
	for i := range d.Strays {
		d.Strays[i].Since = d.now
	}
	if d.Deleted {
		return nil
	}
	for _, name := range e.GetNodes() {
		n := d.Node(name)
		if n == nil {
			return errors.New("the group has no node " + name)
		}
		d.edit(n, d.requestReplacement)
	}
	if len(e.GetNodes()) == 0 || d.Deleting() {
		d.finishedOperation(e, nil)
	} else {
		d.startOperation(e, nil)
	}
	return nil
}
