package vm_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// joiner has the ssh provider join one host to a cluster, again and again.
type joiner struct {
	*ssh.Provider

	join    provider.Join
	version string
}

func newJoiner(t *testing.T, c *cluster, h *host) *joiner {
	reader, err := kube.Connect(kube.Options{Kubeconfig: c.Kubeconfig})
	require.NoError(t, err)
	j := &joiner{version: strings.TrimPrefix(runTool(t, "kubeadm", "version", "--output=short"), "v")}
	j.join, _, err = providers.DiscoverJoin(t.Context(), reader.(kube.JoinReader), provider.Join{
		Token: runTool(t, "kubeadm", "token", "create", "--kubeconfig", c.Kubeconfig),
	})
	require.NoError(t, err)
	j.Provider, err = ssh.Open(ssh.Options{Pool: "test", JetStream: natstest.Start(t, 1).Connect(), Replicas: 1, Config: &configv1.SshProvider{
		PrivateKeyFile: h.PrivateKeyFile, KnownHostsFile: h.KnownHostsFile, Hosts: []*configv1.SshHost{{Address: h.Address, Platform: "rack", Preset: "small"}},
	}})
	require.NoError(t, err)
	return j
}

func (j *joiner) request() provider.Request {
	return provider.Request{
		Name: randomName("node"), Join: j.join, Image: &v1.Image{KubernetesVersion: j.version}, Preset: &v1.Preset{Name: "small"},
		Template: &v1.NodeTemplate{MaxPods: 20, Resources: &v1.ResourcesSpec{Platform: "rack"}},
	}
}

// create deletes the machine when the test ends.
func (j *joiner) create(t *testing.T, request provider.Request) {
	t.Helper()
	_, err := j.Create(t.Context(), request)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, j.Delete(context.Background(), request.Name)) })
}

func TestAJoinOverSSH(t *testing.T) {
	c, h := startCluster(t), startHost(t, hostOptions{})
	h.requireUnprepared(t)
	j := newJoiner(t, c, h)

	for _, fault := range []struct {
		name, want, cause, cure string
		change                  func(*provider.Request)
	}{
		{name: "swap", want: "swap is on", cause: "fallocate --length 16M /swap; chmod 600 /swap; mkswap /swap; swapon /swap", cure: "swapoff /swap"},
		{
			name: "a runtime without CRI", want: "cri plugin is disabled",
			cause: `sed --in-place=.good '1i disabled_plugins = ["io.containerd.grpc.v1.cri"]' /etc/containerd/config.toml; systemctl restart containerd.service`,
			cure:  "mv /etc/containerd/config.toml.good /etc/containerd/config.toml; systemctl restart containerd.service",
		},
		{name: "no runtime", want: "no container runtime listens at /run/crio/crio.sock", change: func(r *provider.Request) {
			r.Join.Kubelet = map[string]any{"containerRuntimeEndpoint": "unix:///run/crio/crio.sock"}
		}},
		{name: "another kubelet", want: "and the group wants 1.2;", change: func(r *provider.Request) { r.Image.KubernetesVersion = "1.2.3" }},
		{name: "no route", want: "the API server can't be reached at " + gateway + " port 1;", change: func(r *provider.Request) {
			r.Join.APIServer = "https://" + gateway + ":1"
		}},
	} {
		t.Run("names "+fault.name+" and frees the host", func(t *testing.T) {
			request := j.request()
			if fault.change != nil {
				fault.change(&request)
			}
			h.run(t, fault.cause)
			defer h.run(t, fault.cure)

			_, err := j.Create(t.Context(), request)

			require.ErrorContains(t, err, fault.want)
			_, err = j.Get(t.Context(), request.Name)
			require.ErrorIs(t, err, provider.ErrNotFound)
			assert.Empty(t, h.run(t, leftovers))
		})
	}

	t.Run("shows a crashing kubelet, which has a kernel that is prepared", func(t *testing.T) {
		h.run(t, "sysctl net.ipv4.ip_forward=0; modprobe --remove br_netfilter overlay")
		request := j.request()
		request.Join.KubeletFlags = []string{"--no-such-flag=1"}
		j.create(t, request)
		await(t, "the kubelet's last words", func(ctx context.Context) error {
			output, err := j.JoinFailure(ctx, request.Name)
			if err == nil && !strings.Contains(output, "unknown flag: --no-such-flag") {
				err = fmt.Errorf("it says %q", output)
			}
			return err
		})
		assert.Equal(t, "1\n1", h.run(t, "grep --quiet ^overlay /proc/modules; sysctl --values net.ipv4.ip_forward net.bridge.bridge-nf-call-iptables"))
	})

	t.Run("takes more flags, and leaves the provider ID to a cloud controller", func(t *testing.T) {
		const second = subnetPrefix + "50"
		h.run(t, "ip address add "+second+"/32 dev $(ip -brief link | grep --only-matching '^en[^ ]*')")
		request := j.request()
		request.Join.KubeletFlags = []string{"--cloud-provider=external", "--node-ip=" + second}
		j.create(t, request)

		node := c.awaitReadyNode(t, request.Name)
		assert.Contains(t, node.Status.Addresses, corev1.NodeAddress{Type: corev1.NodeInternalIP, Address: second})
		assert.Contains(t, fmt.Sprint(node.Spec.Taints), "node.cloudprovider.kubernetes.io/uninitialized")
		assert.Empty(t, node.Spec.ProviderID)
		assert.NotNil(t, kube.Own(node, "ssh://"+h.Address+":22/"+request.Name))
	})

	t.Run("takes a provider ID that only the machine knows", func(t *testing.T) {
		request := j.request()
		request.ProviderIDCommand = "echo cloud://$(cat /etc/machine-id)"
		j.create(t, request)
		assert.Equal(t, "cloud://"+h.run(t, "cat /etc/machine-id"), c.awaitReadyNode(t, request.Name).Spec.ProviderID)
	})

	t.Run("unmasks the unit that an older join masked", func(t *testing.T) {
		request := j.request()
		j.create(t, request)
		h.run(t, "rm --recursive /etc/systemd/system/kubelet.service.d; systemctl mask kubelet.service")
		require.NoError(t, j.Delete(t.Context(), request.Name))
		assert.Equal(t, "enabled", h.run(t, "systemctl is-enabled kubelet.service"))
	})
}
