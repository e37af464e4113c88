package autoscaler

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/kube"
)

// statusRetry is the pause after a write that Kubernetes has refused.
const statusRetry = 5 * time.Second

// requestWriter writes the conditions of ProvisioningRequests, so that no plan waits for Kubernetes.
type requestWriter struct {
	loop    *loop.Loop
	job     *loop.Job
	cluster kube.Cluster

	mu  sync.Mutex
	due []statusWrite
}

type statusWrite struct {
	request    *kube.ProvisioningRequest
	conditions []metav1.Condition
}

func newRequestWriter(ctx context.Context, l *loop.Loop, cluster kube.Cluster, planAt func(time.Time)) *requestWriter {
	w := &requestWriter{loop: l, cluster: cluster}
	w.job = l.NewJob("answer ProvisioningRequests", func() time.Duration {
		if w.writeAll(ctx) {
			return 0
		}
		planAt(l.Now().Add(statusRetry))
		return statusRetry
	})
	return w
}

// update takes all requests of a plan. Each plan asks again for what the cache doesn't show.
func (w *requestWriter) update(requests []*request) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.due = nil
	for _, r := range requests {
		if !equality.Semantic.DeepEqual(r.conditions, r.Status.Conditions) {
			w.due = append(w.due, statusWrite{r.ProvisioningRequest, slices.Clone(r.conditions)})
			w.job.Wake()
		}
	}
}

// writeAll takes a conflict for no error, since the change that caused it brings another plan.
func (w *requestWriter) writeAll(ctx context.Context) (ok bool) {
	w.mu.Lock()
	due := w.due
	w.due = nil
	w.mu.Unlock()
	ok = true
	for _, write := range due {
		err := kube.IgnoreNotFound(w.cluster.SetRequestConditions(ctx, write.request, write.conditions))
		if err != nil && !apierrors.IsConflict(err) && ctx.Err() == nil {
			ok = false
			w.loop.Logger().WarnContext(ctx, "a ProvisioningRequest's status can't be written, and will be tried again",
				"request", write.request.Namespace+"/"+write.request.Name, "error", err)
		}
	}
	return ok
}
