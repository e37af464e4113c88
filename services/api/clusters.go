package api

import (
	"context"
	"fmt"

	"connectrpc.com/connect"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/preflight"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// kubeOf returns a cluster's Kubernetes, unless the api's kubeconfig leads to another than the log has.
func (s *server) kubeOf(ctx context.Context, cluster string) (kube.Cluster, error) {
	reached := s.Clusters[cluster].Kube
	uid, err := reached.UID(ctx)
	if err != nil {
		return nil, err
	}
	if err := preflight.CheckUID(s.View, cluster, uid); err != nil {
		return nil, fmt.Errorf("the api can't use Kubernetes: %w", err)
	}
	return reached, nil
}

// AcceptCluster commits to one group after the other. The services wait until all have the UID, so a call that fails half
// way can be repeated.
func (s *server) AcceptCluster(ctx context.Context, request *v1.AcceptClusterRequest) (*v1.AcceptClusterResponse, error) {
	cluster, err := s.cluster(ctx, request.GetParentId())
	if err != nil {
		return nil, err
	}
	name, uid := cluster.Config.GetName(), request.GetClusterUid()
	if uid == "" {
		return nil, errorf(connect.CodeInvalidArgument, "cluster_uid is required; `drover describe` of any of the cluster's groups shows the one that the services see")
	}
	nodes := map[string]*corev1.Node{}
	if err := cluster.Kube.EachNode(ctx, func(node *corev1.Node) { nodes[node.Name] = kube.NodeRule.Trim(node) }); err != nil {
		return nil, fmt.Errorf("list the Nodes: %w", err)
	}
	if seen, err := cluster.Kube.UID(ctx); err != nil {
		return nil, err
	} else if seen != uid {
		return nil, admission.Refuse("the api sees the UID %s for cluster %s, and not %.80q; give every service the same kubeconfig", seen, name, uid)
	}
	response := &v1.AcceptClusterResponse{}
	// The deleted groups come last, since the services wait only for the others.
	for _, entry := range append(sortedByName(s.live(name)), sortedByName(preflight.DeletedElsewhere(s.View, name, uid))...) {
		if entry.Broken != nil || entry.Group.ClusterUID == uid {
			continue
		}
		accepted := acceptance(entry.Group, uid, nodes)
		if !request.GetDryRun() {
			if _, err := s.commitByIDIncludingDeleted(ctx, entry.ID, func(g *group.Group) (proposal, error) {
				accepted = acceptance(g, uid, nodes)
				return proposeIf(g.ClusterUID != uid, "", accepted)
			}); err != nil {
				return nil, errPartlyApplied(err, entry.Group.Name, len(response.GetItems()))
			}
		}
		if entry.Group.Deleted && len(entry.Group.Strays) == 0 {
			continue
		}
		response.Items = append(response.Items, &v1.AcceptedGroup{
			Id: entry.ID, Name: entry.Group.Name, Deleted: entry.Group.Deleted,
			ReplacedNodes: accepted.GetNodes(), SweptStrays: straysWithoutNode(entry.Group, nodes),
		})
	}
	return response, nil
}

func straysWithoutNode(g *group.Group, nodes map[string]*corev1.Node) (names []string) {
	for _, stray := range g.Strays {
		if nodes[stray.Name] == nil {
			names = append(names, stray.Name)
		}
	}
	return names
}

func acceptance(g *group.Group, uid string, nodes map[string]*corev1.Node) *v1.ClusterAccepted {
	accepted := &v1.ClusterAccepted{ClusterUid: uid}
	for _, n := range g.Nodes {
		if n.ExpectsNode() && !n.Released && kube.Own(nodes[n.Name], n.Identity()) == nil {
			accepted.Nodes = append(accepted.Nodes, n.Name)
		}
	}
	return accepted
}
