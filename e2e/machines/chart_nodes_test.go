package machines_test

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/drover-project/drover/e2e/testbed"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

const (
	// storesImage stands in for the Alpine images of NATS and Redis: their programs are on the PATH, beside a shell.
	storesImage     = "drover.test/stores:1"
	systemNodeImage = "drover-system-node:test"
	// labelTest keeps a test's pods on its own Nodes.
	labelTest = "testbed.drover.dev/test"
)

// startSystemNodes joins two nodes that no Drover manages. They have the chart's images, kube-proxy, the namespace's DNS,
// and local volumes of a class with the namespace's name.
func (s *site) startSystemNodes(t *testing.T, namespace string) []string {
	s.buildSystemNodeImage(t)
	s.serveClusterDNS(t, namespace)
	kubelet := maps.Clone(kubeletInContainer)
	kubelet["clusterDNS"], kubelet["clusterDomain"] = []string{gateway}, clusterDomain

	names := []string{randomName("system"), randomName("system")}
	for _, name := range names {
		s.joinWithProxy(t, name, systemNodeImage, namespace, kubelet)
		s.offerVolume(t, name, name+"-a", namespace)
		s.offerVolume(t, name, name+"-b", namespace)
	}
	for _, name := range names {
		s.awaitReadyNode(t, name)
	}
	return names
}

func (s *site) buildSystemNodeImage(t *testing.T) {
	stores := files{}
	stores.addPrograms(t, "/bin", "busybox")
	stores.addPrograms(t, "/usr/local/bin", "nats-server", "redis-server")
	s.buildImage(t, storesImage, "scratch", stores, installShell)
	archive := filepath.Join(t.TempDir(), "images.tar")
	dockerCLI(t, "save", "--output="+archive, storesImage, droverImage(t))

	node := files{}
	node.copy(t, "/usr/share/drover/images/chart.tar", archive)
	s.buildImageWithProxy(t, systemNodeImage, node)
}

func (s *site) buildImageWithProxy(t *testing.T, image string, node files) {
	node.addPrograms(t, "/bin", "kube-proxy")
	s.buildImage(t, image, nodeImage, node, "RUN ln -s iptables /bin/iptables-save && ln -s iptables /bin/iptables-restore")
}

// joinWithProxy starts a node that no Drover manages, and from which Services can be reached.
func (s *site) joinWithProxy(t *testing.T, name, image, test string, kubelet map[string]any) {
	kubeconfig, err := os.ReadFile(s.plane.Kubeconfig)
	require.NoError(t, err)
	s.startHost(t, name, image)
	request := provider.Request{Name: name, Join: s.join(t, name), Labels: map[string]string{labelTest: test}, Template: &v1.NodeTemplate{MaxPods: 30}}
	join, err := request.JoinScript("", kubelet)
	require.NoError(t, err)
	s.shell(t, name, fmt.Sprintf("%s\ncat >/etc/kubeconfig <<'END'\n%sEND\n"+
		"kube-proxy --kubeconfig=/etc/kubeconfig --hostname-override=%s --conntrack-max-per-core=0 --oom-score-adj=0 "+
		"--conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 >/var/log/kube-proxy 2>&1 &", join, kubeconfig, name))
}

// offerVolume makes a folder that only root may write, as a new disk is.
func (s *site) offerVolume(t *testing.T, node, name, class string) {
	s.shell(t, node, "mkdir -m 755 /var/"+name)
	volumes := s.plane.Client.CoreV1().PersistentVolumes()
	_, err := volumes.Create(t.Context(), &corev1.PersistentVolume{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeSpec{
			StorageClassName: class, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("10Gi")},
			PersistentVolumeSource: corev1.PersistentVolumeSource{Local: &corev1.LocalVolumeSource{Path: "/var/" + name}},
			NodeAffinity: &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: corev1.LabelHostname, Operator: corev1.NodeSelectorOpIn, Values: []string{node}}},
			}}}},
		},
	}, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, volumes.Delete(context.Background(), name, metav1.DeleteOptions{})) })
}

func (s *site) kubectl(t *testing.T, args ...string) string {
	t.Helper()
	output, err := toolCommand(t, testbed.Tool(t, "kubectl"), append([]string{"--kubeconfig", s.plane.Kubeconfig, "--cache-dir", t.TempDir()}, args...)...).CombinedOutput()
	require.NoError(t, err, "kubectl %v\n%s", args, output)
	return string(output)
}
