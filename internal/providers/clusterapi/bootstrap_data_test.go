package clusterapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/providers/nebius/nebiustest"
	"github.com/drover-project/drover/pkg/provider"
)

func TestBootstrapDataIsTheJoinAndTheSentinel(t *testing.T) {
	for _, userData := range []string{"", "#cloud-config\n", "Content-Type: multipart/mixed; boundary=b\n\n--b\nContent-Type: text/plain\n\n#!/bin/sh\n--b--\n"} {
		request := provider.Request{Name: "web-1", UserData: userData}
		join, err := request.CloudInit("", nil)
		require.NoError(t, err)
		want, err := nebiustest.Parts(join)
		require.NoError(t, err)

		document, err := bootstrapData(request)

		require.NoError(t, err)
		parts, err := nebiustest.Parts(document)
		require.NoError(t, err)
		require.Len(t, parts, len(want)+1)
		assert.Equal(t, want, parts[:len(want)])
		start, sentinel := want[len(want)-1], parts[len(want)]
		assert.Equal(t, "text/x-shellscript", sentinel.Type)
		assert.Contains(t, sentinel.Text, "/run/cluster-api/bootstrap-success.complete")
		assert.Less(t, sentinel.Filename, start.Filename, "the drop-in has to exist when the unit starts")
		assert.Contains(t, start.Text, "/etc/systemd/system/drover-kubelet.service ", "the unit that the drop-in is for")
	}
}
