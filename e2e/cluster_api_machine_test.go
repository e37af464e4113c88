package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers/clusterapi"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func capiContract(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	existing := s.deployment("existing", 4)
	providertest.Run(t, providertest.Subject{
		Open:    func(*testing.T) provider.Provider { return s.open(s.config()) },
		Request: s.request("", "small"), NoRestart: clusterapi.Traits.NoRestart,
		Existing: func(t *testing.T) (node provider.Node) {
			require.NotEmpty(t, existing, "the suite needs a larger MachineDeployment")
			node, existing = existing[0], existing[1:]
			return node
		},
	})
	assert.Len(t, s.hosts.Hosts(), 1+len(existing), "the control plane, and what was not adopted")
}

func capiObjects(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p := s.open(s.config())
	s.template("Old", "cpu-small", "cpus: 3, lateID: true")
	s.patch("Cluster", s.name, `{metadata: {labels: {cluster.x-k8s.io/watch-filter: blue}}}`)
	request := s.request("a", "small")
	request.Zone, request.UserData, request.Image.Id = "south", "#cloud-config\nhostname: '{{ mine }}'\n", "OldMachineTemplate/{platform}-{preset}"

	made, err := p.Create(t.Context(), request)

	require.NoError(t, err)
	machine, clone := s.get("Machine", request.Name), s.get("OldMachine", request.Name)
	assert.Equal(t, "south", fieldOf(machine, "spec.failureDomain"))
	assert.Equal(t, "v1.34.1", fieldOf(machine, "spec.version"))
	assert.Equal(t, "blue", machine.GetLabels()["cluster.x-k8s.io/watch-filter"])
	assert.Equal(t, "3", fieldOf(clone, "spec.cpus"))
	assert.Equal(t, map[string]string{"rack": "a", "cluster.x-k8s.io/cluster-name": s.name, "cluster.x-k8s.io/watch-filter": "blue"}, clone.GetLabels())
	assert.Equal(t, map[string]string{
		"note": "kept", "cluster.x-k8s.io/cloned-from-name": "cpu-small", "cluster.x-k8s.io/cloned-from-groupkind": "OldMachineTemplate." + capitest.API.Group,
	}, clone.GetAnnotations())
	secret, err := management.Client.CoreV1().Secrets(s.name).Get(t.Context(), fieldOf(machine, "spec.bootstrap.dataSecretName"), metav1.GetOptions{})
	require.NoError(t, err)
	assert.Contains(t, string(secret.Data["value"]), request.UserData)
	assert.Contains(t, string(secret.Data["value"]), "/run/cluster-api/bootstrap-success.complete")

	s.await("the provider ID", func() bool { return fieldOf(s.get("Machine", request.Name), "spec.providerID") != "" })
	assert.Empty(t, s.workload.kubeNode(request.Name).Spec.ProviderID)
	require.NoError(t, p.LinkNode(t.Context(), request.Name))
	assert.Equal(t, provider.Node{Name: request.Name, ProviderID: "toy://" + string(clone.GetUID())}, s.awaitNodeOf(request.Name))
	found, err := p.Get(t.Context(), request.Name)
	require.NoError(t, err)
	assert.Equal(t, made, found, "Drover's own ID for it never changes")

	// This set selects every Machine of the Cluster, and deletes those that it adopts.
	s.standalone("bait", "worker", "labels: {}")
	s.patch("Machine", "master", `{metadata: {ownerReferences: [{apiVersion: v1, kind: Secret, name: %s, uid: %s, controller: true}]}}`, secret.Name, secret.UID)
	s.create(`{kind: MachineSet, metadata: {name: greedy}, spec: {clusterName: %s, replicas: 0, selector: {matchLabels: {cluster.x-k8s.io/cluster-name: %[1]s}},
  template: {metadata: {labels: {cluster.x-k8s.io/cluster-name: %[1]s}},
    spec: {clusterName: %[1]s, bootstrap: {dataSecretName: worker}, infrastructureRef: {apiGroup: %s, kind: ToyMachineTemplate, name: small}}}}}`, s.name, capitest.API.Group)
	s.await("the set to delete the other Machine", func() bool { return s.get("Machine", "bait") == nil })
	machine = s.get("Machine", request.Name)
	assert.Equal(t, "Cluster", metav1.GetControllerOf(machine).Kind)
	assert.Nil(t, machine.GetDeletionTimestamp())

	// The check finds every Machine unhealthy that it looks at.
	s.create(`{kind: MachineHealthCheck, metadata: {name: strict}, spec: {clusterName: %s, selector: {matchLabels: {cluster.x-k8s.io/cluster-name: %[1]s}},
  checks: {unhealthyNodeConditions: [{type: Ready, status: "True", timeoutSeconds: 0}]}}}`, s.name)
	s.await("the health check", func() bool { return fieldOf(s.get("MachineHealthCheck", "strict"), "status.targets") == "[master]" })
	assert.Nil(t, conditionOf(s.get("Machine", request.Name), "HealthCheckSucceeded"))

	require.NoError(t, p.Release(t.Context(), request.Name))
	s.await("the released Machine to be checked", func() bool { return conditionOf(s.get("Machine", request.Name), "HealthCheckSucceeded") != nil })
	assert.NotContains(t, s.get("Machine", request.Name).GetAnnotations(), "machine.cluster.x-k8s.io/exclude-node-draining")
}

