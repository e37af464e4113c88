package e2e_test

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/providers/clusterapi"
	"github.com/drover-project/drover/pkg/provider"
)

const capiPaused = "cluster.x-k8s.io/paused"

func machineOfNode(node provider.Node) string {
	name, _, _ := strings.Cut(node.Name, ".")
	return name
}

func (s *capiSite) adopt(p *clusterapi.Provider, node provider.Node) {
	s.t.Helper()
	machine, err := p.Adopt(s.t.Context(), node, capiTags)
	require.NoError(s.t, err)
	require.Equal(s.t, provider.Machine{Name: node.Name, ProviderID: node.ProviderID, Tags: capiTags}, machine)
}

// assertNoneReplaced checks that all Machines ever made are there, and that they are this many beside the control plane's.
func (s *capiSite) assertNoneReplaced(workers int) {
	s.t.Helper()
	machines := s.list("Machine", "")
	assert.Len(s.t, machines, 1+workers)
	for _, machine := range machines {
		assert.Nil(s.t, machine.GetDeletionTimestamp(), machine.GetName())
	}
	assert.Equal(s.t, 1+workers, s.hosts.Booted())
}

func (s *capiSite) setOf(deployment string) *unstructured.Unstructured {
	sets := s.list("MachineSet", ofDeployment(deployment))
	require.Len(s.t, sets, 1)
	return &sets[0]
}

var handoverStart = regexp.MustCompile(`"started":"[^"]+"`)

// ageHandover makes the MachineDeployment's record of an adoption an old one.
func (s *capiSite) ageHandover(deployment string) {
	record := s.get("MachineDeployment", deployment).GetAnnotations()["drover.dev/handover"]
	s.patch("MachineDeployment", deployment, `{metadata: {annotations: {drover.dev/handover: %q}}}`, handoverStart.ReplaceAllString(record, `"started":"2020-01-01T00:00:00Z"`))
}

func capiAdoptionCrashes(t *testing.T, management *testbed.ManagementCluster) {
	const workers = 13
	s := newSelfManagedSite(t, management)
	p, nodes := s.open(s.config()), s.deployment("old", workers)
	next := func() (node provider.Node) {
		node, nodes = nodes[0], nodes[1:]
		return node
	}
	crash := func(node provider.Node, writes int32) {
		_, err := s.openToCrash(writes).Adopt(t.Context(), node, capiTags)
		require.ErrorIs(t, err, errCrashed)
		require.NotErrorIs(t, err, provider.ErrNotFound)
	}
	for writes := int32(1); writes <= 6; writes++ {
		node := next()
		crash(node, writes)
		s.adopt(p, node)
		s.awaitReplicas("old", len(nodes))
	}

	// The adoption of another Machine calls off one that has not taken its Machine yet, and completes one that has.
	crash(nodes[1], 2)
	s.ageHandover("old")
	require.ErrorContains(t, p.Check(t.Context()), "is still paused for the adoption of Machine "+machineOfNode(nodes[1]))
	s.adopt(p, next())
	s.awaitReplicas("old", len(nodes))
	crash(next(), 3)
	s.ageHandover("old")
	s.adopt(p, next())
	s.awaitReplicas("old", len(nodes))

	// A process that stalls just before it takes its Machine must not take it once its turn is over.
	var stall sync.Once
	slow, other := nodes[1], next()
	_, err := s.openThrough(func(next http.RoundTripper, request *http.Request) (*http.Response, error) {
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/machines/") {
			stall.Do(func() {
				s.ageHandover("old")
				s.adopt(p, other)
			})
		}
		return next.RoundTrip(request)
	}).Adopt(t.Context(), slow, capiTags)
	require.ErrorContains(t, err, "was interrupted")
	s.awaitReplicas("old", len(nodes))

	// A release completes its own Machine's adoption first.
	released := next()
	crash(released, 3)
	require.NoError(t, p.Release(t.Context(), released.Name))
	s.awaitReplicas("old", len(nodes))
	require.NoError(t, p.Check(t.Context()))
	s.assertNoneReplaced(workers)

	// Somebody who resumes the controllers at the worst moment gets one more Machine, and loses none.
	last := next()
	crash(last, 3)
	s.patch("MachineSet", s.setOf("old").GetName(), `{metadata: {annotations: {%s: null}}}`, capiPaused)
	s.await("the set's new Machine", func() bool { return s.hosts.Booted() == 1+workers+1 })
	s.adopt(p, last)
	s.awaitReplicas("old", len(nodes)+1)
	s.assertNoneReplaced(workers + 1)
}

