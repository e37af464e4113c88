package e2e_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/drover-project/drover/e2e/testbed"
)

var (
	oracleSeed  = flag.Uint64("oracle.seed", 1, "the seed of the first mix that kube-scheduler judges")
	oracleMixes = flag.Uint64("oracle.mixes", 3, "how many mixes it judges")
)

func TestKubeSchedulerAgreesWithTheAutoscaler(t *testing.T) {
	t.Parallel()
	d := install(t, variedCatalog, "autoscaler: {scheduler_timeout: 20s}")
	for seed := *oracleSeed; seed < *oracleSeed+*oracleMixes; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			c := newTenant(t, d.plane)
			o := &oracle{tenant: c, mix: newMix(seed, c), drover: &user{t: t, server: d.server}, templates: map[string]corev1.PodTemplateSpec{}}
			o.start()

			refused := o.settle()

			addedFor := o.assertAddedForAreBound(refused)
			o.assertEachSecretWastedOneNodeOfEachGroup()
			o.addProbes()
			assert.ElementsMatch(t, refused, o.retry(refused), "a new node of some group takes a pod that was left pending")
			t.Logf("Of %d pods, %d had a node added for them, and %d fit no group", len(o.templates), addedFor, len(refused))
		})
	}
}

// oracle has the real scheduler judge what the autoscaler does with a mix.
type oracle struct {
	*tenant
	mix

	drover *user
	// templates are by the name of their pod.
	templates map[string]corev1.PodTemplateSpec
}

func (o *oracle) start() {
	var files, names []string
	for _, g := range o.groups {
		files, names = append(files, g.file(o.name)), append(names, g.name)
	}
	for _, s := range o.secrets {
		for _, name := range s.groups(o.name) {
			files, names = append(files, s.file(o.name, name)), append(names, name)
		}
	}
	o.prepareNodes(o.prepare)
	o.drover.run("apply", "-f", o.drover.file(strings.Join(files, "\n---\n")))
	o.t.Cleanup(func() {
		if o.t.Failed() {
			o.t.Log(o.kubectl("get", "pods,nodes,resourceclaims", "-o", "wide"))
		}
		// Otherwise Drover would see its Nodes vanish, and replace them while the next mix runs.
		for _, name := range names {
			if o.t.Failed() {
				o.t.Log(o.drover.run("events", name))
			}
			o.drover.run("delete", name, "--force")
		}
		ours := metav1.ListOptions{LabelSelector: tenantLabel + "=" + o.name}
		assert.NoError(o.t, o.client.CoreV1().Nodes().DeleteCollection(context.WithoutCancel(o.t.Context()), metav1.DeleteOptions{}, ours))
	})
	for _, daemon := range o.daemons {
		o.runEverywhere(daemon.template)
	}
	o.startDefeatedPods()
	for _, app := range o.apps {
		for i := range app.replicas {
			name := fmt.Sprint(app.template.Labels["app"], "-", i)
			o.templates[name] = o.mounting(app.template, name, app.volumes)
			o.createPod(name, o.templates[name])
		}
	}
}

func (o *oracle) prepare(ctx context.Context, node *corev1.Node) error {
	if i := slices.IndexFunc(o.secrets, func(s secret) bool { return s.name == node.Labels[secretLabel] }); i >= 0 {
		return o.secrets[i].prepare(ctx, o.tenant, node)
	}
	return o.groups[slices.IndexFunc(o.groups, func(g mixedGroup) bool { return g.name == node.Labels[groupLabel] })].prepare(ctx, o.tenant, node)
}

// settle returns the pods that the autoscaler refuses even when nothing else happens in the cluster.
func (o *oracle) settle() []string {
	for refused := o.awaitVerdicts(); ; {
		again := o.retry(refused)
		if len(again) == len(refused) {
			return refused
		}
		refused = again
	}
}

// retry makes pods anew, which spares them the scheduler's backoff and their old Events, and returns those that are refused.
func (o *oracle) retry(pods []string) []string {
	for _, name := range pods {
		require.NoError(o.t, o.client.CoreV1().Pods(o.name).Delete(o.t.Context(), name, *metav1.NewDeleteOptions(0)))
		o.createPod(name, o.templates[name])
	}
	return o.awaitVerdicts()
}