func capiRefusals(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p := s.open(s.config())
	s.template("Toy", "empty", "cpus: 0")
	elsewhere := s.request("zone", "small")
	elsewhere.Zone = "west"
	for cause, request := range map[string]provider.Request{
		`no failure domain "west"; use one of north, south`: elsewhere,
		"there is no ToyMachineTemplate":                    s.request("missing", "huge"),
		"spec.cpus":                                         s.request("refused", "empty"),
	} {
		_, err := p.Create(t.Context(), request)
		require.ErrorIs(t, err, provider.ErrInvalid)
		require.ErrorContains(t, err, cause)
		assert.Empty(t, s.leftOf(request.Name))
	}

	taken := s.request("taken", "small")
	s.create(`{apiVersion: %s, kind: ToyMachine, metadata: {name: %s}, spec: {cpus: 1}}`, capitest.API, taken.Name)
	_, err := p.Create(t.Context(), taken)
	require.ErrorContains(t, err, "is not Drover's")
	require.NoError(t, p.Delete(t.Context(), taken.Name))
	require.NoError(t, p.Delete(t.Context(), "master"))
	assert.Equal(t, []string{"ToyMachine"}, s.leftOf(taken.Name))
	assert.Nil(t, s.get("Machine", "master").GetDeletionTimestamp())

	config := s.config()
	config.Catalog = &v1.Catalog{
		Platforms: []*v1.Platform{{Name: "cpu", Presets: []*v1.Preset{{Name: "small"}, {Name: "empty"}, {Name: "huge"}}}},
		Images:    []*v1.Image{{Platforms: []string{"cpu"}, Id: "ToyMachineTemplate/{preset}"}, {Platforms: []string{"cpu"}, Id: "OtherMachineTemplate/{preset}"}},
	}
	err = s.open(config).Check(t.Context())
	for _, problem := range []string{"a clone of ToyMachineTemplate empty is refused", "no ToyMachineTemplate " + s.name + "/huge", "look up the kind OtherMachineTemplate"} {
		require.ErrorContains(t, err, problem)
	}
	assert.NotContains(t, err.Error(), "small")

	for family, want := range map[string]string{"Toy": "InstanceCreateFailed: no room", "Old": "CreateError: no room"} {
		s.template(family, "full", "fail: no room")
		request := s.request(strings.ToLower(family), "full")
		request.Image.Id = family + "MachineTemplate/full"
		_, err := p.Create(t.Context(), request)
		require.NoError(t, err)
		s.await("the failure", func() bool {
			failure, err := p.JoinFailure(t.Context(), request.Name)
			require.NoError(t, err)
			return failure == fmt.Sprintf("%sMachine %s/%s: %s", family, s.name, request.Name, want)
		})
		require.NoError(t, p.Delete(t.Context(), request.Name))
		s.awaitNothingLeftOf(request.Name)
	}
}

