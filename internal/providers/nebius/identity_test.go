package nebius_test

import (
	"testing"

	computev1 "github.com/nebius/gosdk/proto/nebius/compute/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

func TestTheKubeletGetsTheProviderIDThatCreateReturns(t *testing.T) {
	w, g := newWorld(t), newGuest(t)
	machine := w.create(requestFor("node-a"))
	instance := w.cloud.Instance("node-a")
	require.Equal(t, "nebius://"+instance.GetMetadata().GetId(), machine.ProviderID)
	g.boot(instance.GetSpec().GetCloudInitUserData())

	for _, wrong := range []string{"exit 22", "true", "echo '<html>'"} {
		g.standIn("curl", wrong)
		ran, err := g.run(". " + provider.RunKubelet)
		require.Error(t, err, wrong)
		assert.Empty(t, ran, "no kubelet registers with another ID")
	}

	g.standIn("curl", `printf '%s\n' "$*" >asked; printf `+instance.GetMetadata().GetId())
	ran, err := g.run(". " + provider.RunKubelet)
	require.NoError(t, err)
	assert.Contains(t, ran, "--provider-id="+machine.ProviderID+"\n")
	assert.Contains(t, g.read("asked"), "-H Metadata: true http://metadata.nebius.internal/v1/instance-data/id")
}

// addEarlierMachine makes an instance with the labels that earlier releases gave it, and returns what they reported.
func (w *world) addEarlierMachine(name string) provider.Machine {
	w.cloud.AddInstance(name, &computev1.InstanceSpec{Hostname: name, Preemptible: &computev1.PreemptibleSpec{OnPreemption: computev1.PreemptibleSpec_STOP}})
	for key, value := range map[string]string{"drover-installation": "test", "drover-cluster": "one", "drover-group": "mk8snodegroup-test", "drover-revision": "1"} {
		w.cloud.Label(name, key, value)
	}
	return provider.Machine{Name: name, ProviderID: "nebius://project-test/" + name, Tags: groupTags}
}

func TestAMachineKeepsItsProviderIDForLife(t *testing.T) {
	for name, made := range map[string]func(*world) provider.Machine{
		"by this release":   func(w *world) provider.Machine { return w.create(preemptibleRequest("node-a")) },
		"by an earlier one": func(w *world) provider.Machine { return w.addEarlierMachine("node-a") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			machine := made(w)
			w.reopen()
			assert.Equal(t, []provider.Machine{machine}, w.list())
			assert.Equal(t, machine, w.create(requestFor("node-a")), "a create that is repeated")
			require.NoError(t, w.Restart(t.Context(), "node-a"))
			assert.Equal(t, machine, w.get("node-a"))

			for range 2 {
				require.NoError(t, w.Release(t.Context(), "node-a"))
				assert.Equal(t, provider.Machine{Name: "node-a", ProviderID: machine.ProviderID}, w.get("node-a"))
				assert.Equal(t, machine, w.adopt(provider.Node{Name: "node-a", ProviderID: machine.ProviderID, Addresses: []string{addressOf(w.cloud.Instance("node-a"))}}))
				assert.Equal(t, []provider.Machine{machine}, w.list())
			}
		})
	}
}