// awaitVerdicts waits until each pod is bound, or was last told that no group can take it, and returns the latter.
func (o *oracle) awaitVerdicts() (refused []string) {
	testbed.Await(o.t, "each pod to be bound or refused", func(ctx context.Context) error {
		told, events := map[types.UID]corev1.Event{}, o.autoscalerEvents()
		slices.SortFunc(events, func(a, b corev1.Event) int {
			order, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
			return order
		})
		for _, event := range events {
			told[event.InvolvedObject.UID] = event
		}
		pods, err := o.client.CoreV1().Pods(o.name).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName="})
		require.NoError(o.t, err)
		refused = nil
		for _, pod := range pods.Items {
			if _, ours := o.templates[pod.Name]; !ours {
				continue
			}
			if told[pod.UID].Reason != "NotTriggerScaleUp" {
				return fmt.Errorf("%s was told %q, and the scheduler says %v", pod.Name, told[pod.UID].Message, pod.Status.Conditions)
			}
			refused = append(refused, pod.Name)
		}
		return nil
	})
	return refused
}

func (o *oracle) assertAddedForAreBound(refused []string) int {
	addedFor := map[string]bool{}
	for _, event := range o.autoscalerEvents() {
		if event.Reason != "NotTriggerScaleUp" {
			addedFor[event.InvolvedObject.Name] = true
		}
	}
	// An Event may be overtaken before it is written, but the log has every growth.
	for _, g := range o.groups {
		o.drover.group = g.name
		for _, record := range o.drover.events("TargetChanged") {
			for _, pod := range record.GetEvent().GetTargetChanged().GetPods() {
				addedFor[strings.TrimPrefix(pod, o.name+"/")] = true
			}
		}
	}
	require.NotEmpty(o.t, addedFor)
	for _, name := range refused {
		app := o.apps[slices.IndexFunc(o.apps, func(app mixedApp) bool { return strings.HasPrefix(name, app.template.Labels["app"]+"-") })]
		assert.False(o.t, addedFor[name] && !app.rivals, "%s had a node added for it, and is not bound: %v", name, &app.template.Spec)
	}
	return len(addedFor)
}

// addProbes gives the scheduler an empty node of each group, and returns once it can use them.
func (o *oracle) addProbes() {
	for _, g := range o.groups {
		probe, err := o.client.CoreV1().Nodes().Create(o.t.Context(), g.probe(o.name), metav1.CreateOptions{})
		require.NoError(o.t, err)
		require.NoError(o.t, g.prepare(o.t.Context(), o.tenant, probe))
	}
	for _, g := range o.groups {
		probe, daemons := g.probe(o.name).Name, 0
		for _, daemon := range o.daemons {
			if daemon.runsOn(g) {
				daemons++
			}
		}
		awaitTrue(o.t, "the DaemonSets on "+probe, func() bool {
			pods, err := o.client.CoreV1().Pods(o.name).List(o.t.Context(), metav1.ListOptions{FieldSelector: "spec.nodeName=" + probe})
			return err == nil && len(pods.Items) == daemons
		})
		_, err := o.client.CoreV1().Nodes().Patch(o.t.Context(), probe, types.MergePatchType, []byte(`{"spec": {"unschedulable": false}}`), metav1.PatchOptions{})
		require.NoError(o.t, err)
	}
	for _, g := range o.groups {
		canary := o.podTemplate("canary")
		canary.Spec.NodeSelector = map[string]string{corev1.LabelHostname: g.probe(o.name).Name}
		canary.Spec.Tolerations = []corev1.Toleration{{Key: reserved.Key, Operator: corev1.TolerationOpExists}}
		o.awaitTaints(g.probe(o.name).Name, taintNames(g.probe(o.name))...)
		o.createPod("canary-"+g.name, canary)
	}
	o.awaitServing("canary", len(o.groups))
}
