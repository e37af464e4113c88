package dev_test

import (
	"archive/zip"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The release of format 1 made this data directory: it applied format-1.yaml, ran three pods, and rolled web once.
// Never make it again with a later release.
func TestADataDirectoryOfFormat1OpensWholeAndOutdatesNoNode(t *testing.T) {
	archive, err := zip.OpenReader("testdata/format-1.zip")
	require.NoError(t, err)
	defer archive.Close()
	dir := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.CopyFS(dir, archive))
	_, c := start(t, dir)

	file, err := os.Open("testdata/format-1.yaml")
	require.NoError(t, err)
	defer file.Close()
	documents, err := protofile.Read[*v1.NodeGroup](file.Name(), file)
	require.NoError(t, err)
	require.Len(t, documents, 2)
	for _, document := range documents {
		applied, err := c.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{document.Message}})
		require.NoError(t, err)
		assert.Equal(t, v1.ApplyResult_UNCHANGED, applied.GetItems()[0].GetOutcome())
		g, err := c.Wait(t.Context(), applied.GetItems()[0].GetId(), nil)
		require.NoError(t, err)
		assert.Zero(t, g.GetStatus().GetOutdatedNodeCount())
		g, err = c.NodeGroups.Get(t.Context(), &v1.GetNodeGroupRequest{Id: g.GetMetadata().GetId()})
		require.NoError(t, err)
		assert.Equal(t, document.Message.GetSpec().GetTemplate().GetCloudInitUserData(), g.GetSpec().GetTemplate().GetCloudInitUserData())
	}

	// A new node shows that the services work on the old state, and that they leave the old nodes alone.
	web, err := c.NodeGroups.GetByName(t.Context(), &v1.GetByNameRequest{Name: "web"})
	require.NoError(t, err)
	documents[0].Message.Spec.Size = &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: 4}
	_, err = c.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: []*v1.NodeGroup{documents[0].Message}})
	require.NoError(t, err)
	_, err = c.Wait(t.Context(), web.GetMetadata().GetId(), nil)
	require.NoError(t, err)
	machines, err := c.Sim.ListMachines(t.Context(), &v1.ListMachinesRequest{})
	require.NoError(t, err)
	var names []string
	for _, machine := range machines.GetItems() {
		names = append(names, machine.GetName())
	}
	assert.Len(t, names, 5)
	assert.Subset(t, names, []string{"batch-djxm3-pjefm1", "web-nekc9-hakcdc", "web-nekc9-kdgq4g", "web-nekc9-mb1vkn"})
	pods, err := c.Sim.ListPods(t.Context(), &v1.ListPodsRequest{})
	require.NoError(t, err)
	assert.Len(t, pods.GetItems(), 3)
}
