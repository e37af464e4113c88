package machines_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/providers/ssh"
	"github.com/drover-project/drover/internal/testing/natstest"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
	"github.com/drover-project/drover/pkg/provider/providertest"
)

func (p *sshPool) opener(t *testing.T) func(*testing.T) provider.Provider {
	js := natstest.Start(t, 1).Connect()
	return func(t *testing.T) provider.Provider {
		opened, err := ssh.Open(ssh.Options{Config: p.config, Pool: "test", JetStream: js, Replicas: 1})
		require.NoError(t, err)
		return opened
	}
}

// rackRequest has no way into the cluster, so its kubelet gets nowhere.
func rackRequest(version string) provider.Request {
	return provider.Request{
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "rack"}}, Preset: &v1.Preset{Name: "small"},
		Image: &v1.Image{KubernetesVersion: version},
	}
}

func (p *sshPool) kubeletVersion(t *testing.T) string {
	output := sharedSite(t).shell(t, p.containers[p.config.GetHosts()[0].GetAddress()], "kubelet --version")
	return strings.TrimPrefix(strings.TrimSpace(output), "Kubernetes v")
}

func TestSSHKeepsTheContract(t *testing.T) {
	t.Parallel()
	pool := startSSHPool(t, 3)
	providertest.Run(t, providertest.Subject{Open: pool.opener(t), Request: rackRequest(pool.kubeletVersion(t)), Existing: pool.kubeadmNode})
}

// kubeadmNode gives a free host the files by which one of kubeadm's is known.
func (p *sshPool) kubeadmNode(t *testing.T) provider.Node {
	s, id := sharedSite(t), rand.Text()
	for address, host := range p.containers {
		if s.shell(t, host, "ls /etc/drover /etc/kubernetes/kubelet.conf 2>/dev/null || true") == "" {
			s.shell(t, host, "mkdir -p /etc/kubernetes; touch /etc/kubernetes/kubelet.conf; echo "+id+" >/etc/machine-id")
			return provider.Node{Name: randomName("old"), Addresses: []string{address}, MachineID: id}
		}
	}
	require.FailNow(t, "no host is free")
	return provider.Node{}
}

func TestSSHAdoptsNeitherAnotherMachineAtTheAddressNorAControlPlane(t *testing.T) {
	t.Parallel()
	s, pool := sharedSite(t), startSSHPool(t, 1)
	node, machines := pool.kubeadmNode(t), pool.opener(t)(t)
	host := pool.containers[node.Addresses[0]]
	refused := func(node provider.Node) {
		_, err := machines.(provider.Adopter).Adopt(t.Context(), node, provider.Tags{Installation: "test"})
		require.ErrorIs(t, err, provider.ErrNotFound)
	}
	refused(provider.Node{Name: node.Name, Addresses: node.Addresses, MachineID: "another"})
	s.shell(t, host, "mkdir -p /etc/kubernetes/manifests; touch /etc/kubernetes/manifests/etcd.yaml")
	refused(node)

	_, err := machines.Create(t.Context(), rackRequest(pool.kubeletVersion(t)))
	require.ErrorIs(t, err, provider.ErrNoCapacity)
	s.shell(t, host, "test -e /etc/kubernetes/kubelet.conf && test ! -e /etc/drover")
}

func TestSSHResetsNoNodeOfAnotherInstaller(t *testing.T) {
	t.Parallel()
	s, pool := sharedSite(t), startSSHPool(t, 1)
	host, machines := pool.containers[pool.config.GetHosts()[0].GetAddress()], pool.opener(t)(t)
	for sign, undo := range map[string]string{
		"mkdir -p /var/lib/kubelet; touch /var/lib/kubelet/kubeconfig":                               "rm /var/lib/kubelet/kubeconfig",
		"mkdir -p /var/lib/rancher/k3s/agent; touch /var/lib/rancher/k3s/agent/kubelet.kubeconfig":   "rm -r /var/lib/rancher",
		"mkdir -p /var/lib/kubelet/pods/a/token; mount -t tmpfs tmpfs /var/lib/kubelet/pods/a/token": "umount /var/lib/kubelet/pods/a/token",
		"httpd -p 10250 </dev/null >/dev/null 2>&1":                                                  "while killall httpd; do sleep 0.1; done",
	} {
		s.shell(t, host, sign)
		_, err := machines.Create(t.Context(), rackRequest(pool.kubeletVersion(t)))
		require.ErrorContains(t, err, "it is a node that Drover has no claim for", sign)
		s.shell(t, host, undo)
	}
	request := rackRequest(pool.kubeletVersion(t))
	request.Name = "node"
	_, err := machines.Create(t.Context(), request)
	require.NoError(t, err)
}

func TestSSHFreesAHostThatItCannotResetBeforeAJoin(t *testing.T) {
	t.Parallel()
	pool, request := startSSHPool(t, 1), rackRequest("")
	pool.config.ResetCommand, request.Name = "echo the disk is read-only; exit 1", "node"
	machines := pool.opener(t)(t)
	_, err := machines.Create(t.Context(), request)
	require.ErrorContains(t, err, "the disk is read-only")
	_, err = machines.Get(t.Context(), request.Name)
	require.ErrorIs(t, err, provider.ErrNotFound)
}

func TestSSHRunsNobodysTextAndRefusesAWrongKubelet(t *testing.T) {
	t.Parallel()
	s, pool := sharedSite(t), startSSHPool(t, 1)
	host, machines := pool.containers[pool.config.GetHosts()[0].GetAddress()], pool.opener(t)(t)
	const hostile = `'"; touch /ran $(touch /ran) ` + "`touch /ran`"
	request := rackRequest("1.2.3")
	request.Name = hostile + "\n_END\n}\ntouch /ran"
	request.Labels, request.Taints = map[string]string{hostile: hostile}, []*v1.NodeTaint{{Key: request.Name}}
	request.Image.Os, request.Image.Id = request.Name, request.Name
	_, err := machines.Create(t.Context(), request)
	require.ErrorContains(t, err, "and the group wants 1.2;")

	pool.config.JoinCommand = `printf %s "$DROVER_IMAGE" >/image # it's a user's script`
	_, err = machines.Create(t.Context(), request)
	require.NoError(t, err)
	assert.Equal(t, request.Name+request.Name, s.shell(t, host, "cat /image /etc/drover/name"))
	require.NoError(t, machines.Delete(t.Context(), request.Name))
	s.shell(t, host, "test ! -e /ran && test ! -e /etc/drover")
}
