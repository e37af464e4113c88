package drainer_test

import (
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/drover-project/drover/internal/engine/loop"
	"github.com/drover-project/drover/internal/explain/cost"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/testing/grouptest"
	"github.com/drover-project/drover/internal/testing/servicetest"
	"github.com/drover-project/drover/services/drainer"
)

func TestUsageCountsWhatTheSchedulerReservesOnTheGroupsNodes(t *testing.T) {
	var offered atomic.Pointer[func() cost.Report]
	measuring := func(cluster kube.Cluster, config *configv1.Cluster) loop.Service {
		return drainer.New(cluster, config, func(measure func() cost.Report) { offered.Store(&measure) })
	}
	servicetest.Run(t, measuring, grouptest.Spec(2, nil), func(f *servicetest.Fixture) {
		measure := *offered.Load()
		run := func(kind, name, replicas, cpu string) {
			f.Apply(fmt.Sprintf(`{apiVersion: apps/v1, kind: %s, metadata: {name: %s}, spec: {%s selector: {matchLabels: {app: %[2]s}},
				template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: main, image: app, resources: {requests: {cpu: %[4]s}}}]}}}}`, kind, name, replicas, cpu))
		}
		requested := func(millicores int64) cost.Report {
			return cost.Report{"web": {Requested: cost.Resources{millicores}, Allocatable: cost.Resources{4000}}}
		}
		f.AddMachine()
		assert.Empty(f, measure(), "a machine without a Node")
		node := addNode(f)
		assert.Equal(f, requested(0), measure())

		run("DaemonSet", "agent", "", "100m")
		run("Deployment", "shop", "replicas: 3,", "1500m")
		assert.Equal(f, requested(3100), measure(), "the third replica has no node")

		f.Register("outsider")
		require.Equal(f, 2, running(f, "outsider"))
		assert.Equal(f, requested(3100), measure())

		run("Deployment", "shop", "replicas: 0,", "1500m")
		assert.Equal(f, requested(3100), measure(), "terminating pods keep their room")
		f.Pass(servicetest.PodStopTime)
		assert.Equal(f, requested(100), measure())

		f.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: once},
			spec: {nodeName: ` + node + `, containers: [{name: main, image: app, resources: {requests: {cpu: 1}}}]}}`)
		assert.Equal(f, requested(1100), measure())
		require.NoError(f, f.Cluster.UpdatePod("default", "once", func(pod *corev1.Pod) { pod.Status.Phase = corev1.PodSucceeded }))
		f.Pass(0)
		assert.Equal(f, requested(100), measure())
		assert.Empty(f, f.Recorded(), "none of it is in the log")
	})
}
