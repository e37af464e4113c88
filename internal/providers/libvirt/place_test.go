package libvirt

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func TestAZoneOrASizeThatNoHypervisorHasIsInvalidEvenWhileAllAreDown(t *testing.T) {
	down := func(zone string, vcpus, memory int32) *configv1.LibvirtHypervisor {
		return &configv1.LibvirtHypervisor{Uri: "qemu:///system?socket=" + filepath.Join(t.TempDir(), "none"), Zone: zone, Vcpus: vcpus, MemoryGibibytes: memory}
	}
	p, err := Open(Options{
		Config:  &configv1.LibvirtProvider{Hypervisors: []*configv1.LibvirtHypervisor{down("a", 4, 32), down("a", 8, 8), down("b", 16, 64)}},
		Cluster: "one", JetStream: natstest.Start(t, 1).Connect(), Replicas: 1,
	})
	require.NoError(t, err)
	create := func(zone string, vcpus, memory int32) error {
		r := request()
		r.Zone, r.Preset = zone, &v1.Preset{Name: "big", Vcpus: vcpus, MemoryGibibytes: memory}
		_, err := p.Create(t.Context(), r)
		return err
	}

	for problem, err := range map[string]error{
		`no hypervisor is in zone "c"`:                            create("c", 1, 1),
		`preset "big" is larger than every hypervisor in zone a;`: create("a", 8, 32),
		`preset "big" is larger than every hypervisor;`:           create("", 17, 1),
	} {
		assert.ErrorIs(t, err, provider.ErrInvalid)
		assert.ErrorContains(t, err, problem)
	}
	for _, err := range []error{create("a", 4, 32), create("b", 8, 32), create("", 16, 64)} {
		assert.ErrorContains(t, err, "no hypervisor that can be reached")
		assert.NotErrorIs(t, err, provider.ErrInvalid)
	}
}
