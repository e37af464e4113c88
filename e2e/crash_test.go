package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/e2e/testbed"
)

// Every node is pinned, and each round lets two go. So each crash is sure to fall inside the one rollout, with work
// in flight.
func TestARolloutSurvivesTheCrashOfEachServiceAndAFlushedRedis(t *testing.T) {
	t.Parallel()
	const nodes, surge, pods, podsAway = 18, 2, 36, 4
	d := install(t)
	spec := groupSpec{nodes: nodes, strategy: "max_surge: 2"}
	d.converge(spec)
	d.deploy(pods, podsAway)
	d.pin(d.nodeNames()...)
	witness, census := d.startWitness(), d.startCensus()
	d.apply(spec.changed())

	var made int
	atOnce := func() bool { return true }
	aMachineIsMade := func() bool { return census.count() > made }
	aNodeRegisters := func() bool { seen, _ := witness.replay(); return nodes+seen.nodesAdded > made }
	aMachineIsDeleted := func() bool { return len(d.machines()) < nodes+surge || aMachineIsMade() }
	for _, round := range []struct {
		when    func() bool
		victims []string
		andNATS bool
	}{
		{when: atOnce, victims: []string{"drainer"}},
		{when: aMachineIsMade, victims: []string{"provisioner"}},
		{when: aMachineIsDeleted, victims: []string{"scheduler"}},
		{when: aNodeRegisters, victims: []string{"observer"}},
		{when: aMachineIsMade, victims: []string{"status-aggregator"}},
		{when: aMachineIsMade, victims: []string{"api"}},
		{when: aMachineIsDeleted, victims: serviceNames},
		{when: aMachineIsMade, andNATS: true},
	} {
		held := d.awaitTwoHeldDrains()
		made = census.count()
		d.unpin(held...)
		for deadline := time.Now().Add(testbed.Patience); !round.when(); <-time.After(time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "the moment to kill %v never came", round.victims)
		}

		for _, victim := range round.victims {
			require.True(t, d.services[victim].Running(), victim)
			d.services[victim].Kill()
		}
		if round.andNATS {
			d.nats.Stop()
			d.nats.Start()
		}
		d.flushRedis()
		for _, victim := range round.victims {
			d.services[victim].start()
		}
		d.awaitReady(serviceNames...)
	}
	d.unpin(d.awaitTwoHeldDrains()...)

	d.awaitRollout()
	d.awaitServing(workload, pods)
	witness.testify().assertFullRollout(t, promise{nodes: nodes, surge: surge, pods: pods, podsAway: podsAway})
	census.assertOneMachinePerRequest(2 * nodes)
	d.assertAtRest(nodes)
}

func TestCountsOutliveRedisAndReturnToIt(t *testing.T) {
	t.Parallel()
	d := install(t)
	d.converge(groupSpec{nodes: 2})
	d.assertAtRest(2)

	d.flushRedis()
	d.assertAtRest(2)

	d.redis.Stop()
	d.converge(groupSpec{nodes: 3})
	assert.EqualValues(t, 3, d.get().GetStatus().GetReadyNodeCount())

	d.redis.Start()
	d.assertAtRest(3)
}