func capiCreateCrashes(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p := s.open(s.config())
	for writes := int32(1); writes <= 4; writes++ {
		repeated, abandoned := s.request(fmt.Sprint("repeated", writes), "small"), s.request(fmt.Sprint("abandoned", writes), "small")
		for _, request := range []provider.Request{repeated, abandoned} {
			_, err := s.openToCrash(writes).Create(t.Context(), request)
			require.ErrorIs(t, err, errCrashed)
			require.NotErrorIs(t, err, provider.ErrInvalid)
		}
		listed, err := p.List(t.Context(), capiTags.Installation, capiTags.Cluster)
		require.NoError(t, err)
		require.Len(t, listed, int(writes)+1, "what is half made is listed")

		made, err := p.Create(t.Context(), repeated)
		require.NoError(t, err)
		assert.Contains(t, listed, made)
		assert.Equal(t, []string{"Machine", "ToyMachine", "Secret"}, s.leftOf(repeated.Name))
		s.await("Cluster API to see it provisioned", func() bool { return hasCondition(s.get("Machine", repeated.Name), "InfrastructureReady", "True") })

		require.NoError(t, p.Delete(t.Context(), abandoned.Name))
		s.awaitNothingLeftOf(abandoned.Name)
	}
	assert.Len(t, s.hosts.Hosts(), 1+4)
}

func capiAbsence(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p, request := s.open(s.config()), s.request("a", "small")
	made, err := p.Create(t.Context(), request)
	require.NoError(t, err)
	assertInDoubt := func(p *clusterapi.Provider, name, cause string) {
		t.Helper()
		other := request
		other.Name = name
		_, getErr := p.Get(t.Context(), name)
		_, listErr := p.List(t.Context(), capiTags.Installation, capiTags.Cluster)
		_, createErr := p.Create(t.Context(), other)
		_, adoptErr := p.Adopt(t.Context(), provider.Node{Name: name, ProviderID: "toy://unknown"}, capiTags)
		for _, err := range []error{getErr, listErr, createErr, adoptErr, p.Delete(t.Context(), name), p.Release(t.Context(), name), p.Check(t.Context())} {
			require.ErrorContains(t, err, cause)
			require.NotErrorIs(t, err, provider.ErrNotFound)
			require.NotErrorIs(t, err, provider.ErrInvalid)
		}
	}
	plain := testbed.SharedControlPlane(t).Kubeconfig
	for cause, change := range map[string]func(*configv1.Cluster, *configv1.ClusterApiProvider){
		"has no Cluster " + s.name + "/typo": func(_ *configv1.Cluster, settings *configv1.ClusterApiProvider) { settings.ClusterName = "typo" },
		"forbidden":                          func(_ *configv1.Cluster, settings *configv1.ClusterApiProvider) { settings.Namespace = "default" },
		"doesn't serve cluster.x-k8s.io":     func(_ *configv1.Cluster, settings *configv1.ClusterApiProvider) { settings.Kubeconfig = plain },
		"is another cluster": func(config *configv1.Cluster, settings *configv1.ClusterApiProvider) {
			config.Kubeconfig, settings.Kubeconfig = plain, s.kubeconfig
		},
	} {
		config := s.config()
		change(config, config.GetProvider().GetClusterApi())
		assertInDoubt(s.open(config), request.Name, cause)
	}

	// This is what `clusterctl move` does to the cluster that it moves from.
	s.patch("Cluster", s.name, `{spec: {paused: true}}`)
	s.await("the pause", func() bool { return hasCondition(s.get("Cluster", s.name), "Paused", "True") })
	require.ErrorContains(t, p.Delete(t.Context(), request.Name), "is paused")
	listed, err := p.List(t.Context(), capiTags.Installation, capiTags.Cluster)
	require.ErrorIs(t, err, provider.ErrIncomplete)
	assert.Equal(t, []provider.Machine{made}, listed)
	moved := s.get("Machine", request.Name)
	require.Nil(t, moved.GetDeletionTimestamp())
	s.patch("ToyMachine", request.Name, `{metadata: {ownerReferences: null}}`)
	s.delete("Machine", request.Name)
	s.patch("Machine", request.Name, `{metadata: {finalizers: null}}`)
	assertInDoubt(p, request.Name, "is paused")

	// It arrives with another UID.
	moved.SetResourceVersion("")
	_, err = s.of("Machine").Create(t.Context(), moved, metav1.CreateOptions{})
	require.NoError(t, err)
	s.patch("Cluster", s.name, `{spec: {paused: false}}`)
	found, err := p.Get(t.Context(), request.Name)
	require.NoError(t, err)
	assert.Equal(t, made, found)
}

