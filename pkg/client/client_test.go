package client_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/client"
)

func TestAnAddressWorksWithOrWithoutItsScheme(t *testing.T) {
	address, stop := startDrover()
	defer stop()
	bare := strings.TrimPrefix(address, "http://")
	for _, spelling := range []string{address, address + "/", bare, " " + bare + "\n", "HTTP://" + bare} {
		info, err := clientOf(t, spelling).NodeGroups.GetServerInfo(t.Context(), &v1.GetServerInfoRequest{})
		require.NoError(t, err, spelling)
		assert.Equal(t, "dev", info.GetDefaultCluster())
	}
}

func TestAMalformedAddressIsRefused(t *testing.T) {
	for _, address := range []string{"", "http://", "nats://127.0.0.1:4222", "127.0.0.1:port", "127.0.0.1:7420?x=1", "two words"} {
		_, err := client.New(address)
		assert.ErrorContains(t, err, "use HOST:PORT", address)
	}
}

func TestTheTokenAndTheHTTPClientServeCallsAndStreams(t *testing.T) {
	address, stop := startDrover()
	defer stop()
	target, err := url.Parse(address)
	require.NoError(t, err)
	proxy := &httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(target) }}
	gate := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer sesame" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	defer gate.Close()

	c := clientOf(t, gate.URL, client.WithToken("sesame"), client.WithHTTPClient(gate.Client()))
	id := apply(t, c, groupOf("workers", 1))
	_, err = c.Wait(t.Context(), id, nil)
	require.NoError(t, err)

	_, err = clientOf(t, gate.URL, client.WithHTTPClient(gate.Client())).Wait(t.Context(), id, nil)
	assert.Equal(t, connect.CodeUnauthenticated, connect.CodeOf(err))
}

func TestGroupsCrossesPages(t *testing.T) {
	c := connected(t)
	var want, got []string
	var groups []*v1.NodeGroup
	for i := range 105 {
		want = append(want, fmt.Sprintf("group-%03d", i))
		groups = append(groups, groupOf(want[i], 0))
	}
	apply(t, c, groups...)

	for g, err := range c.Groups(t.Context(), "dev") {
		require.NoError(t, err)
		got = append(got, g.GetMetadata().GetName())
	}
	assert.Equal(t, want, got)

	for g, err := range c.Groups(t.Context(), "") {
		require.NoError(t, err)
		assert.Equal(t, want[0], g.GetMetadata().GetName())
		break
	}
}

func TestGroupsEndsWithItsError(t *testing.T) {
	var failures []error
	for _, err := range connected(t).Groups(t.Context(), "elsewhere") {
		failures = append(failures, err)
	}
	require.Len(t, failures, 1)
	assert.ErrorContains(t, failures[0], "elsewhere")
}
