package memory

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/kube"
)

// tenancy stands for a ValidatingAdmissionPolicy and its binding. Its name is its group's id.
type tenancy struct {
	metav1.ObjectMeta `json:"metadata"`
	Policy            kube.TenancyPolicy `json:"policy"`
}

var tenancyRule = kube.CacheRule[*tenancy]{Trim: func(t *tenancy) *tenancy { return t }, Index: (*tenancy).GetName}

// TenancyPolicies returns all policies, by group id. They must not be changed.
func (c *Cluster) TenancyPolicies() []kube.TenancyPolicy {
	c.mu.Lock()
	defer c.mu.Unlock()
	var policies []kube.TenancyPolicy
	for _, t := range sortedValues(c.tenancyTable.objects) {
		policies = append(policies, t.Policy)
	}
	return policies
}

// WatchTenancy implements kube.Cluster.
func (c *Cluster) WatchTenancy(ctx context.Context, changed func(groupID string)) error {
	_, err := c.tenancyTable.watch(ctx, tenancyRule, func(before, after *tenancy) { changed(cmp.Or(after, before).Name) })
	return err
}

// PutTenancy implements kube.Cluster. The policy takes effect at once.
func (c *Cluster) PutTenancy(ctx context.Context, policy kube.TenancyPolicy) error {
	policy.Namespaces = slices.Clone(policy.Namespaces)
	return c.call(ctx, func() error {
		next := &tenancy{ObjectMeta: metav1.ObjectMeta{Name: policy.GroupID}, Policy: policy}
		switch stored := c.tenancyTable.objects[next.Name]; {
		case stored == nil:
		case stored.Policy.Installation != policy.Installation:
			return fmt.Errorf("the policy of %s is installation %q's", next.Name, stored.Policy.Installation)
		case reflect.DeepEqual(stored.Policy, policy):
			return nil
		}
		c.tenancyTable.put(next)
		c.journal(entry{Tenancy: next})
		c.reviewTenancy()
		return nil
	})
}

// DeleteTenancy implements kube.Cluster.
func (c *Cluster) DeleteTenancy(ctx context.Context, installation, groupID string) error {
	return c.call(ctx, func() error {
		if stored := c.tenancyTable.objects[groupID]; stored != nil && stored.Policy.Installation == installation {
			c.tenancyTable.remove(groupID)
			c.journal(entry{DeletedTenancy: groupID})
			c.reviewTenancy()
		}
		return nil
	})
}

// reviewTenancy has the controllers try again whatever a policy may have refused.
func (c *Cluster) reviewTenancy() {
	for _, n := range sortedValues(c.nodes) {
		c.nodeChanged(n)
	}
	for _, d := range sortedValues(c.deployments) {
		c.work.deployments.add(d)
	}
	for _, d := range sortedValues(c.daemonSets) {
		c.placeEverywhere(d)
	}
}

// refusingPolicy returns the policy that keeps a namespace's pods off a node, or nil.
func (c *Cluster) refusingPolicy(namespace, nodeName string) *kube.TenancyPolicy {
	for _, t := range c.tenancyTable.objects {
		if t.Policy.Refuses(namespace, nodeName) {
			return &t.Policy
		}
	}
	return nil
}

// admits reports whether the pod may be created with the node name that it has.
func (c *Cluster) admits(pod *corev1.Pod) bool {
	return c.refusingPolicy(pod.Namespace, pod.Spec.NodeName) == nil
}

// checkManifests refuses manifests that go past a limit, or that would create a pod on another project's node.
func (c *Cluster) checkManifests(objects []manifest) error {
	for _, m := range objects {
		next, isPod := m.object.(*corev1.Pod)
		if !isPod || c.admits(next) {
			continue
		}
		if p := c.pods[keyOf(next)]; p == nil || p.terminating() || !equality.Semantic.DeepEqual(next.Spec, p.Spec) {
			refusal := c.refusingPolicy(next.Namespace, next.Spec.NodeName).Refusal()
			return apierrors.NewForbidden(corev1.Resource("pods"), next.Name, printable(refusal))
		}
	}
	return c.checkLimits(objects)
}
