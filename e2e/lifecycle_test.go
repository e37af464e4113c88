package e2e_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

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
