package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
)

func (c *tenant) awaitHook(node, name, value string) {
	c.t.Helper()
	awaitTrue(c.t, fmt.Sprintf("the hook %s of %s to be %s", name, node, value), func() bool { return c.kubeNode(node).Annotations["hook.drover.dev/"+name] == value })
}

func TestHooksHoldADrainAndADeletionUntilTheyAreAnswered(t *testing.T) {
	t.Parallel()
	d := install(t)
	spec := groupSpec{nodes: 1, hooks: "{name: switchover, when: BEFORE_DRAIN}, {name: wipe, when: BEFORE_DELETE, timeout: 1s, on_timeout: CONTINUE}"}
	d.converge(spec)
	d.deploy(1, 1)
	old := d.nodeNames()[0]
	assert.Contains(t, d.planned(spec.changed()), "BEFORE_DRAIN hook switchover")

	d.apply(spec.changed())
	d.awaitHook(old, "switchover", "pending")
	d.kubectl("annotate", "node", old, "--overwrite", "hook.drover.dev/switchover=failed")
	assert.Equal(t, "HookFailed", d.awaitWait("hook switchover failed").GetCode())
	assert.Contains(t, d.run("why", old), "hook switchover failed")
	assert.Empty(t, d.events("DrainStarted"))
	assert.Equal(t, old, d.busyNode())

	d.kubectl("annotate", "node", old, "--overwrite", "hook.drover.dev/switchover=done")
	d.awaitRollout()
	finished := d.events("HookFinished")
	assert.Contains(t, finished[len(finished)-1].GetMessage(), "hook wipe timed out")
	d.assertAtRest(1)
}

func TestANewNodeTakesPodsOnlyOnceItsBurnInJobHasSucceeded(t *testing.T) {
	t.Parallel()
	d := install(t, "rollout: {first_retry: 1s}")
	d.kubectl("apply", "-f", d.file(`---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: burn-in}, spec: {schedule: "@yearly", suspend: true, jobTemplate: {spec: {
  backoffLimit: 0, template: {metadata: {labels: {app: burn-in}}, spec: {restartPolicy: Never, containers: [{name: main, image: none}]}}}}}}`))
	d.runReplicas(1, d.podTemplate(workload))
	d.apply(groupSpec{nodes: 1, hooks: "{name: burn-in, when: BEFORE_READY, cron_job: " + d.name + "/burn-in}"})
	bad := d.awaitWait("lacks the label drover.dev/hook=true").GetNode()
	assert.Empty(t, d.kubectl("get", "jobs", "-o", "name"))

	d.kubectl("label", "cronjob", "burn-in", "drover.dev/hook=true")
	d.awaitServing("burn-in", 1)
	pod := d.pods("burn-in")[0]
	assert.Equal(t, bad, pod.Spec.NodeName)
	assert.Equal(t, []corev1.EnvVar{{Name: "DROVER_NODE", Value: bad}}, pod.Spec.Containers[0].Env)
	d.services["drainer"].Kill()
	d.services["drainer"].start()
	d.endPod("burn-in", corev1.PodFailed)
	d.awaitEvents("NodeDeleted", 1)
	assert.Contains(t, d.run("why", bad), "hook burn-in failed")

	awaitTrue(t, "the next node's Job", func() bool {
		return slices.ContainsFunc(d.pods("burn-in"), func(p corev1.Pod) bool { pod = p; return podServes(&p) })
	})
	assert.Empty(t, d.pods(workload)[0].Spec.NodeName)
	require.NoError(t, d.setStatus(t.Context(), pod.Name, corev1.PodSucceeded, corev1.ConditionFalse))
	d.awaitRollout()
	d.awaitServing(workload, 1)
	d.awaitHook(pod.Spec.NodeName, "burn-in", "done")
	assert.Len(t, strings.Fields(d.kubectl("get", "jobs", "-o", "name")), 2, "one for each node")
	d.assertAtRest(1)
}
