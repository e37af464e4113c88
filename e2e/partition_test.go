package e2e_test

import (
	"context"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

func (d *installation) startAPI(natsURL string) *replica {
	d.t.Helper()
	api := startReplica(d.t, "serve", "api", "--config", d.configWith(d.nats.URL, natsURL))
	api.await("/readyz")
	return api
}

func TestAnAPIOnANATSServerThatIsCutOffGivesNoOldAnswer(t *testing.T) {
	t.Parallel()
	servers := testbed.StartNATSCluster(t, 3)
	d := configureReplicated(t, newTenant(t, testbed.SharedControlPlane(t)), servers)
	d.bringUp()
	d.converge(groupSpec{nodes: 1})
	leader := named(t, servers, awaitReplicated(t, jetStreamOf(t, d.nats.URL)))
	others := allBut(servers, leader)
	d.server = d.startAPI(urlsOf(others)).url()

	// One api knows only the leader. Another knows a second server, which it can't reach until it has connected.
	detour := testbed.StartRelay(t, strings.TrimPrefix(others[0].URL, "nats://"))
	openDetour := detour.Cut()
	stuck, mobile := d.startAPI(leader.URL), d.startAPI(leader.URL+",nats://"+detour.Address)
	openDetour()
	through, err := client.New(stuck.url())
	require.NoError(t, err)
	read := func(ctx context.Context) (int64, error) {
		g, err := through.NodeGroups.GetByName(ctx, &v1.GetByNameRequest{Name: d.group})
		return g.GetSpec().GetFixedNodeCount(), err
	}

	mend := leader.CutOff()
	awaitTrue(t, "a change through the majority", func() bool { return d.try("scale", d.group, "2").exitCode == 0 })
	_, err = read(t.Context())
	assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err), err)
	stuck.awaitUnready("log: ")
	unchanged := (&user{t: t, server: stuck.url()}).try("scale", d.group, "1")
	assert.Equal(t, 1, unchanged.exitCode, unchanged.stdout)

	testbed.AwaitLeaders(t, others)
	mobile.awaitOutput("moving to another NATS server")
	mobile.await("/readyz")
	assert.EqualValues(t, 2, (&user{t: t, server: mobile.url(), group: d.group}).get().GetSpec().GetFixedNodeCount())
	d.awaitRollout()

	mend()
	testbed.Await(t, "the api to answer again", func(ctx context.Context) error {
		count, err := read(ctx)
		if err == nil && count != 2 {
			require.FailNow(t, "it shows the old spec")
		}
		return err
	})
	testbed.AwaitLeaders(t, servers)
	d.assertAtRest(2)
}

func TestAnObserverThatIsCutFromKubernetesGivesItsLeaseUp(t *testing.T) {
	t.Parallel()
	d := install(t)
	relay, kubeconfig := d.plane.ThroughRelay(t)
	d.restartWith("observer", d.plane.Kubeconfig, kubeconfig)
	d.converge(groupSpec{nodes: 1})
	holder := d.services["observer"]

	mend := relay.Cut()
	holder.awaitUnready("it can't watch Kubernetes")
	blind := d.awaitWait("the observer can't do its work")
	assert.Equal(t, "ServiceBlind", blind.GetCode())
	assert.Equal(t, v1.Wait_NEEDS_PERSON, blind.GetSeverity())

	standby := startReplica(t, "serve", "observer", "--config", d.configWith())
	d.converge(groupSpec{nodes: 2})
	assert.Equal(t, v1.Wait_ROUTINE, d.awaitWait("one observer works, but another can't").GetSeverity())

	mend()
	holder.await("/readyz")
	holder.Kill()
	standby.Kill()
	assert.Equal(t, "ServiceMissing", d.awaitWait("no observer runs").GetCode())
	holder.start()
	awaitTrue(t, "status to name nothing", func() bool { return len(d.get().GetStatus().GetWaitingFor()) == 0 })
	d.assertAtRest(2)
}
