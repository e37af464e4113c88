package vm_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/e2e/testbed"
)

// These differ from the kubelet's defaults, so a test can see that a join took them from the cluster.
const (
	clusterDomain  = "drover.internal"
	clusterDNS     = "10.96.0.10"
	reservedCPU    = "100m"
	reservedMemory = "100Mi"
)

// kubeadmConfig takes the API server's port, the version of Kubernetes and the URL of etcd.
const kubeadmConfig = `
apiVersion: kubeadm.k8s.io/v1beta4
kind: InitConfiguration
localAPIEndpoint: {advertiseAddress: ` + gateway + `, bindPort: %[1]s}
nodeRegistration: {name: control-plane, criSocket: "unix:///run/containerd/containerd.sock"}
bootstrapTokens: [{token: ` + initTokenID + `.0123456789abcdef}]
---
apiVersion: kubeadm.k8s.io/v1beta4
kind: ClusterConfiguration
kubernetesVersion: %[2]s
etcd: {external: {endpoints: ["%[3]s"]}}
networking: {dnsDomain: ` + clusterDomain + `, podSubnet: ` + testbed.PodCIDR + `}
apiServer:
  extraArgs:
    - {name: bind-address, value: ` + gateway + `}
    # etcd 3.4 can't serve watch-list, and clients that try it fall behind.
    - {name: feature-gates, value: WatchList=false}
controllerManager:
  extraArgs:
    - {name: leader-elect, value: "false"}
    - {name: secure-port, value: "0"}
    # A guest that is short of processor time misses heartbeats.
    - {name: node-monitor-grace-period, value: 3m}
scheduler:
  extraArgs:
    - {name: leader-elect, value: "false"}
    - {name: secure-port, value: "0"}
---
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
kubeReserved: {cpu: ` + reservedCPU + `, memory: ` + reservedMemory + `}
runtimeRequestTimeout: 10m
`

// initTokenID is that of the token that kubeadm insists on making with a cluster.
const initTokenID = "unused"

// cluster is a control plane that kubeadm configured, with kubeadm's kube-proxy and CoreDNS.
// It runs as plain processes on the gateway's address, so it starts with no Node, and with no bootstrap token.
type cluster struct {
	// Kubeconfig is the path of kubeadm's admin.conf.
	Kubeconfig string
	// Client is an administrator's, without a rate limit.
	Client kubernetes.Interface

	// root is what kubeadm takes for "/".
	root string
}

// startCluster returns a cluster for one test. Run one at a time, because all give out the same ranges to pods.
func startCluster(t testing.TB) *cluster {
	t.Helper()
	sharedNetwork(t)
	c := &cluster{root: t.TempDir()}
	c.Kubeconfig = filepath.Join(c.root, "etc/kubernetes/admin.conf")
	_, port, err := net.SplitHostPort(testbed.FreeAddress(t))
	require.NoError(t, err)
	etcdURL, etcd := startEtcd(t)
	writeFile(t, c.root, "kubeadm.yaml", fmt.Sprintf(kubeadmConfig, port, runTool(t, "kubeadm", "version", "--output=short"), etcdURL))

	c.initPhase(t, "certs", "all")
	for _, user := range []string{"admin", "super-admin", "controller-manager", "scheduler"} {
		c.initPhase(t, "kubeconfig", user)
	}
	c.initPhase(t, "control-plane", "all")
	apiServer := c.startStaticPod(t, "kube-apiserver")
	// admin.conf has no rights until the next phase grants them.
	superAdmin := newClient(t, filepath.Join(c.root, "etc/kubernetes/super-admin.conf"))
	testbed.Await(t, "kube-apiserver", func(ctx context.Context) error {
		return superAdmin.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	}, etcd, apiServer)
	manager, scheduler := c.startStaticPod(t, "kube-controller-manager"), c.startStaticPod(t, "kube-scheduler")

	c.initPhase(t, "upload-config", "all")
	c.initPhase(t, "bootstrap-token")
	c.initPhase(t, "addon", "all")
	c.Client = newClient(t, c.Kubeconfig)
	runTool(t, "kubeadm", "token", "delete", initTokenID, "--kubeconfig", c.Kubeconfig)
	c.easeCoreDNS(t)
	testbed.Await(t, "kube-controller-manager", func(ctx context.Context) error {
		_, err := c.Client.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err
	}, manager, scheduler)

	c.routePods(t)
	t.Cleanup(func() { c.showIfFailed(t) })
	return c
}

func startEtcd(t testing.TB) (url string, etcd *testbed.Process) {
	t.Helper()
	url, peer := "http://"+testbed.FreeAddress(t), "http://"+testbed.FreeAddress(t)
	return url, testbed.Start(t, "etcd", exec.Command(testbed.Tool(t, "etcd"),
		"--data-dir="+t.TempDir(), "--unsafe-no-fsync", "--logger=zap", "--log-level=error",
		"--listen-client-urls="+url, "--advertise-client-urls="+url,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer))
}

func (c *cluster) initPhase(t testing.TB, phase ...string) {
	t.Helper()
	runTool(t, "kubeadm", append([]string{"--rootfs", c.root, "init", "phase", "--config", "/kubeadm.yaml"}, phase...)...)
}

// startStaticPod runs the command of one of kubeadm's manifests as a plain process.
func (c *cluster) startStaticPod(t testing.TB, name string) *testbed.Process {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(c.root, "etc/kubernetes/manifests", name+".yaml"))
	require.NoError(t, err)
	var pod corev1.Pod
	require.NoError(t, yaml.Unmarshal(manifest, &pod))
	flags := pod.Spec.Containers[0].Command[1:]
	for i, flag := range flags {
		flags[i] = strings.Replace(flag, "=/etc/kubernetes/", "="+c.root+"/etc/kubernetes/", 1)
	}
	return testbed.Start(t, name, exec.Command(testbed.Tool(t, name), flags...))
}

func newClient(t testing.TB, kubeconfig string) kubernetes.Interface {
	t.Helper()
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	require.NoError(t, err)
	config.QPS = -1
	client, err := kubernetes.NewForConfig(config)
	require.NoError(t, err)
	return client
}

// easeCoreDNS leaves one replica, and gives its probes the time that an emulated guest needs.
func (c *cluster) easeCoreDNS(t testing.TB) {
	t.Helper()
	c.kubectl(t, "--namespace=kube-system", "patch", "deployment", "coredns", "--patch", `{"spec": {"replicas": 1, "template": {"spec": {"containers": [
		{"name": "coredns", "readinessProbe": {"timeoutSeconds": 30}, "livenessProbe": {"timeoutSeconds": 60}}]}}}}`)
}

// kubectl runs a command as the administrator, and returns its output. `logs` and `exec` reach the guests.
func (c *cluster) kubectl(t testing.TB, args ...string) string {
	t.Helper()
	return runTool(t, "kubectl", append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.root, "cache")}, args...)...)
}

func (c *cluster) showIfFailed(t testing.TB) {
	if t.Failed() {
		t.Logf("The cluster:\n%s\n%s", c.kubectl(t, "get", "nodes,pods", "--all-namespaces", "--output=wide"),
			c.kubectl(t, "events", "--all-namespaces", "--types=Warning"))
	}
}
