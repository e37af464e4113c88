package kube

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// LabelProject names the namespace that owns a Node. It is also the key of the Node's taint.
const LabelProject = "drover.dev/project"

// PolicyLag is the time that a written or deleted policy is given to take effect. Each API server takes in such
// changes once a second, and does not say when it has.
const PolicyLag = 2 * time.Second

// TenancyTaint returns the taint of a project's Nodes. Its effect evicts nothing.
func TenancyTaint(project string) corev1.Taint {
	return corev1.Taint{Key: LabelProject, Value: project, Effect: corev1.TaintEffectNoSchedule}
}

// TenancyPolicies is the part of a Cluster that keeps pods off other projects' nodes. A group has at most one policy.
type TenancyPolicies interface {
	// WatchTenancy passes on the group id of each policy that exists, and then of each that anybody changes or deletes,
	// until ctx ends. Unlike other watches it fails if the policies can't be read, because not every Drover may.
	// Changed must not block or call the Cluster.
	WatchTenancy(ctx context.Context, changed func(groupID string)) error
	// PutTenancy reads the group's policy live, and writes it if it is missing or differs.
	// It fails if another installation has labelled the policy as its own.
	PutTenancy(ctx context.Context, policy TenancyPolicy) error
	// DeleteTenancy deletes the group's policy, unless there is none or it is another installation's.
	DeleteTenancy(ctx context.Context, installation, groupID string) error
}

// TenancyPolicy says whose pods may be put on a group's nodes. It has no bearing on pods that are there already.
type TenancyPolicy struct {
	Installation string `json:"installation"`
	GroupID      string `json:"groupId"`
	Group        string `json:"group"`
	NodePrefix   string `json:"nodePrefix"`
	Project      string `json:"project"`
	// Adopted are the names of the group's nodes that lack its prefix.
	Adopted []string `json:"adopted,omitempty"`
	// Namespaces are all that are admitted, the system's too. There is at least one.
	Namespaces []string `json:"namespaces"`
}

// Refuses reports whether the policy keeps a pod of this namespace off this node.
func (p TenancyPolicy) Refuses(namespace, nodeName string) bool {
	ofGroup := nodeName != p.NodePrefix && NodePrefix(nodeName) == p.NodePrefix || slices.Contains(p.Adopted, nodeName)
	return ofGroup && !slices.Contains(p.Namespaces, namespace)
}

// Refusal is what the owner of a refused pod is told.
func (p TenancyPolicy) Refusal() string {
	return fmt.Sprintf("the nodes of group %q belong to project %q; run the pod on other nodes, "+
		"or have its namespace added to the group's share_settings", p.Group, p.Project)
}
