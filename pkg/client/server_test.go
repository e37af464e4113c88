package client_test

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/command/dev"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

const quickBoot = 10 * time.Millisecond

func TestMain(m *testing.M) {
	slog.SetLogLoggerLevel(slog.LevelError)
	m.Run()
}

// startDrover is for the example, which has no testing.T.
func startDrover() (address string, stop func()) {
	folder, err := os.MkdirTemp("", "drover-example-")
	if err != nil {
		log.Panic(err)
	}
	server, err := dev.Start(context.Background(), dev.Options{Listen: "127.0.0.1:0", DataDir: folder, BootTime: quickBoot})
	if err != nil {
		log.Panic(err)
	}
	return server.URL(), func() {
		if err := errors.Join(server.Close(), os.RemoveAll(folder)); err != nil {
			log.Panic(err)
		}
	}
}

func connected(t *testing.T) *client.Client {
	t.Helper()
	address, stop := startDrover()
	t.Cleanup(stop)
	return clientOf(t, address)
}

func clientOf(t *testing.T, address string, opts ...client.Option) *client.Client {
	t.Helper()
	c, err := client.New(address, opts...)
	require.NoError(t, err)
	return c
}

func groupOf(name string, nodes int64) *v1.NodeGroup {
	return &v1.NodeGroup{
		Metadata: &v1.ResourceMetadata{Name: name},
		Spec: &v1.NodeGroupSpec{
			Size:     &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: nodes},
			Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "cpu-e2", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}}},
		},
	}
}

// apply returns the id of the first group.
func apply(t *testing.T, c *client.Client, groups ...*v1.NodeGroup) string {
	t.Helper()
	response, err := c.NodeGroups.Apply(t.Context(), &v1.ApplyRequest{NodeGroups: groups})
	require.NoError(t, err)
	return response.GetItems()[0].GetId()
}

func setQuota(t *testing.T, c *client.Client, machines *int64) {
	t.Helper()
	_, err := c.Sim.SetQuota(t.Context(), &v1.SetQuotaRequest{Machines: machines})
	require.NoError(t, err)
}
