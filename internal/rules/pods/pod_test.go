package pods_test

import (
	"math"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/pods"
)

type edit = func(*corev1.Pod)

// newPod is a ready replica with the label app=web.
func newPod(edits ...edit) *corev1.Pod {
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: "web", Labels: map[string]string{"app": "web"}},
		Status:     corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{{Type: corev1.PodReady, Status: corev1.ConditionTrue}}},
	}
	ownedBy("ReplicaSet")(pod)
	for _, e := range edits {
		e(pod)
	}
	return pod
}

func ownedBy(kind string) edit {
	return func(p *corev1.Pod) {
		p.OwnerReferences = []metav1.OwnerReference{{Kind: kind, Name: "web", Controller: new(true)}}
	}
}

func annotated(key, value string) edit {
	return func(p *corev1.Pod) { metav1.SetMetaDataAnnotation(&p.ObjectMeta, key, value) }
}

func inPhase(phase corev1.PodPhase) edit { return func(p *corev1.Pod) { p.Status.Phase = phase } }
func unready(p *corev1.Pod)              { p.Status.Conditions = nil }
func terminating(p *corev1.Pod)          { p.DeletionTimestamp = new(metav1.Unix(1000, 0)) }
func toleratesAll(p *corev1.Pod) {
	p.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
}
func bare(p *corev1.Pod) { p.OwnerReferences = nil }

func emptyDir(medium corev1.StorageMedium) edit {
	return func(p *corev1.Pod) {
		p.Spec.Volumes = append(p.Spec.Volumes, corev1.Volume{Name: "tmp", VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{Medium: medium}}})
	}
}

// clockAt returns a clock that stands this long after the pods of these tests started.
func clockAt(age time.Duration) pods.Clock {
	return pods.Clock{Log: &group.Deadlines{Now: time.Time{}.Add(age)}}
}

func cpu(amount string) corev1.ResourceList {
	return corev1.ResourceList{"cpu": resource.MustParse(amount)}
}

func TestWhichPodsPinTheirNode(t *testing.T) {
	safe := annotated(pods.AnnotationSafeToEvict, "true")
	for name, c := range map[string]struct {
		pod  *corev1.Pod
		want string
	}{
		"a replica":                {newPod(), ""},
		"a bare pod":               {newPod(bare), "pod shop/web has no controller"},
		"a safe bare pod":          {newPod(bare, safe), ""},
		"a finished one":           {newPod(bare, inPhase(corev1.PodFailed)), ""},
		"a terminating one":        {newPod(bare, terminating), ""},
		"a mirror pod":             {newPod(bare, annotated(corev1.MirrorPodAnnotationKey, "x")), ""},
		"local storage":            {newPod(emptyDir("")), "pod shop/web has local storage"},
		"storage in memory":        {newPod(emptyDir(corev1.StorageMediumMemory)), ""},
		"a daemon's storage":       {newPod(emptyDir(""), ownedBy("DaemonSet")), ""},
		"not safe":                 {newPod(annotated(pods.AnnotationSafeToEvict, "false")), "pod shop/web is annotated as not safe to evict"},
		"a Job's pod":              {newPod(ownedBy("Job")), "pod shop/web is a running Job's"},
		"a safe Job's pod":         {newPod(ownedBy("Job"), safe), ""},
		"tolerates a cordon":       {newPod(toleratesAll), "pod shop/web tolerates a cordon, so its successor could land on the same node"},
		"names its node":           {newPod(safe, createdWith(`{"f:spec":{"f:nodeName":{}}}`)), "pod shop/web has a template that sets nodeName, and could run nowhere else"},
		"do not disrupt":           {newPod(safe, annotated(pods.AnnotationDoNotDisrupt, "true")), "pod shop/web is annotated karpenter.sh/do-not-disrupt"},
		"safe local storage":       {newPod(emptyDir(""), volumeNamed("cache"), annotated(pods.AnnotationSafeToEvictVolumes, "tmp, cache")), ""},
		"other local storage":      {newPod(emptyDir(""), volumeNamed("data"), annotated(pods.AnnotationSafeToEvictVolumes, "tmp,cache")), "pod shop/web has local storage"},
		"like a daemon":            {newPod(ownedBy("ExtendedDaemonSetReplicaSet"), emptyDir("")), ""},
		"said to be a daemon":      {newPod(bare, annotated(pods.AnnotationDaemonSetPod, "true")), ""},
		"an expendable Job's":      {newPod(ownedBy("Job"), withPriority(-11)), ""},
		"a Job's at the cutoff":    {newPod(ownedBy("Job"), withPriority(-10)), "pod shop/web is a running Job's"},
		"expendable, but not safe": {newPod(withPriority(-11), annotated(pods.AnnotationSafeToEvict, "false")), "pod shop/web is annotated as not safe to evict"},
	} {
		rules := pods.ScaleInRules{Clock: clockAt(0), PriorityCutoff: -10}
		assert.Equal(t, c.want, rules.WhyPinned(&corev1.Node{}, []*corev1.Pod{c.pod}), name)
		assert.Equal(t, c.want, rules.WhyPinned(&corev1.Node{}, []*corev1.Pod{pods.TrimPod(c.pod)}), name+", trimmed")
	}
}

