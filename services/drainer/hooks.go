package drainer

import (
	"context"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/lifecycle"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// annotationHookRun names the hook that Drover last set to pending, and when that run began. It is written in the same edit,
// so the result of an earlier run is never taken for this one's.
const annotationHookRun = "drover.dev/hook-run"

// The values of a hook's annotation.
const hookPending, hookDone, hookFailed = "pending", "done", "failed"

// runReadyHooks takes a new node through its hooks once its Node is ready.
func (d *drain) runReadyHooks() {
	n := d.n
	if n.Active() && !n.Lost() && (n.Ready && d.node != nil || n.Hooks.Current != nil) && d.passedHooks(v1.Hook_BEFORE_READY) {
		d.step.Record(n.Name, &v1.ReadyHooksPassed{})
	}
}

// passedHooks reports whether the node has passed all hooks of this moment, and otherwise takes the next a step further.
// Without a Node, nobody could answer one.
func (d *drain) passedHooks(when v1.Hook_When) bool {
	if d.n.Hooks.Current != nil {
		d.awaitHook()
		return false
	}
	next := lifecycle.NextHook(d.g, d.n, when)
	if next == nil || d.node == nil {
		return true
	}
	d.step.Record(d.n.Name, &v1.HookStarted{Name: next.GetName(), When: when})
	return false
}

func (d *drain) awaitHook() {
	hooks, hook := d.n.Hooks, d.g.CurrentHook(d.n)
	name := hooks.Current.GetName()
	finish := func(result v1.HookFinished_Result, passed bool) {
		finished := &v1.HookFinished{Name: name, Result: result, Passed: passed}
		if namespace, _, hasJob := strings.Cut(hook.GetCronJob(), "/"); hasJob {
			finished.Job = namespace + "/" + d.jobName()
		}
		d.step.Record(d.n.Name, finished)
	}
	switch {
	case d.node == nil && hooks.BeforeReady:
		// The observer fails a new node that has lost its Node.
		return
	case hook == nil || d.node == nil:
		finish(v1.HookFinished_DROPPED, true)
		return
	}
	answer, asked := strings.ToLower(d.node.Annotations[group.HookAnnotationPrefix+name]), d.node.Annotations[annotationHookRun] == d.hookRun()
	switch {
	// A node starts only once, so an early answer is not a stale one. A restored log may have forgotten it.
	case answer == hookDone && (asked || hooks.BeforeReady || hooks.Failed != nil):
		finish(v1.HookFinished_DONE, true)
	case hooks.Failed != nil:
		d.awaitRetry(answer)
	case asked && answer == hookFailed:
		finish(v1.HookFinished_FAILED, false)
	case d.step.Reached(d.g.HookDeadline(d.n)):
		finish(v1.HookFinished_TIMED_OUT, hook.GetOnTimeout() == v1.Hook_CONTINUE)
	case !asked:
		d.reportHookStall("its Node can't be annotated", d.editForHook("start", func(node *corev1.Node) {
			if node.Annotations[annotationHookRun] != d.hookRun() {
				endHookRun(node)
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, annotationHookRun, d.hookRun())
				metav1.SetMetaDataAnnotation(&node.ObjectMeta, group.HookAnnotationPrefix+name, hookPending)
			}
		}))
	case hook.GetCronJob() != "":
		d.awaitJob(hook)
	case hooks.Stall != "":
		d.step.Record(d.n.Name, &v1.HookStalled{})
	}
}

// awaitRetry ends the run of a hook that has failed, and runs it again once a user has set it back to pending.
func (d *drain) awaitRetry(answer string) {
	key := group.HookAnnotationPrefix + d.n.Hooks.Current.GetName()
	switch {
	case d.node.Annotations[annotationHookRun] == d.hookRun():
		_ = d.editForHook("end", func(node *corev1.Node) {
			if node.Annotations[annotationHookRun] == d.hookRun() && node.Annotations[key] != hookDone {
				delete(node.Annotations, annotationHookRun)
				node.Annotations[key] = hookFailed
			}
		})
	case answer == hookPending:
		d.step.Record(d.n.Name, d.n.Hooks.Current)
	}
}

func (d *drain) hookRun() string {
	return d.n.Hooks.Current.GetName() + " " + d.n.Hooks.StartedAt.UTC().Format(time.RFC3339Nano)
}

// whileHookRuns keeps a replica that lags from starting a run that has ended.
func (d *drain) whileHookRuns() loop.Guard {
	hooks := d.n.Hooks
	return loop.IfNode(d.n, func(latest *group.Node) bool {
		return latest.Hooks.Current != nil && latest.Hooks.StartedAt.Equal(hooks.StartedAt) && (latest.Hooks.Failed == nil) == (hooks.Failed == nil)
	})
}

func (d *drain) editForHook(action string, edit func(*corev1.Node)) error {
	key := loop.Key{Action: "annotate the Node for its hook", Subject: d.n.Name}
	return loop.Do(d.step, key, action+d.hookRun()+d.node.ResourceVersion, d.whileHookRuns(), func(ctx context.Context) error {
		return kube.EditNode(ctx, d.cluster, d.node, edit)
	}).Err
}

// endHookRun withdraws the request of the last run, if nobody has answered it.
func endHookRun(node *corev1.Node) {
	name, _, _ := strings.Cut(node.Annotations[annotationHookRun], " ")
	if key := group.HookAnnotationPrefix + name; node.Annotations[key] == hookPending {
		delete(node.Annotations, key)
	}
	delete(node.Annotations, annotationHookRun)
}

// reportHookStall records a trouble once, however the error's text varies.
func (d *drain) reportHookStall(trouble string, err error) {
	if err != nil && !strings.HasPrefix(d.n.Hooks.Stall, trouble) {
		d.step.Record(d.n.Name, &v1.HookStalled{Reason: trouble + ": " + group.ShortError(err)})
	}
}
