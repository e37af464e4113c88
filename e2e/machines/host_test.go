package machines_test

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/mount"
	"github.com/moby/moby/api/types/network"
	"github.com/moby/moby/client"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/kube"
	"github.com/drover-project/drover/pkg/provider"
)

// kubeletInContainer holds the fields of KubeletConfiguration that a kubelet needs on a host of startHost.
var kubeletInContainer = map[string]any{
	"cgroupDriver": "cgroupfs", "failCgroupV1": false, "failSwapOn": false, "resolvConf": "",
	"evictionHard": map[string]string{"nodefs.available": "0%"}, "imageGCHighThresholdPercent": 100, "nodeStatusUpdateFrequency": "1s",
}

func randomName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:8]) }

var hostsStarted atomic.Int32

// startHost runs a container of nodeImage, or of one built on it, that nothing has joined. It returns its address.
func (s *site) startHost(t testing.TB, name, image string) string {
	t.Helper()
	_, err := s.engine.ContainerCreate(t.Context(), client.ContainerCreateOptions{
		Name: name,
		// A host keeps its address through a reboot.
		NetworkingConfig: &network.NetworkingConfig{EndpointsConfig: map[string]*network.EndpointSettings{
			nodeNetwork: {IPAMConfig: &network.EndpointIPAMConfig{IPv4Address: netip.AddrFrom4([4]byte{172, 30, 200, byte(hostsStarted.Add(1))})}},
		}},
		Config: &container.Config{Image: image, Env: []string{"DROVER_POD_CIDR=" + testbed.PodCIDR}},
		HostConfig: &container.HostConfig{
			NetworkMode: nodeNetwork, Init: new(true), CgroupnsMode: container.CgroupnsModePrivate,
			// A kubelet looks its node's name up, and no name server can be reached from here.
			DNSOptions: []string{"timeout:1", "attempts:1"},
			CapAdd:     []string{"ALL"}, CapDrop: []string{"SYS_RESOURCE"},
			SecurityOpt: []string{"seccomp=unconfined", "apparmor=unconfined"}, MaskedPaths: []string{}, ReadonlyPaths: []string{},
			Tmpfs: map[string]string{"/run": "exec"}, Mounts: []mount.Mount{{Type: mount.TypeVolume, Target: "/var"}},
			Resources: container.Resources{Devices: []container.DeviceMapping{{PathOnHost: "/dev/kmsg", PathInContainer: "/dev/kmsg", CgroupPermissions: "r"}}},
		},
	})
	require.NoError(t, err)
	t.Cleanup(func() {
		s.showLogIfFailed(t, name)
		_, err := s.engine.ContainerRemove(context.Background(), name, client.ContainerRemoveOptions{Force: true, RemoveVolumes: true})
		require.NoError(t, err)
	})
	_, err = s.engine.ContainerStart(t.Context(), name, client.ContainerStartOptions{})
	require.NoError(t, err)
	return s.inspect(t, name).NetworkSettings.Networks[nodeNetwork].IPAddress.String()
}

func (s *site) inspect(t testing.TB, name string) container.InspectResponse {
	t.Helper()
	found, err := s.engine.ContainerInspect(t.Context(), name, client.ContainerInspectOptions{})
	require.NoError(t, err)
	return found.Container
}

// join returns what the provisioner would give to this node. Its token and its Node go when the test ends.
func (s *site) join(t testing.TB, node string) provider.Join {
	t.Helper()
	id, secret := strings.ToLower(rand.Text()[:6]), strings.ToLower(rand.Text()[:16])
	secrets := s.plane.Client.CoreV1().Secrets(metav1.NamespaceSystem)
	_, err := secrets.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "bootstrap-token-" + id}, Type: corev1.SecretTypeBootstrapToken,
		StringData: map[string]string{"token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true", "auth-extra-groups": kube.JoinGroup},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() {
		require.NoError(t, secrets.Delete(context.Background(), "bootstrap-token-"+id, metav1.DeleteOptions{}))
		require.NoError(t, kube.IgnoreNotFound(s.plane.Client.CoreV1().Nodes().Delete(context.Background(), node, metav1.DeleteOptions{})))
	})
	ca, err := os.ReadFile(s.plane.CAFile())
	require.NoError(t, err)
	return provider.Join{APIServer: s.plane.URL(), CA: string(ca), Token: id + "." + secret}
}

// awaitReadyNode returns the Node once it is Ready.
func (s *site) awaitReadyNode(t testing.TB, name string) (node *corev1.Node) {
	t.Helper()
	testbed.Await(t, "Node "+name+" to be Ready", func(ctx context.Context) (err error) {
		if node, err = s.plane.Client.CoreV1().Nodes().Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		for _, condition := range node.Status.Conditions {
			if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
				return nil
			}
		}
		return errors.New("it is not")
	})
	return node
}
