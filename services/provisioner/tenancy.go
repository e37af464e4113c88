package provisioner

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// enforceTenancy makes the cluster enforce the group's tenancy, and reports whether machines may be created.
func (p *provisioner) enforceTenancy(s *loop.Step) bool {
	g, wanted := s.Group, s.Group.Tenancy()
	unsettled := g.TenancyPending() || g.TenancyError != ""
	policy := p.keepPolicy(s)
	inForce := policy.Done && (!unsettled || !s.Before(policy.Value))

	marked, err := false, policy.Err
	// Without the taint, the scheduler would send pods to nodes that a policy still refuses them.
	if wanted.Project != "" || inForce {
		nodes := s.Nodes()
		// Look at every node, because an earlier decision may have left their taints until the policy was deleted.
		if unsettled || wanted.Project == "" && p.policies.changesOf(g.ID) > 0 {
			nodes = g.Nodes
		}
		var markErr error
		marked, markErr = p.syncProject(s, nodes, wanted.Project)
		err = cmp.Or(err, markErr)
	}
	switch {
	case g.Deleted:
	case err != nil && g.TenancyError == "":
		s.Record("", &v1.TenancyFailed{Message: group.ShortError(err)})
	case unsettled && inForce && marked:
		s.Record("", &v1.TenancyEnforced{Project: wanted.Project, Namespaces: wanted.Namespaces})
	}
	return inForce && !unsettled
}

// keepPolicy writes or deletes the group's policy, and does so again after each change that the watch has seen.
// The outcome's value is the time from which the cluster acts on it.
func (p *provisioner) keepPolicy(s *loop.Step) loop.Outcome[time.Time] {
	g, key := s.Group, loop.Key{Action: "keep the tenancy policy", Subject: s.Group.ID}
	changes := p.policies.changesOf(g.ID)
	if p.needsPolicy(g) {
		policy := p.policyOf(g)
		samePolicy := loop.IfGroup(func(latest *group.Group) bool {
			return p.needsPolicy(latest) && reflect.DeepEqual(p.policyOf(latest), policy)
		})
		return loop.Await(s, key, fmt.Sprint(changes, policy), samePolicy, func(ctx context.Context) (time.Time, error) {
			err := p.watchPolicies(ctx)
			if err == nil {
				err = loop.CheckGuard(ctx)
			}
			if err == nil {
				err = p.Cluster.PutTenancy(ctx, policy)
			}
			return p.loop.Now().Add(kube.PolicyLag), err
		})
	}
	if changes == 0 && (g.Deleted || len(g.Enforced.Namespaces) == 0) {
		return loop.Outcome[time.Time]{Done: true}
	}
	stillOpen := loop.IfGroup(func(latest *group.Group) bool { return !p.needsPolicy(latest) })
	return loop.Await(s, key, fmt.Sprint(changes), stillOpen, func(ctx context.Context) (time.Time, error) {
		err := p.Cluster.DeleteTenancy(ctx, p.Installation, g.ID)
		return p.loop.Now().Add(kube.PolicyLag), err
	})
}

// needsPolicy keeps a deleted group's policy until its last Node is gone, unless the Nodes were abandoned.
func (p *provisioner) needsPolicy(g *group.Group) bool {
	ofGroup := func(node *corev1.Node) bool { return node.Labels[kube.LabelGroupID] == g.ID }
	return len(g.Tenancy().Namespaces) > 0 &&
		(!g.Deleted || !g.Deletion.GetAbandon() && slices.ContainsFunc(p.nodes.Indexed(g.NodePrefix), ofGroup))
}

func (p *provisioner) policyOf(g *group.Group) kube.TenancyPolicy {
	tenancy := g.Tenancy()
	admitted := slices.Concat(tenancy.Namespaces, p.Config.GetSystemNamespaces())
	slices.Sort(admitted)
	var adopted []string
	for _, n := range g.Select(func(n *group.Node) bool { return n.Adopted() && !n.Unconfirmed }) {
		adopted = append(adopted, n.Name)
	}
	return kube.TenancyPolicy{
		Installation: p.Installation, GroupID: g.ID, Group: g.Name, NodePrefix: g.NodePrefix, Adopted: adopted,
		Project: tenancy.Project, Namespaces: slices.Compact(admitted),
	}
}

// syncProject gives the nodes' Nodes the project's taint and label, or takes them off, and reports whether all are so.
func (p *provisioner) syncProject(s *loop.Step, nodes []*group.Node, project string) (marked bool, err error) {
	marked = true
	for _, n := range nodes {
		node := p.nodeOf(n)
		if node == nil || n.Released || n.Unconfirmed || hasProject(node, project) {
			continue
		}
		sameProject := loop.IfGroupAndNode(n, func(g *group.Group, latest *group.Node) bool {
			return g.Tenancy().Project == project && !latest.Released
		})
		edited := loop.Do(s, loop.Key{Action: "mark the Node's project", Subject: n.Name}, project+" "+node.ResourceVersion, sameProject, func(ctx context.Context) error {
			return kube.EditNode(ctx, p.Cluster, node, func(node *corev1.Node) { setProject(node, project) })
		})
		marked = marked && edited.Done
		if err == nil && edited.Err != nil {
			err = fmt.Errorf("the taints of Node %s can't be changed: %w", n.Name, edited.Err)
		}
	}
	return marked, err
}

func hasProject(node *corev1.Node, project string) bool {
	label, labelled := node.Labels[kube.LabelProject]
	wanted := kube.TenancyTaint(project)
	at := slices.IndexFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.MatchTaint(&wanted) })
	if project == "" {
		return !labelled && at < 0
	}
	return label == project && at >= 0 && node.Spec.Taints[at].Value == project
}

func setProject(node *corev1.Node, project string) {
	kube.RemoveTaints(node, kube.TenancyTaint(project))
	delete(node.Labels, kube.LabelProject)
	if project != "" {
		node.Spec.Taints = append(node.Spec.Taints, kube.TenancyTaint(project))
		metav1.SetMetaDataLabel(&node.ObjectMeta, kube.LabelProject, project)
	}
}

// tenancyTaints returns what a new node of the group registers with.
func tenancyTaints(g *group.Group) []*v1.NodeTaint {
	if project := g.Tenancy().Project; project != "" {
		return []*v1.NodeTaint{{Key: kube.LabelProject, Value: project, Effect: v1.NodeTaint_NO_SCHEDULE}}
	}
	return nil
}
