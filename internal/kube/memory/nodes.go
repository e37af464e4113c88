package memory

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
)

// node is what the cluster knows under one node name.
type node struct {
	name string
	// object is nil if pods name the node, but no Node is registered.
	object *corev1.Node
	ready  bool
	// fit is the node in the scheduler's model, and allocatable what it would have free without pods.
	fit         pods.Node
	allocatable pods.Amounts

	pods           orderedSet[*pod]
	waitingDaemons orderedSet[*pod]
	// changedAt is the scheduler's clock when the Node or its load last changed.
	changedAt uint64
	events    []*corev1.Event
}

// Nodes returns all Nodes, by name. They must not be changed.
func (c *Cluster) Nodes() []*corev1.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	return sortedValues(c.nodeTable.objects)
}

// GetNode implements kube.Cluster.
func (c *Cluster) GetNode(ctx context.Context, name string) (found *corev1.Node, err error) {
	err = c.call(ctx, func() error {
		found, err = c.findNode(name)
		return err
	})
	return found, err
}

// CreateNode implements kube.Cluster. The Node is ready at once, unless it comes with a Ready condition.
func (c *Cluster) CreateNode(ctx context.Context, node *corev1.Node) error {
	return c.call(ctx, func() error {
		if c.nodeTable.objects[node.Name] != nil {
			return apierrors.NewAlreadyExists(corev1.Resource("nodes"), node.Name)
		}
		next := node.DeepCopy()
		next.Namespace, next.UID = "", ""
		reportStatus(next)
		return c.writeNode(next)
	})
}

// PatchNode implements kube.Cluster.
func (c *Cluster) PatchNode(ctx context.Context, before, after *corev1.Node) error {
	patch, err := kube.NodePatch(before, after)
	if err != nil {
		return err
	}
	return c.call(ctx, func() error {
		stored, err := c.findUnchangedNode(before)
		if err != nil {
			return err
		}
		next := &corev1.Node{}
		if err := applyPatch(&corev1.Node{ObjectMeta: stored.ObjectMeta, Spec: stored.Spec}, patch, next); err != nil {
			return fmt.Errorf("patch Node %s: %w", before.Name, err)
		}
		next.Status = stored.Status
		return c.writeNode(next)
	})
}

var errChanged = errors.New("it has changed since it was read")

func applyPatch(stored any, patch []byte, into any) error {
	document, err := json.Marshal(stored)
	if err != nil {
		return err
	}
	if document, err = jsonpatch.MergePatch(document, patch); err != nil {
		return err
	}
	return json.Unmarshal(document, into)
}

// ReportNodeStatus implements kube.Cluster.
func (c *Cluster) ReportNodeStatus(ctx context.Context, node *corev1.Node) error {
	return c.call(ctx, func() error {
		stored, err := c.findUnchangedNode(node)
		if err != nil {
			return err
		}
		next := stored.DeepCopy()
		next.Status = *node.Status.DeepCopy()
		return c.writeNode(next)
	})
}

// UpdateNode changes any part of a Node but its identity. The kubelet leaves the status as edit sets it.
// Edit must not call the Cluster.
func (c *Cluster) UpdateNode(name string, edit func(*corev1.Node)) error {
	return c.do(func() error {
		stored, err := c.findNode(name)
		if err != nil {
			return err
		}
		next := stored.DeepCopy()
		edit(next)
		inherit(next, stored)
		return c.writeNode(next.DeepCopy())
	})
}

// DeleteNode implements kube.Cluster. The Node's pods go with it at once, unless it has a finalizer.
func (c *Cluster) DeleteNode(ctx context.Context, node *corev1.Node) error {
	return c.call(ctx, func() error {
		stored, err := c.findNode(node.Name)
		if err != nil {
			return err
		}
		if err := checkUID("nodes", stored, node); err != nil {
			return err
		}
		next := stored.DeepCopy()
		next.DeletionTimestamp = cmp.Or(next.DeletionTimestamp, new(now()))
		return c.writeNode(next)
	})
}

func (c *Cluster) findNode(name string) (*corev1.Node, error) {
	if stored := c.nodeTable.objects[name]; stored != nil {
		return stored, nil
	}
	return nil, apierrors.NewNotFound(corev1.Resource("nodes"), name)
}

func (c *Cluster) findUnchangedNode(read *corev1.Node) (*corev1.Node, error) {
	stored, err := c.findNode(read.Name)
	if err == nil && stored.ResourceVersion != read.ResourceVersion {
		return nil, apierrors.NewConflict(corev1.Resource("nodes"), read.Name, errChanged)
	}
	return stored, err
}

func (c *Cluster) writeNode(next *corev1.Node) error {
	if next.DeletionTimestamp != nil && len(next.Finalizers) == 0 && c.nodeTable.objects[next.Name] != nil {
		c.removeNode(c.nodes[next.Name])
		return nil
	}
	if problems := validateNode(next); len(problems) > 0 {
		return apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("Node").GroupKind(), next.Name, problems)
	}
	if equality.Semantic.DeepEqual(next, c.nodeTable.objects[next.Name]) {
		return nil
	}
	c.nodeTable.put(next)
	c.journal(entry{Node: next})
	c.trackNode(next)
	return nil
}

func (c *Cluster) trackNode(object *corev1.Node) {
	n := c.node(object.Name)
	if n.object != nil {
		c.scheduler.model.countNode(n, -1)
	}
	n.object = object
	n.ready = kube.ReadyCondition(object).Status == corev1.ConditionTrue
	c.scheduler.model.countNode(n, +1)
	c.nodeChanged(n)
	c.reviewNode(n)
}

func (c *Cluster) removeNode(n *node) {
	c.nodeTable.remove(n.name)
	c.journal(entry{DeletedNode: n.name})
	if n.object != nil {
		c.scheduler.model.countNode(n, -1)
	}
	n.object, n.ready = nil, false
	c.nodeRemoved(n)
	c.reviewNode(n)
	for _, p := range n.pods.items() {
		c.deletePod(p, new(int64(0)))
	}
	c.releaseNode(n)
}

// reviewNode has the controllers look at all that runs, or should run, on a node.
func (c *Cluster) reviewNode(n *node) {
	for _, p := range n.pods.items() {
		c.work.pods.add(p)
	}
	for _, d := range sortedValues(c.daemonSets) {
		c.work.placements.add(placement{d, n.name})
	}
}

func (c *Cluster) node(name string) *node {
	if c.nodes[name] == nil {
		c.nodes[name] = &node{name: name}
	}
	return c.nodes[name]
}

// releaseNode forgets a name that neither a Node nor a pod uses any more.
func (c *Cluster) releaseNode(n *node) {
	if n.object == nil && n.pods.len() == 0 && n.waitingDaemons.len() == 0 {
		delete(c.nodes, n.name)
	}
}