func volumeNamed(name string) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Volumes[0].Name = name }
}

func withPriority(priority int32) func(*corev1.Pod) {
	return func(p *corev1.Pod) { p.Spec.Priority = &priority }
}

func TestAPodIsCriticalByItsClassOrItsPriority(t *testing.T) {
	assert.True(t, pods.IsCritical(newPod(func(p *corev1.Pod) { p.Spec.PriorityClassName = "system-cluster-critical" })))
	assert.True(t, pods.IsCritical(newPod(func(p *corev1.Pod) { p.Spec.Priority = new(int32(2_000_000_000)) })))
	assert.False(t, pods.IsCritical(newPod(func(p *corev1.Pod) { p.Spec.Priority = new(int32(1_000_000_000)) })))
}

func TestADeletionsGraceOverridesThePodsOwn(t *testing.T) {
	pod := newPod(terminating)
	assert.EqualValues(t, 30, pods.DeletionGraceSeconds(pod))
	pod.Spec.TerminationGracePeriodSeconds, pod.DeletionGracePeriodSeconds = new(int64(600)), new(int64(5))
	assert.EqualValues(t, 600, pods.GraceSeconds(pod))
	assert.Equal(t, time.Unix(995, 0), pods.DeletedAt(pod))
	assert.Positive(t, pods.Seconds(math.MaxInt64))
}

func TestAPodsLimitStandsInForItsRequestUnlessAContainerRequestsCPUOrMemory(t *testing.T) {
	list := func(cpu, memory, pages string) corev1.ResourceList {
		return corev1.ResourceList{"cpu": resource.MustParse(cpu), "memory": resource.MustParse(memory), "hugepages-2Mi": resource.MustParse(pages)}
	}
	own := list("1", "0", "2Mi")
	delete(own, "memory")
	spec := corev1.PodSpec{
		Resources:  &corev1.ResourceRequirements{Limits: list("4", "8Gi", "6Mi")},
		Containers: []corev1.Container{{Resources: corev1.ResourceRequirements{Limits: own}}},
	}
	before := spec.DeepCopy()

	assert.Empty(t, cmp.Diff(list("1", "8Gi", "6Mi"), pods.Requests(&corev1.Pod{Spec: pods.WithDefaultRequests(spec)})))
	assert.Empty(t, cmp.Diff(before, &spec))
}

func TestATrimmedPodKeepsWhatIsReadAndNoMore(t *testing.T) {
	p := newPod(ownedBy("DaemonSet"), terminating)
	p.UID, p.ResourceVersion, p.CreationTimestamp = "u", "7", metav1.Unix(1, 0)
	claims := []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}}}
	meta, requests := p.ObjectMeta, corev1.ResourceRequirements{Requests: cpu("1")}
	p.Annotations, p.ManagedFields = map[string]string{"last-applied": "long"}, []metav1.ManagedFieldsEntry{{Manager: "kubectl"}}
	p.Spec = corev1.PodSpec{
		NodeName: "a-1", Volumes: claims,
		InitContainers: []corev1.Container{{Name: "sidecar", Resources: requests, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}},
		Containers: []corev1.Container{{
			Name: "main", Image: "app", Resources: requests,
			Ports: []corev1.ContainerPort{{ContainerPort: 80, HostPort: 80}}, Env: []corev1.EnvVar{{Name: "TOKEN", Value: "secret"}},
		}},
		TopologySpreadConstraints: []corev1.TopologySpreadConstraint{{TopologyKey: "zone", MaxSkew: 1, WhenUnsatisfiable: corev1.ScheduleAnyway}},
		Affinity: &corev1.Affinity{PodAffinity: &corev1.PodAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1}},
		}},
	}
	emptyDir(corev1.StorageMediumMemory)(p)
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}
	ready := corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue}
	p.Status = corev1.PodStatus{Phase: corev1.PodRunning, PodIP: "127.0.0.2", Conditions: []corev1.PodCondition{scheduled, {Type: corev1.PodInitialized}, ready}}
	p.Status.Conditions[0].Message, p.Status.Conditions[0].LastTransitionTime = "0/3 nodes are available", metav1.Unix(2, 0)

	assert.Empty(t, cmp.Diff(&corev1.Pod{
		ObjectMeta: meta,
		Spec: corev1.PodSpec{NodeName: "a-1", Volumes: claims, Containers: []corev1.Container{{
			Resources: corev1.ResourceRequirements{Requests: cpu("2")},
			Ports:     []corev1.ContainerPort{{HostPort: 80, HostIP: "0.0.0.0", Protocol: corev1.ProtocolTCP}},
		}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning, Conditions: []corev1.PodCondition{scheduled, ready}},
	}, pods.TrimPod(p)))
}
