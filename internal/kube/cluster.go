// Package kube is Drover's port to Kubernetes: only the calls that it needs.
package kube

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// ErrRefusedByBudget is wrapped by the error of an eviction that a PodDisruptionBudget does not allow now.
var ErrRefusedByBudget = errors.New("refused by a disruption budget")

// Cluster is one Kubernetes cluster. Other errors than ErrRefusedByBudget are those of k8s.io/apimachinery's
// api/errors. Objects that a Cluster hands out are shared, and must not be changed.
//
// Each Watch method blocks until its cache has synced, however long the cluster is away, and fails only when ctx
// ends. The cache is kept up to date until then. It holds only the fields that Drover reads.
type Cluster interface {
	TenancyPolicies
	Lister
	Contact
	LogMarks
	Jobs

	// Now returns the time by the control plane's clock. It makes no request.
	Now() time.Time

	// Version returns the control plane's version as MAJOR.MINOR.
	Version(ctx context.Context) (string, error)

	// WatchNodes indexes Nodes by GroupPrefix, which the nodes of one group share.
	WatchNodes(ctx context.Context, changed Handler[*corev1.Node]) (Cache[*corev1.Node], error)
	// WatchPods indexes pods by the name of their node.
	WatchPods(ctx context.Context, changed Handler[*corev1.Pod]) (Cache[*corev1.Pod], error)
	// WatchBudgets indexes budgets by namespace.
	WatchBudgets(ctx context.Context, changed Handler[*policyv1.PodDisruptionBudget]) (Cache[*policyv1.PodDisruptionBudget], error)
	// WatchAttachments indexes attachments by the name of their node.
	WatchAttachments(ctx context.Context, changed Handler[*storagev1.VolumeAttachment]) (Cache[*storagev1.VolumeAttachment], error)
	// WatchClaims indexes claims by namespace.
	WatchClaims(ctx context.Context, changed Handler[*corev1.PersistentVolumeClaim]) (Cache[*corev1.PersistentVolumeClaim], error)
	// WatchScheduling watches what the autoscaler needs beside Nodes and budgets. OtherChanged hears of all but pods.
	WatchScheduling(ctx context.Context, podChanged Handler[*corev1.Pod], otherChanged func()) (Scheduling, error)
	// WatchWorkloads watches what the drainer needs beside Nodes, pods, budgets, claims and attachments.
	WatchWorkloads(ctx context.Context, controllerChanged, volumeChanged func()) (Workloads, error)

	// GetNode reads a whole Node, live.
	GetNode(ctx context.Context, name string) (*corev1.Node, error)
	// CreateNode registers a Node with its status, as a kubelet does.
	CreateNode(ctx context.Context, node *corev1.Node) error
	// ReportNodeStatus replaces the status of a Node that GetNode returned, as a kubelet does. It fails with a
	// conflict unless the Node is still at that resource version.
	ReportNodeStatus(ctx context.Context, node *corev1.Node) error
	// PatchNode writes the difference between before and after in labels, annotations, taints and unschedulable.
	// It fails with a conflict unless the Node is still at before's resource version.
	PatchNode(ctx context.Context, before, after *corev1.Node) error
	// DeleteNode deletes the Node if it still has this UID, and fails with a conflict if it has another.
	DeleteNode(ctx context.Context, node *corev1.Node) error

	// ListPods reads the pods of one node, live.
	ListPods(ctx context.Context, nodeName string) ([]*corev1.Pod, error)
	// GetPod reads a whole pod, live.
	GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error)
	// EvictPod asks the Eviction API once, for the pod with this UID. A nil grace means the pod's own.
	EvictPod(ctx context.Context, pod *corev1.Pod, graceSeconds *int64) error
	// DeletePod deletes the pod with this UID, whatever its budget says.
	DeletePod(ctx context.Context, pod *corev1.Pod, graceSeconds int64) error
	// PatchPod writes the difference between before and after in labels, annotations and owners. It fails with a conflict
	// unless the pod is still at before's resource version.
	PatchPod(ctx context.Context, before, after *corev1.Pod) error
	// DeleteClaim deletes the claim if it still has this UID, and fails with a conflict if it has another.
	DeleteClaim(ctx context.Context, namespace, name string, uid types.UID) error
	// SetRequestConditions replaces a request's conditions, and keeps the rest of its status. It fails with a conflict
	// unless the request is still at that resource version.
	SetRequestConditions(ctx context.Context, request *ProvisioningRequest, conditions []metav1.Condition) error
	// CreateEvent records an Event about a pod or a Node.
	CreateEvent(ctx context.Context, event *corev1.Event) error
}

// Handler hears of a change after the cache shows it. Before is nil for a new object and after for a deleted one.
// It must not block or call the Cluster. It may be called for the first objects before its Watch has returned.
type Handler[T any] func(before, after T)

// Cache is a local view of one kind of object. It is safe for concurrent use.
type Cache[T any] interface {
	// Get finds an object by name, or by namespace/name if it has a namespace. It returns nil if there is none.
	Get(key string) T
	// Indexed returns the objects with this index value, in no order, in a slice that the caller may keep.
	Indexed(value string) []T
	// All returns the objects of one moment, in no order, in a slice that the caller may keep.
	All() []T
}
