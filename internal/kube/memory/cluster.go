// Package memory is the embedded Kubernetes cluster. It plays the API server, the kubelets, the scheduler, and the
// controllers of Deployments, DaemonSets, disruption budgets and NoExecute taints.
//
// It runs no containers or Jobs, binds no volumes and preempts no pods. A cordoned or NotReady Node is scheduled around as
// if it had Kubernetes' taint for that, but the taint is not written, so pods stay on a NotReady Node.
//
// When a call returns, all that follows from it without a delay has happened. Only watches lag, as real ones do.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"github.com/google/uuid"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"

	"github.com/drover-project/drover/internal/kube"
)

const kubernetesVersion = "1.33"

// Options configure a Cluster. The zero value keeps nothing on disk, and starts and stops pods at once.
type Options struct {
	// StateFile is where the cluster outlives its process. Only one Cluster may use it at a time.
	StateFile string
	// UID tells this cluster from others. The default is "embedded".
	UID string
	// PodStartTime is how long a pod takes from being bound to being ready.
	PodStartTime time.Duration
	// PodStopTime is how long a deleted pod takes to go, if its grace period allows that long.
	PodStopTime time.Duration
}

// Cluster is a kube.Cluster in memory. It is safe for concurrent use.
type Cluster struct {
	opts Options
	// salt keeps the ids of one run from those of the next, which may have lost the last revisions.
	salt      string
	closed    chan struct{}
	closeOnce func() error

	mu sync.Mutex
	// revision is the latest resource version.
	revision  uint64
	evictions int64

	// The tables hold what clients see. A stored object never changes, so versions and replicas share memory.
	nodeTable       *table[*corev1.Node]
	podTable        *table[*corev1.Pod]
	budgetTable     *table[*policyv1.PodDisruptionBudget]
	attachmentTable *table[*storagev1.VolumeAttachment]
	claimTable      *table[*corev1.PersistentVolumeClaim]
	volumeTable     *table[*corev1.PersistentVolume]
	serviceTable    *table[*corev1.Service]
	deploymentTable *table[*appsv1.Deployment]
	daemonSetTable  *table[*appsv1.DaemonSet]
	tenancyTable    *table[*tenancy]

	nodes       map[string]*node
	pods        map[string]*pod
	deployments map[string]*deployment
	daemonSets  map[string]*daemonSet
	namespaces  map[string]*namespace
	barePods    podTotals
	marks       map[string]kube.LogMark

	work      work
	scheduler scheduler
	timers    timers
	disk      disk
}

var _ kube.Cluster = (*Cluster)(nil)

// namespace holds the objects among which a budget's selector is matched.
type namespace struct {
	pods    orderedSet[*pod]
	budgets map[string]*budget
}

// work holds what each controller has yet to look at.
type work struct {
	pods        orderedSet[*pod]
	placements  orderedSet[placement]
	daemonNodes orderedSet[*node]
	daemonSets  orderedSet[*daemonSet]
	deployments orderedSet[*deployment]
	schedule    bool
	budgets     orderedSet[*budget]
}

// New returns the cluster in opts.StateFile, or an empty one. It runs until Close is called or ctx ends.
func New(ctx context.Context, opts Options) (*Cluster, error) {
	if opts.PodStartTime < 0 || opts.PodStopTime < 0 {
		return nil, fmt.Errorf("pods take %s to start and %s to stop; use times of zero or more", opts.PodStartTime, opts.PodStopTime)
	}
	c := &Cluster{
		opts:        opts,
		salt:        cmp.Or(opts.UID, time.Now().String()),
		closed:      make(chan struct{}),
		nodes:       map[string]*node{},
		pods:        map[string]*pod{},
		deployments: map[string]*deployment{},
		daemonSets:  map[string]*daemonSet{},
		namespaces:  map[string]*namespace{},
		marks:       map[string]kube.LogMark{},
		scheduler:   scheduler{model: newModel(), queues: map[queueKey]*queue{}},
		timers:      newTimers(),
	}
	c.nodeTable = newTable[*corev1.Node](c)
	c.podTable = newTable[*corev1.Pod](c)
	c.budgetTable = newTable[*policyv1.PodDisruptionBudget](c)
	c.attachmentTable = newTable[*storagev1.VolumeAttachment](c)
	c.claimTable = newTable[*corev1.PersistentVolumeClaim](c)
	c.volumeTable = newTable[*corev1.PersistentVolume](c)
	c.serviceTable = newTable[*corev1.Service](c)
	c.deploymentTable = newTable[*appsv1.Deployment](c)
	c.daemonSetTable = newTable[*appsv1.DaemonSet](c)
	c.tenancyTable = newTable[*tenancy](c)
	c.closeOnce = sync.OnceValue(func() error {
		c.stop()
		return c.closeStateFile()
	})
	if err := c.openStateFile(); err != nil {
		return nil, err
	}
	// The owner's own call of Close returns the same error.
	context.AfterFunc(ctx, func() { _ = c.Close() })
	return c, nil
}

