package e2e_test

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
)

// installTooEarly starts the services while nothing that they need is up.
func installTooEarly(t *testing.T) *installation {
	t.Helper()
	d := configure(t, namedTenant(t, testbed.NewControlPlane(t)), testbed.NewNATS(t), testbed.NewRedis(t))
	d.use(d.startReplicas())
	return d
}

// assertWaiting checks that the services are alive and say that they aren't ready.
func (d *installation) assertWaiting(services ...string) {
	d.t.Helper()
	for _, name := range services {
		d.services[name].await("/healthz")
		status, body := d.services[name].probe("/readyz")
		assert.Equal(d.t, http.StatusServiceUnavailable, status, "%s: %s", name, body)
	}
}

func TestServicesWaitForWhatTheyNeed(t *testing.T) {
	t.Parallel()
	d := installTooEarly(t)
	d.assertWaiting(serviceNames...)

	d.nats.Start()
	d.awaitReady("scheduler")
	d.assertWaiting("status-aggregator", "provisioner", "observer", "drainer")

	d.redis.Start()
	d.awaitReady("status-aggregator")
	d.assertWaiting("provisioner", "observer", "drainer")

	d.plane.Start()
	d.awaitReady(serviceNames...)
	d.converge(groupSpec{nodes: 2})
	d.assertAtRest(2)
}

func TestAnAutoscalerIsNotReadyWhileItCannotReadThePodsThatItNeeds(t *testing.T) {
	t.Parallel()
	d := install(t)
	autoscaler := d.services["autoscaler"]
	require.Zero(t, autoscaler.Terminate(t))
	config, verbs := filepath.Join(d.dir, "drover.yaml"), []string{"list", "watch"}
	replaceInFile(t, config, d.plane.Kubeconfig, d.kubeconfigWith(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: verbs}))
	autoscaler.start()
	awaitTrue(t, "the autoscaler to be at work", func() bool { return strings.Contains(autoscaler.Output(), "took the lease") })
	d.awaitReady("autoscaler")

	d.autoscale("-first", "max_node_count: 1", smallNodes)
	d.createPod("waiting", d.asking("waiting", corev1.ResourceCPU, "1"))
	awaitTrue(t, "the autoscaler to say that it isn't ready", func() bool {
		status, body := autoscaler.probe("/readyz")
		return status == http.StatusServiceUnavailable && strings.Contains(body, "autoscaler."+clusterName)
	})

	roles := d.plane.Client.RbacV1().ClusterRoles()
	role, err := roles.Get(t.Context(), d.group, metav1.GetOptions{})
	require.NoError(t, err)
	role.Rules = append(role.Rules, rbacv1.PolicyRule{APIGroups: []string{"*"}, Resources: []string{"*"}, Verbs: verbs})
	_, err = roles.Update(t.Context(), role, metav1.UpdateOptions{})
	require.NoError(t, err)
	d.awaitReady("autoscaler")
	d.awaitServing("waiting", 1)
}

func TestAWaitingServiceExitsCleanlyOnSIGTERM(t *testing.T) {
	t.Parallel()
	d := installTooEarly(t)
	d.assertWaiting(serviceNames...)

	for name, r := range d.services {
		assert.Zero(t, r.Terminate(t), name)
	}
}

func TestABusyServiceExitsCleanlyOnSIGTERM(t *testing.T) {
	t.Parallel()
	d := installHeldNode(t, "")
	d.apply(d.spec.changed())
	d.awaitWait(d.blocker())
	follower := startDrover(t, "events", d.group, "--follow", "--server", d.server)
	awaitTrue(t, "a stream to be open", func() bool { return strings.Contains(follower.Output(), "DrainBlocked") })

	for name, r := range d.services {
		assert.Zero(t, r.Terminate(t), name)
	}

	d.assertUntouched()
	d.loosenBudget()
	d.bringUp()
	d.awaitRollout()
	d.assertAtRest(1)
}