func capiConcurrentAdoptions(t *testing.T, management *testbed.ManagementCluster) {
	const workers = 5
	s := newSelfManagedSite(t, management)
	nodes := s.deployment("old", workers)
	s.patch("Machine", machineOfNode(nodes[0]), `{metadata: {annotations: {cluster.x-k8s.io/skip-remediation: mine}}}`)

	// Two replicas of the provisioner each adopt every Node, and try again as it would.
	var racers errgroup.Group
	for range 2 {
		p := s.open(s.config())
		for _, node := range nodes {
			racers.Go(func() (err error) {
				for range 10 {
					if _, err = p.Adopt(t.Context(), node, capiTags); err == nil {
						break
					}
					assert.NotErrorIs(t, err, provider.ErrNotFound)
				}
				return err
			})
		}
	}
	require.NoError(t, racers.Wait())
	s.awaitReplicas("old", 0)

	s.delete("MachineDeployment", "old")
	s.await("the MachineDeployment to go", func() bool { return s.get("MachineDeployment", "old") == nil && len(s.list("MachineSet", "")) == 0 })
	s.assertNoneReplaced(workers)
	assert.Equal(t, "Cluster", s.get("ToyMachineTemplate", "small").GetOwnerReferences()[0].Kind, "it lasts as long as the Cluster")
	for _, node := range nodes {
		machine := s.get("Machine", machineOfNode(node))
		assert.Len(t, machine.GetOwnerReferences(), 1)
		assert.Equal(t, "Cluster", metav1.GetControllerOf(machine).Kind)
		assert.Contains(t, machine.GetAnnotations(), "machine.cluster.x-k8s.io/exclude-node-draining")
		assert.True(t, metav1.IsControlledBy(s.get("ToyMachine", machine.GetName()), machine))
		assert.Contains(t, s.workload.kubeNode(node.Name).Labels, "node-role.kubernetes.io/worker")
	}
	require.NoError(t, s.open(s.config()).Release(t.Context(), nodes[0].Name))
	assert.Equal(t, "mine", s.get("Machine", machineOfNode(nodes[0])).GetAnnotations()["cluster.x-k8s.io/skip-remediation"])
}

func capiAdoptionsShareAList(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	nodes := s.deployment("old", 4)
	var lists atomic.Int32
	p := s.openThrough(func(next http.RoundTripper, request *http.Request) (*http.Response, error) {
		if strings.HasSuffix(request.URL.Path, "/machines") && request.URL.Query().Get("labelSelector") == "cluster.x-k8s.io/cluster-name="+s.name {
			lists.Add(1)
		}
		return next.RoundTrip(request)
	})
	require.NoError(t, p.Check(t.Context()))
	lists.Store(0)

	s.patch("MachineDeployment", "old", `{metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "4"}}}`)
	var calls sync.WaitGroup
	for _, node := range nodes {
		calls.Go(func() {
			_, err := p.Adopt(t.Context(), node, capiTags)
			assert.ErrorContains(t, err, "is scaled by Cluster Autoscaler")
		})
	}
	calls.Wait()
	assert.EqualValues(t, 1, lists.Load(), "lists of all Machines")

	// The shared list is only a hint: it neither hides a new Machine, nor vouches for one that has changed.
	s.adopt(p, s.standalone("late", "worker", "labels: {}"))
	s.patch("Machine", machineOfNode(nodes[0]), `{metadata: {annotations: {%s: "true"}}, spec: {providerID: "toy://other"}}`, capiPaused)
	_, err := p.Adopt(t.Context(), nodes[0], capiTags)
	require.ErrorIs(t, err, provider.ErrNotFound)
	require.ErrorContains(t, err, "0 Machines")

	s.patch("Machine", machineOfNode(nodes[0]), `{spec: {providerID: %q}}`, nodes[1].ProviderID)
	p = s.open(s.config())
	for range 2 {
		_, err = p.Adopt(t.Context(), nodes[1], capiTags)
		require.ErrorIs(t, err, provider.ErrNotFound)
		require.ErrorContains(t, err, "2 Machines")
	}
}

