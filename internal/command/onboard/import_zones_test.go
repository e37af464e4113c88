package onboard

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// poolIn returns a pool with a Node in each of these zones. An empty one is no zone.
func poolIn(zones ...string) *cluster {
	c := clusterOf()
	for i, zone := range zones {
		n := node(fmt.Sprint("n", i), "agentpool=web")
		if zone != "" {
			n.Labels[corev1.LabelTopologyZone] = zone
		}
		c.nodes = append(c.nodes, n)
	}
	return c
}

func TestABalancedPoolBecomesOneGroupWithItsZones(t *testing.T) {
	drafts := draftGroups(poolIn("b", "a", "c", "a"), nil)

	require.Len(t, drafts, 1)
	spec := drafts[0].group.GetSpec()
	assert.Equal(t, []string{"a", "b", "c"}, spec.GetZones())
	assert.Empty(t, spec.GetZone())
	assert.EqualValues(t, 4, spec.GetFixedNodeCount())
	assert.Len(t, drafts[0].warnings, 1, "only that of the pool's manager")
}

func TestAnUnevenPoolBecomesAGroupForEachZone(t *testing.T) {
	drafts := draftGroups(poolIn("a", "a", "a", "b"), nil)

	require.Equal(t, map[string]string{"web-a": "n0 n1 n2", "web-b": "n3"}, membersOf(drafts))
	assert.Equal(t, "b", drafts[1].group.GetSpec().GetZone())
	assert.Equal(t, map[string]string{"agentpool": "web", corev1.LabelTopologyZone: "b"}, drafts[1].group.GetSpec().GetAdopt().GetNodeSelector())
	text, err := drafts[0].document()
	require.NoError(t, err)
	assert.Contains(t, text, "a group for each zone")

	assert.Len(t, draftGroups(poolIn("a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k"), nil), admission.MaxZones+1)
}

func TestAPoolGetsNoZonesThatItsSuccessorsCouldNotKeep(t *testing.T) {
	docker := &configv1.Cluster{Provider: &configv1.Provider{Kind: &configv1.Provider_Docker{}}}
	for _, drafts := range [][]*groupDraft{draftGroups(poolIn("a", "b", ""), nil), draftGroups(poolIn("a", "a", "a", "b"), docker)} {
		require.Len(t, drafts, 1)
		assert.Empty(t, drafts[0].group.GetSpec().GetZones())
		assert.Contains(t, drafts[0].warnings[1], "a successor may be in any")
	}
}

func TestASurgeNeedsASpareHostInEveryZone(t *testing.T) {
	host := func(address, zone string) *configv1.SshHost {
		return &configv1.SshHost{Address: address, Platform: "rack", Preset: "small", Zone: zone}
	}
	hosts := &configv1.SshProvider{Hosts: []*configv1.SshHost{host("n0.test", "a"), host("n1.test", "b"), host("spare-a.test", "a")}}
	settings := &configv1.Cluster{
		Provider: &configv1.Provider{Kind: &configv1.Provider_Ssh{Ssh: hosts}},
		Catalog:  &v1.Catalog{Platforms: []*v1.Platform{{Name: "rack", Presets: []*v1.Preset{{Name: "small", Vcpus: 4, MemoryGibibytes: 16}}}}},
	}
	assert.EqualValues(t, 1, draftGroups(poolIn("a", "b"), settings)[0].group.GetSpec().GetStrategy().GetMaxUnavailable().GetCount())

	hosts.Hosts = append(hosts.Hosts, host("spare-b.test", "b"))
	assert.Nil(t, draftGroups(poolIn("a", "b"), settings)[0].group.GetSpec().GetStrategy())

	assert.Contains(t, draftGroups(poolIn("a", "c"), settings)[0].warnings, "no Node of it in zone c can be replaced, because no ssh host has its size and its zone.")
}