func capiDeletion(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	p, request := s.open(s.config()), s.request("a", "small")
	made, err := p.Create(t.Context(), request)
	require.NoError(t, err)
	s.await("the provider ID", func() bool { return fieldOf(s.get("Machine", request.Name), "spec.providerID") != "" })
	require.NoError(t, p.LinkNode(t.Context(), request.Name))
	s.awaitNodeOf(request.Name)
	// Nothing ends this pod here, so a drain would never finish.
	pod := s.workload.podTemplate("stuck")
	pod.Spec = corev1.PodSpec{NodeName: request.Name, Containers: pod.Spec.Containers}
	s.workload.createPod("stuck", pod)
	s.patch("ToyMachine", request.Name, `{metadata: {finalizers: [%s, test.drover.dev/slow]}}`, s.get("ToyMachine", request.Name).GetFinalizers()[0])

	s.delete("Machine", request.Name)

	s.await("the infrastructure's deletion", func() bool {
		return conditionOf(s.get("Machine", request.Name), "Deleting")["reason"] == "WaitingForInfrastructureDeletion"
	})
	assert.Nil(t, s.workload.pods("stuck")[0].DeletionTimestamp)
	assert.False(t, s.workload.kubeNode(request.Name).Spec.Unschedulable)
	found, err := p.Get(t.Context(), request.Name)
	require.NoError(t, err)
	assert.Equal(t, made, found, "it is neither gone nor stopped while its host runs")
	testbed.Await(t, "a call that times out to say why", func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 500*time.Millisecond)
		defer cancel()
		err := p.Delete(ctx, request.Name)
		require.Error(t, err)
		if !strings.Contains(err.Error(), "Waiting for ToyMachine to be deleted") {
			return err
		}
		return nil
	})

	s.patch("ToyMachine", request.Name, `{metadata: {finalizers: [%s]}}`, s.get("ToyMachine", request.Name).GetFinalizers()[0])
	require.NoError(t, p.Delete(t.Context(), request.Name))
	assert.Equal(t, []string{"master"}, s.hosts.Hosts())
	s.awaitNothingLeftOf(request.Name)
}

func capiZoneNames(t *testing.T, management *testbed.ManagementCluster) {
	s := newSelfManagedSite(t, management)
	config, request := s.config(), s.request("a", "small")
	request.Zone = "region-2"
	_, err := s.open(config).Create(t.Context(), request)
	require.ErrorContains(t, err, "map the zone in failure_domains")

	old := s.standalone("old", "worker", "labels: {}")
	s.patch("Machine", machineOfNode(old), `{spec: {failureDomain: south}}`)
	namedTenant(t, management.ControlPlane).kubectl("label", "node", old.Name, "topology.kubernetes.io/zone=region-2")
	require.ErrorContains(t, s.open(config).Check(t.Context()), "add `region-2: \"south\"` to failure_domains")

	config.GetProvider().GetClusterApi().FailureDomains = map[string]string{"region-2": "south"}
	require.NoError(t, s.open(config).Check(t.Context()))
	_, err = s.open(config).Create(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, "south", fieldOf(s.get("Machine", request.Name), "spec.failureDomain"))
}
