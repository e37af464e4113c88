package client_test

import (
	"context"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/drover-project/drover/internal/command/dev"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/api/v1/droverv1connect"
	"github.com/drover-project/drover/pkg/client"
)

func lacksQuota(g *v1.NodeGroup) bool {
	return slices.ContainsFunc(g.GetStatus().GetWaitingFor(), func(w *v1.Wait) bool { return w.GetCode() == "QuotaExceeded" })
}

func TestWaitEndsWhenTheGroupIsConvergedOrDeleted(t *testing.T) {
	c := connected(t)
	id := apply(t, c, groupOf("workers", 2))
	var last client.Progress
	keep := func(p client.Progress) { last = p }

	g, err := c.Wait(t.Context(), id, keep)
	require.NoError(t, err)
	assert.EqualValues(t, 2, g.GetStatus().GetReadyNodeCount())
	assert.Equal(t, client.Progress{Group: g}, last)

	_, err = c.NodeGroups.Delete(t.Context(), &v1.DeleteNodeGroupRequest{Id: id})
	require.NoError(t, err)
	for range 2 {
		g, err = c.Wait(t.Context(), id, keep)
		require.NoError(t, err)
		assert.Equal(t, client.Progress{Group: g, Deleted: true}, last)
	}
}

func TestWaitReturnsAHalt(t *testing.T) {
	server, err := dev.Start(t.Context(), dev.Options{Listen: "127.0.0.1:0", DataDir: t.TempDir(), BootTime: time.Hour})
	require.NoError(t, err)
	defer server.Close()
	c := clientOf(t, server.URL())
	slow := groupOf("slow", 3)
	slow.Spec.Strategy = &v1.NodeGroupDeploymentStrategy{StartupTimeout: durationpb.New(time.Second)}

	_, err = c.Wait(t.Context(), apply(t, c, slow), nil)

	var halt *client.HaltError
	require.ErrorAs(t, err, &halt)
	assert.Equal(t, v1.Halt_NODES_FAILED, halt.Group.GetStatus().GetHalt().GetReason())
	assert.ErrorContains(t, err, "the rollout of slow halted: 3 nodes")
}

func TestWaitGivesTheLastStateWhenItsContextEnds(t *testing.T) {
	c := connected(t)
	setQuota(t, c, new(int64(0)))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()

	g, err := c.Wait(ctx, apply(t, c, groupOf("workers", 1)), func(p client.Progress) {
		if lacksQuota(p.Group) {
			cancel()
		}
	})

	require.ErrorIs(t, err, context.Canceled)
	assert.True(t, lacksQuota(g))
}

func TestWaitRefusesAGroupThatNeverWas(t *testing.T) {
	c := connected(t)
	_, err := c.Wait(t.Context(), "mk8snodegroup-0000000000000000000a", nil)
	assert.Equal(t, connect.CodeNotFound, connect.CodeOf(err))
	_, err = c.Wait(t.Context(), "", nil)
	assert.ErrorContains(t, err, "the id is empty")
}

func TestWaitOutlastsARestartOfTheServer(t *testing.T) {
	options := dev.Options{Listen: "127.0.0.1:0", DataDir: t.TempDir(), BootTime: quickBoot}
	server, err := dev.Start(t.Context(), options)
	require.NoError(t, err)
	defer func() { require.NoError(t, server.Close()) }()
	options.Listen = strings.TrimPrefix(server.URL(), "http://")
	c := clientOf(t, server.URL())
	setQuota(t, c, new(int64(0)))

	stopped, failedAttempts := false, 0
	g, err := c.Wait(t.Context(), apply(t, c, groupOf("workers", 2)), func(p client.Progress) {
		if !stopped && lacksQuota(p.Group) {
			stopped = true
			require.NoError(t, server.Close())
		}
		if p.Disconnected == nil {
			return
		}
		assert.NotNil(t, p.Group)
		if failedAttempts++; failedAttempts == 2 {
			server, err = dev.Start(t.Context(), options)
			require.NoError(t, err)
			setQuota(t, c, nil)
		}
	})

	require.NoError(t, err)
	assert.GreaterOrEqual(t, failedAttempts, 2)
	assert.EqualValues(t, 2, g.GetStatus().GetReadyNodeCount())
}

type convergedServer struct {
	droverv1connect.UnimplementedNodeGroupServiceHandler
}

func (convergedServer) Watch(_ context.Context, _ *v1.WatchRequest, stream *connect.ServerStream[v1.WatchResponse]) error {
	return stream.Send(&v1.WatchResponse{NodeGroup: groupOf("workers", 0)})
}

func TestWaitTriesAgainHoweverAStreamBreaks(t *testing.T) {
	stream := func(body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/connect+proto")
			_, _ = w.Write([]byte(body))
		}
	}
	for name, broken := range map[string]http.HandlerFunc{
		"a proxy without a backend": func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) },
		"a dropped connection":      func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
		"no end of stream":          stream(""),
		"half a message":            stream("\x00\x00\x00\x00\x09abc"),
		"a clean end too early":     stream("\x02\x00\x00\x00\x02{}"),
	} {
		t.Run(name, func(t *testing.T) {
			_, healthy := droverv1connect.NewNodeGroupServiceHandler(convergedServer{})
			var calls atomic.Int32
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if calls.Add(1) == 1 {
					broken(w, r)
				} else {
					healthy.ServeHTTP(w, r)
				}
			}))
			defer server.Close()

			g, err := clientOf(t, server.URL).Wait(t.Context(), "id", nil)

			require.NoError(t, err)
			assert.Equal(t, "workers", g.GetMetadata().GetName())
			assert.EqualValues(t, 2, calls.Load())
		})
	}
}
