package drainer

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/rules/pods"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

const (
	// labelHook, set to "true" on a CronJob, lets hooks use it. Otherwise whoever may edit a group could run any CronJob.
	labelHook = "drover.dev/hook"
	// annotationRunsOnNode, set to "true" on that CronJob, runs its Jobs on the node itself, as those of BEFORE_READY always do.
	annotationRunsOnNode = "drover.dev/hook-on-node"
	nodeVariable         = "DROVER_NODE"
	// A Job is polled, so that Drover needs no permission outside its namespace.
	jobPoll = 2 * time.Second
	// A finished Job is kept for at least leastJobTTL, so that a drainer which was down doesn't run it again.
	leastJobTTL, defaultJobTTL = time.Hour, 24 * time.Hour
)

// jobName follows from the run, so that a repeated create makes no second Job.
func (d *drain) jobName() string {
	return fmt.Sprintf("%.45s-%.6x", d.n.Hooks.Current.GetName(), sha256.Sum256([]byte(d.n.Name+" "+d.hookRun())))
}

// awaitJob runs the hook's Job, and writes its result into the annotation as anybody else would.
func (d *drain) awaitJob(hook *v1.Hook) {
	namespace, template, _ := strings.Cut(hook.GetCronJob(), "/")
	round := d.step.Now.Truncate(jobPoll)
	d.step.WakeAt(round.Add(jobPoll))
	key := loop.Key{Action: "run the hook's Job", Subject: d.n.Name}
	// Its outcome is that of the last poll that has returned, whichever round that was.
	if last, _ := loop.Recall[struct{}](d.step, key); last.Done && d.n.Hooks.Stall != "" {
		d.step.Record(d.n.Name, &v1.HookStalled{})
	} else {
		d.reportHookStall("its Job can't be run", last.Err)
	}
	loop.Do(d.step, key, d.hookRun()+round.String(), d.whileHookRuns(), func(ctx context.Context) error {
		job, err := d.cluster.GetJob(ctx, namespace, d.jobName())
		if apierrors.IsNotFound(err) {
			return d.createJob(ctx, hook, namespace, template)
		}
		if err != nil || resultOf(job) == "" {
			return err
		}
		return kube.EditNode(ctx, d.cluster, d.node, func(node *corev1.Node) {
			if key := group.HookAnnotationPrefix + hook.GetName(); node.Annotations[annotationHookRun] == d.hookRun() && node.Annotations[key] != hookDone {
				node.Annotations[key] = resultOf(job)
			}
		})
	})
}

func resultOf(job *batchv1.Job) string {
	for _, condition := range job.Status.Conditions {
		switch {
		case condition.Status != corev1.ConditionTrue:
		case condition.Type == batchv1.JobComplete:
			return hookDone
		case condition.Type == batchv1.JobFailed:
			return hookFailed
		}
	}
	return ""
}

func (d *drain) createJob(ctx context.Context, hook *v1.Hook, namespace, name string) error {
	cronJob, err := d.cluster.GetCronJob(ctx, namespace, name)
	if err != nil {
		return err
	}
	if cronJob.Labels[labelHook] != "true" {
		return fmt.Errorf("CronJob %s lacks the label %s=true", hook.GetCronJob(), labelHook)
	}
	if err := d.cluster.CreateJob(ctx, jobFor(cronJob, hook, d.jobName(), d.n.Name)); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

func jobFor(cronJob *batchv1.CronJob, hook *v1.Hook, name, node string) *batchv1.Job {
	template := cronJob.Spec.JobTemplate.DeepCopy()
	job := &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Namespace: cronJob.Namespace, Name: name, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
	pod := &job.Spec.Template
	metav1.SetMetaDataLabel(&job.ObjectMeta, labelHook, "true")
	metav1.SetMetaDataAnnotation(&job.ObjectMeta, pods.AnnotationHookOf, node)
	metav1.SetMetaDataAnnotation(&pod.ObjectMeta, pods.AnnotationHookOf, node)
	job.Spec.TTLSecondsAfterFinished = new(max(ptr.Deref(job.Spec.TTLSecondsAfterFinished, int32(defaultJobTTL.Seconds())), int32(leastJobTTL.Seconds())))
	if timeout := group.HookTimeout(hook); timeout > 0 && job.Spec.ActiveDeadlineSeconds == nil {
		// This ends a Job that nobody waits for. It comes after the hook's own deadline, so that on_timeout decides.
		job.Spec.ActiveDeadlineSeconds = new(int64((timeout + time.Minute).Seconds()))
	}
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			containers[i].Env = slices.Insert(containers[i].Env, 0, corev1.EnvVar{Name: nodeVariable, Value: node})
		}
	}
	if hook.GetWhen() == v1.Hook_BEFORE_READY || cronJob.Annotations[annotationRunsOnNode] == "true" {
		pinTo(&pod.Spec, node)
	}
	return job
}

// pinTo has the pod run on the node, despite its cordon and its taints.
func pinTo(spec *corev1.PodSpec, node string) {
	spec.Tolerations = append(spec.Tolerations, corev1.Toleration{Operator: corev1.TolerationOpExists})
	spec.Affinity = cmp.Or(spec.Affinity, &corev1.Affinity{})
	spec.Affinity.NodeAffinity = &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{
		NodeSelectorTerms: []corev1.NodeSelectorTerm{{MatchFields: []corev1.NodeSelectorRequirement{
			{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{node}},
		}}},
	}}
}