func capiAdoptionWaits(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p, nodes := s.open(s.config()), s.deployment("old", 3)
	waits := func(node provider.Node, cause string) {
		t.Helper()
		_, err := p.Adopt(t.Context(), node, capiTags)
		require.ErrorContains(t, err, cause)
		require.NotErrorIs(t, err, provider.ErrNotFound)
		assert.NotContains(t, s.get("MachineDeployment", "old").GetAnnotations(), capiPaused)
		assert.Equal(t, "MachineSet", metav1.GetControllerOf(s.get("Machine", machineOfNode(node))).Kind)
	}

	s.create(`{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {name: slow}, spec: {clusterName: %s, bootstrap: {dataSecretName: none},
  infrastructureRef: {apiGroup: %s, kind: ToyMachine, name: slow}}}`, s.name, capitest.API.Group)
	_, early := p.Adopt(t.Context(), provider.Node{Name: "slow", ProviderID: "toy://slow"}, capiTags)
	require.ErrorContains(t, early, "has no provider ID yet")
	require.NotErrorIs(t, early, provider.ErrNotFound)
	s.delete("Machine", "slow")
	s.await("the Machine to go", func() bool { return s.get("Machine", "slow") == nil })

	const sizes = `{metadata: {annotations: {cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: %s, cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: %[1]s}}}`
	s.patch("MachineDeployment", "old", sizes, `"3"`)
	waits(nodes[0], "is scaled by Cluster Autoscaler")
	s.patch("MachineDeployment", "old", sizes, "null")

	// What the user has paused stays paused.
	set := s.setOf("old").GetName()
	owners := map[string]string{"MachineDeployment": "old", "MachineSet": set}
	for _, kind := range []string{"MachineSet", "MachineDeployment"} {
		s.patch(kind, owners[kind], `{metadata: {annotations: {%s: by-hand}}}`, capiPaused)
	}
	s.adopt(p, nodes[0])
	for _, kind := range []string{"MachineSet", "MachineDeployment"} {
		owner := s.get(kind, owners[kind])
		assert.Equal(t, "by-hand", owner.GetAnnotations()[capiPaused], kind)
		assert.Equal(t, "2", fieldOf(owner, "spec.replicas"), kind)
		s.patch(kind, owners[kind], `{metadata: {annotations: {%s: null}}}`, capiPaused)
	}
	s.patch("MachineDeployment", "old", `{spec: {paused: true}}`)
	s.adopt(p, nodes[1])
	s.awaitReplicas("old", 1)
	assert.Equal(t, "true", fieldOf(s.get("MachineDeployment", "old"), "spec.paused"))
	s.assertNoneReplaced(3)

	// This rollout never ends, because its new Machine fails.
	s.template("Toy", "broken", "fail: no room")
	s.patch("MachineDeployment", "old", `{spec: {paused: false, template: {spec: {infrastructureRef: {name: broken}}}}}`)
	s.await("the rollout", func() bool { return len(s.list("Machine", ofDeployment("old"))) == 2 })
	waits(nodes[2], "is rolling out or scaling")
	s.patch("MachineDeployment", "old", `{spec: {template: {spec: {infrastructureRef: {name: small}}}}}`)
	testbed.Await(t, "the adoption after the rollback", func(ctx context.Context) error {
		_, err := p.Adopt(ctx, nodes[2], capiTags)
		require.NotErrorIs(t, err, provider.ErrNotFound)
		return err
	})
	s.await("the failed Machine to go", func() bool { return len(s.list("Machine", ofDeployment("old"))) == 0 })
	assert.Equal(t, "0", fieldOf(s.get("MachineDeployment", "old"), "spec.replicas"))
	s.assertNoneReplaced(3)
}

func capiNeverAdopted(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p, free := s.open(s.config()), s.standalone("free", "worker", "labels: {}")
	owner := s.create(`{apiVersion: v1, kind: ConfigMap, metadata: {name: owner}}`)
	foreign := fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s, controller: true}]", owner.GetUID())
	for cause, node := range map[string]provider.Node{
		"is part of the control plane": s.awaitNodeOf("master"),
		"belongs to a MachinePool":     s.standalone("pooled", "worker", "labels: {cluster.x-k8s.io/pool-name: pool}"),
		"belongs to a ConfigMap":       s.standalone("foreign", "worker", foreign),
		"has another Node":             {Name: "impostor", ProviderID: free.ProviderID},
		"0 Machines":                   {Name: free.Name, ProviderID: "toy://other"},
	} {
		_, err := p.Adopt(t.Context(), node, capiTags)
		require.ErrorIs(t, err, provider.ErrNotFound)
		require.ErrorContains(t, err, cause)
	}
	assert.Empty(t, s.list("Machine", "drover.dev/node"))
	s.adopt(p, free)
}
