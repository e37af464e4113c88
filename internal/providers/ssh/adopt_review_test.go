package ssh_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/pkg/provider"
)

// The first host is a live worker whose kubeconfig is not /etc/kubernetes/kubelet.conf, as with k3s, RKE2 or a kubelet
// that was set up by hand. `drover init` lists every worker, and the spare hosts after them.
func TestReviewCreateSparesTheHostOfANodeThatAdoptDeclined(t *testing.T) {
	p := newPool(t, 2)
	_, err := p.open().Adopt(t.Context(), provider.Node{Name: "worker-1", Addresses: []string{"127.0.0.1"}, BootID: "boot"}, provider.Tags{GroupID: "web"})
	require.ErrorIs(t, err, provider.ErrNotFound, "so the log says that Drover will never restart or delete the machine")

	_, err = p.create("web-abcde-surge1")
	require.NoError(t, err)

	assert.Empty(t, p.hosts[0].history(), "the surge node is made by resetting the undrained worker")
}
