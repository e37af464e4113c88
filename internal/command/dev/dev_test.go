package dev_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/dev"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

func optionsIn(dir string) dev.Options { return dev.Options{Listen: "127.0.0.1:0", DataDir: dir} }

func start(t *testing.T, dir string) (*dev.Server, *client.Client) {
	server, err := dev.Start(t.Context(), optionsIn(dir))
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, server.Close()) })
	c, err := client.New(server.URL())
	require.NoError(t, err)
	return server, c
}

func TestADataDirectoryServesOneProcessAtATimeAndKeepsItsGroupsAndKey(t *testing.T) {
	const userData = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIOMqqnkVzrm0SdG6UOoqKLsabgH5C9okWi0dh2l9GKJl"
	dir := filepath.Join(t.TempDir(), "data")
	first, c := start(t, dir)
	_, err := dev.Start(t.Context(), optionsIn(dir))
	require.ErrorContains(t, err, "another `drover dev` is using "+dir)
	_, err = dev.Start(t.Context(), optionsIn(dir))
	require.ErrorContains(t, err, "another `drover dev`", "a refused start leaves the lock alone")
	created, err := c.NodeGroups.Create(t.Context(), &v1.CreateNodeGroupRequest{Metadata: &v1.ResourceMetadata{Name: "web"}, Spec: &v1.NodeGroupSpec{
		Size: &v1.NodeGroupSpec_FixedNodeCount{},
		Template: &v1.NodeTemplate{
			CloudInitUserData: userData, Resources: &v1.ResourcesSpec{Platform: "cpu-e2", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}},
		},
	}})
	require.NoError(t, err)
	require.NoError(t, first.Close())

	_, c = start(t, dir)

	g, err := c.NodeGroups.GetByName(t.Context(), &v1.GetByNameRequest{Name: "web"})
	require.NoError(t, err)
	assert.Equal(t, created.GetResourceId(), g.GetMetadata().GetId())
	assert.Equal(t, userData, g.GetSpec().GetTemplate().GetCloudInitUserData())
	key, err := os.Stat(filepath.Join(dir, "secrets.key"))
	require.NoError(t, err)
	assert.Zero(t, key.Mode().Perm()&0o077)
}

func TestAFailedStartSaysWhyAndLetsGoOfTheDirectory(t *testing.T) {
	for _, c := range []struct{ file, text, want string }{
		{"cluster-kind", "a real cluster", "holds the groups of a real cluster"},
		{"secrets.key", "damaged", "does not hold 32 bytes"},
	} {
		dir := t.TempDir()
		require.NoError(t, os.WriteFile(filepath.Join(dir, c.file), []byte(c.text), 0o600))
		_, err := dev.Start(t.Context(), optionsIn(dir))
		require.ErrorContains(t, err, c.want)

		require.NoError(t, os.Remove(filepath.Join(dir, c.file)))
		start(t, dir)
	}
}

func TestTheDataDirectoryOfServeAllIsRefused(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "installation"), []byte("acme-prod"), 0o600))

	_, err := dev.Start(t.Context(), optionsIn(dir))

	require.ErrorContains(t, err, `holds installation "acme-prod"`)
}
