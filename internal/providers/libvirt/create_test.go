package libvirt

import (
	"io/fs"
	"strings"
	"testing"

	"github.com/diskfs/go-diskfs/backend/file"
	"github.com/diskfs/go-diskfs/filesystem/fat12"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

var (
	_ provider.Adopter     = (*Provider)(nil)
	_ provider.JoinWatcher = (*Provider)(nil)
)

func request() provider.Request {
	return provider.Request{
		Name: "no", Tags: provider.Tags{Installation: "test", Cluster: "one", GroupID: `"/><a b='&`, Revision: 3},
		Template: &v1.NodeTemplate{BootDisk: &v1.DiskSpec{}}, Preset: &v1.Preset{Vcpus: 2, MemoryGibibytes: 4}, Image: &v1.Image{Id: "base"},
		UserData: "#cloud-config\npassword: hunter2\n", Join: provider.Join{APIServer: "https://127.0.0.1:6443", Token: "abcdef.0123456789abcdef"},
	}
}

func TestWhatNoHypervisorCouldHonourIsRefusedBeforeAnyIsAsked(t *testing.T) {
	for problem, spoil := range map[string]func(*provider.Request){
		"is no name":                 func(r *provider.Request) { r.Name = "../a" },
		"has GPUs":                   func(r *provider.Request) { r.Preset.Gpus = 1 },
		"remove boot_disk.type":      func(r *provider.Request) { r.Template.BootDisk.Type = v1.DiskSpec_NETWORK_HDD },
		"boot_disk.block_size_bytes": func(r *provider.Request) { r.Template.BootDisk.BlockSizeBytes = 4096 },
		"image has no id":            func(r *provider.Request) { r.Image.Id = "" },
		"read as several":            func(r *provider.Request) { r.Labels = map[string]string{"a": "b,c"} },
	} {
		r := request()
		spoil(&r)
		_, err := new(Provider).Create(t.Context(), r)
		require.ErrorIs(t, err, provider.ErrInvalid)
		assert.ErrorContains(t, err, problem)
	}
}

func TestTheSeedHoldsTheJoinWithTheHypervisorsZone(t *testing.T) {
	for _, size := range []int{0, 500 << 10, 3 << 20} {
		r := request()
		r.UserData += strings.Repeat("#", size)
		seed, err := seedFor(r, "libvirt://id", "rack-a")
		require.NoError(t, err)
		again, _ := seedFor(r, "libvirt://id", "rack-a")
		require.Len(t, again, len(seed), "a repeat must fit the volume")

		image := newMemoryFile(len(seed))
		copy(image.data, seed)
		volume, err := fat12.Read(file.New(image, true), int64(len(seed)), 0, 512)
		require.NoError(t, err)
		assert.Equal(t, "CIDATA", strings.TrimSpace(volume.Label()))
		metaData, err := fs.ReadFile(volume, "meta-data")
		require.NoError(t, err)
		assert.JSONEq(t, `{"instance-id": "no", "local-hostname": "no"}`, string(metaData))

		r.Labels = map[string]string{"topology.kubernetes.io/zone": "rack-a"}
		want, err := r.CloudInit("libvirt://id", nil)
		require.NoError(t, err)
		userData, err := fs.ReadFile(volume, "user-data")
		require.NoError(t, err)
		assert.True(t, want == string(userData), "user data of %d bytes", size)
	}
}

func TestByDefaultADomainUsesKVMAndTheDefaultNetworkAndHoldsNoSecret(t *testing.T) {
	definition := (&hypervisor{config: &configv1.LibvirtHypervisor{}}).definitionFor(request(), "/pool")
	text, err := definition.Marshal()
	require.NoError(t, err)
	for _, part := range []string{`<domain type="kvm">`, `<cpu mode="host-passthrough">`, `<source network="default">`} {
		assert.Contains(t, text, part)
	}
	assert.NotRegexp(t, "hunter2|abcdef", text)

	r, err := recordOf(definition)
	require.NoError(t, err)
	assert.Equal(t, request().Tags, r.tags())
	assert.Equal(t, "default", r.Pool)
}
