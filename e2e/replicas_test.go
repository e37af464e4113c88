package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/store/eventlog"
)

func TestARolloutOnThreeReplicasSurvivesTheLossOfTheLeader(t *testing.T) {
	t.Parallel()
	servers := testbed.StartNATSCluster(t, 3)
	d := configureReplicated(t, newTenant(t, testbed.SharedControlPlane(t)), servers)
	d.bringUp()
	spec := groupSpec{nodes: 4, strategy: "max_surge: 2"}
	d.converge(spec)
	d.pin(d.nodeNames()...)
	census := d.startCensus()
	d.apply(spec.changed())
	held := d.awaitTwoHeldDrains()

	js, replicas, leader := jetStreamOf(t, d.nats.URL), map[string]int{}, ""
	for info := range js.ListStreams(t.Context()).Info() {
		if replicas[info.Config.Name] = info.Config.Replicas; info.Config.Name == eventlog.Stream {
			leader = info.Cluster.Leader
		}
	}
	require.Equal(t, map[string]int{eventlog.Stream: 3, "KV_drover-secrets": 3, "KV_drover-leases": 3}, replicas)
	d.unpin(held...)
	named(t, servers, leader).Stop()

	d.unpin(d.awaitTwoHeldDrains()...)
	testbed.AwaitLeaders(t, servers)
	d.awaitRollout()
	var findings string
	testbed.Await(t, "the doctor to miss the server", func(context.Context) error {
		if findings, _ = d.doctor([]string{"replicas: 3", "replicas: 5"}, "--service", "scheduler"); !strings.Contains(findings, "DROVER_LOG on "+leader+" is away") {
			return fmt.Errorf("it says %s", findings)
		}
		return nil
	})
	assert.Contains(t, findings, "warn  replicas: DROVER_LOG has 3, and nats.replicas says 5")
	census.assertOneMachinePerRequest(8)
	d.assertAtRest(4)
}