// Close stops the cluster and writes its state file. Later calls of the kube.Cluster fail as unavailable.
func (c *Cluster) Close() error { return c.closeOnce() }

func (c *Cluster) stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	close(c.closed)
	c.timers.stop()
}

// Version returns the version of Kubernetes whose rules the cluster follows.
func (c *Cluster) Version(ctx context.Context) (string, error) {
	if err := c.call(ctx, func() error { return nil }); err != nil {
		return "", err
	}
	return kubernetesVersion, nil
}

// call serves one request of a client.
func (c *Cluster) call(ctx context.Context, request func() error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	return c.do(request)
}

// do takes one step under the lock, and lets the controllers react to it.
func (c *Cluster) do(step func() error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	select {
	case <-c.closed:
		return apierrors.NewServiceUnavailable("the embedded cluster has stopped")
	default:
	}
	err := step()
	c.settle()
	c.timers.arm(c.fire)
	return err
}

// settle runs the controllers until none has work. Daemon pods come before others, so that they get their room.
func (c *Cluster) settle() {
	for w := &c.work; ; {
		switch {
		case w.pods.len() > 0:
			c.runPod(w.pods.take())
		case w.placements.len() > 0:
			c.placeDaemon(w.placements.take())
		case w.daemonNodes.len() > 0:
			c.scheduleDaemons(w.daemonNodes.take())
		case w.daemonSets.len() > 0:
			c.rollDaemonSet(w.daemonSets.take())
		case w.deployments.len() > 0:
			c.syncDeployment(w.deployments.take())
		case w.schedule:
			w.schedule = false
			c.schedule()
		case w.budgets.len() > 0:
			c.syncBudget(w.budgets.take())
		default:
			return
		}
	}
}

func (c *Cluster) namespace(name string) *namespace {
	if c.namespaces[name] == nil {
		c.namespaces[name] = &namespace{budgets: map[string]*budget{}}
	}
	return c.namespaces[name]
}

// stamp gives a new version of an object what the API server adds to it.
func (c *Cluster) stamp(object metav1.Object) {
	if object.GetUID() == "" {
		object.SetUID(types.UID(c.uniqueID(keyOf(object)).String()))
		object.SetCreationTimestamp(now())
	}
	c.revision++
	object.SetResourceVersion(strconv.FormatUint(c.revision, 10))
	c.saveSoon()
}

// uniqueID uses no random number, so that a run in virtual time can be repeated exactly.
func (c *Cluster) uniqueID(subject string) uuid.UUID {
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %d %s", c.salt, c.revision, subject))
}

// inherit makes next a new version of the same object as previous.
func inherit(next, previous metav1.Object) {
	next.SetNamespace(previous.GetNamespace())
	next.SetName(previous.GetName())
	next.SetUID(previous.GetUID())
	next.SetCreationTimestamp(previous.GetCreationTimestamp())
	next.SetResourceVersion(previous.GetResourceVersion())
}

// now is in whole seconds, as all of Kubernetes' timestamps are.
func now() metav1.Time { return metav1.NewTime(time.Now().Truncate(time.Second)) }

func keyOf(object metav1.Object) string { return cache.MetaObjectToName(object).String() }

func checkUID(resource string, stored, asked metav1.Object) error {
	if stored.GetUID() == asked.GetUID() {
		return nil
	}
	return apierrors.NewConflict(corev1.Resource(resource), stored.GetName(), fmt.Errorf("its UID is %q, not %q", stored.GetUID(), asked.GetUID()))
}
