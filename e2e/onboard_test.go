package e2e_test

import (
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/keyutil"

	"github.com/drover-project/drover/e2e/awstest"
	"github.com/drover-project/drover/e2e/testbed"
	"github.com/drover-project/drover/internal/config"
	"github.com/drover-project/drover/internal/config/protofile"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// addExistingNodes registers the Nodes of a team that has no Drover yet. All their addresses are on loopback.
func addExistingNodes(t *testing.T, plane *testbed.ControlPlane) {
	version, err := plane.Client.Discovery().ServerVersion()
	require.NoError(t, err)
	const zone, worker = "topology.kubernetes.io/zone=north", "node-role.kubernetes.io/worker="
	for i, n := range []struct{ name, labels, cpus, gpus string }{
		{"cp", "node-role.kubernetes.io/control-plane=," + zone, "2", "0"},
		{"gpu-1", "karpenter.sh/nodepool=gpu,node.kubernetes.io/instance-type=g5.xlarge,team=ml", "16", "1"},
		{"plain-1", zone, "2", "0"},
		{"plain-2", zone, "2", "0"},
		{"web-1", worker + ",team=web,rack=1," + zone, "4", "0"},
		{"web-2", worker + ",team=web,rack=2," + zone, "4", "0"},
	} {
		own, err := labels.ConvertSelectorToLabelsMap(n.labels + ",kubernetes.io/os=linux,kubernetes.io/hostname=" + n.name)
		require.NoError(t, err)
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: n.name, Labels: own}, Status: corev1.NodeStatus{
			Capacity: corev1.ResourceList{
				"cpu": resource.MustParse(n.cpus), "memory": resource.MustParse("15990Mi"), "pods": resource.MustParse("64"), "nvidia.com/gpu": resource.MustParse(n.gpus),
			},
			NodeInfo:  corev1.NodeSystemInfo{KubeletVersion: version.GitVersion, OSImage: "Debian GNU/Linux 12 (bookworm)"},
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: fmt.Sprint("127.0.0.", 10+i)}},
		}}
		if n.gpus != "0" {
			node.Spec.Taints = []corev1.Taint{{Key: "nvidia.com/gpu", Effect: corev1.TaintEffectNoSchedule}}
		}
		_, err = plane.Client.CoreV1().Nodes().Create(t.Context(), node, metav1.CreateOptions{})
		require.NoError(t, err)
	}
}

// initFlags returns the flags that each provider needs. Only the stand-in for AWS answers.
func initFlags(t *testing.T) map[string]string {
	dir, address := t.TempDir(), testbed.FreeAddress(t)
	key, err := keyutil.MakeEllipticPrivateKeyPEM()
	require.NoError(t, err)
	for name, content := range map[string][]byte{"key": key, "known_hosts": nil} {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	_, port, _ := strings.Cut(address, ":")
	cloud := awstest.Start(t, nil).Settings
	return map[string]string{
		"aws": fmt.Sprintf("--aws-region %s --aws-subnet %s=%s --aws-security-group %s --aws-queue-url %s --aws-profile %s --image %s",
			awstest.Region, awstest.ZoneA, cloud.GetSubnets()[0].GetId(), cloud.GetSecurityGroups()[0], cloud.GetQueueUrl(), cloud.GetProfile(), awstest.Image),
		"sim":     "",
		"docker":  "--docker-host unix://" + dir + "/docker.sock --docker-network nodes --image drover-node:test",
		"ssh":     fmt.Sprintf("--ssh-key %s/key --ssh-known-hosts %[1]s/known_hosts --ssh-port %s", dir, port),
		"libvirt": "--libvirt-uri qemu:///system?socket=" + dir + "/libvirt.sock --libvirt-vcpus 32 --libvirt-memory-gibibytes 128 --image node.qcow2",
		"nebius": fmt.Sprintf("--nebius-project project-1 --nebius-subnet subnet-1 --nebius-credentials %s --nebius-endpoint http://%s --nebius-token-url http://%[2]s/token --image family/node --size 4vcpu-16gb",
			nebiusCredentials(t, dir), address),
	}
}

func nebiusCredentials(t *testing.T, dir string) string {
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	require.NoError(t, err)
	text, err := keyutil.MarshalPrivateKeyToPEM(key)
	require.NoError(t, err)
	path := filepath.Join(dir, "credentials.json")
	require.NoError(t, os.WriteFile(path, fmt.Appendf(nil,
		`{"subject-credentials": {"alg": "RS256", "private-key": %q, "kid": "publickey-1", "iss": "serviceaccount-1", "sub": "serviceaccount-1"}}`, text), 0o600))
	return path
}

func TestInitAndImportDraftWhatEachProviderTakesUnedited(t *testing.T) {
	plane := testbed.StartAuditedControlPlane(t)
	addExistingNodes(t, plane.ControlPlane)
	flags := initFlags(t)
	drover := func(t *testing.T, dir, line string) result {
		cmd := droverCommand(t, strings.Fields(line)...)
		cmd.Dir, cmd.Env = dir, append(cmd.Env, "KUBECONFIG="+plane.AuditedKubeconfig)
		return runToEnd(t, cmd)
	}
	must := func(t *testing.T, dir, line string) string {
		r := drover(t, dir, line)
		require.Zero(t, r.exitCode, "drover %s\n%s%s", line, r.stdout, r.stderr)
		return r.stdout
	}

	t.Run("import only reads, and each selector matches its Nodes", func(t *testing.T) {
		began, dir := time.Now(), t.TempDir()
		must(t, dir, "init --provider sim")
		text := must(t, dir, "import")
		for _, request := range plane.Requests(t, began) {
			assert.Contains(t, []string{"get", "list"}, request.Verb, request.Resource)
		}
		commands := regexp.MustCompile(`(?m)^# +kubectl (.*)$`).FindAllStringSubmatch(text, -1)
		require.Len(t, commands, 1, text)
		namedTenant(t, plane.ControlPlane).kubectl(strings.Fields(commands[0][1])...)
		assert.NotContains(t, must(t, dir, "import"), "kubectl label")

		drafts, err := protofile.Read[*v1.NodeGroup]("drafts", strings.NewReader(text))
		require.NoError(t, err)
		members := map[string][]string{}
		for _, draft := range drafts {
			name, spec := draft.Message.GetMetadata().GetName(), draft.Message.GetSpec()
			nodes, err := plane.Client.CoreV1().Nodes().List(t.Context(), metav1.ListOptions{LabelSelector: labels.FormatLabels(spec.GetAdopt().GetNodeSelector())})
			require.NoError(t, err)
			for _, node := range nodes.Items {
				members[name] = append(members[name], node.Name)
			}
			assert.Len(t, nodes.Items, int(spec.GetFixedNodeCount()))
		}
		assert.Equal(t, map[string][]string{"gpu": {"gpu-1"}, "workers": {"plain-1", "plain-2"}, "worker": {"web-1", "web-2"}}, members)
	})

	for provider, own := range flags {
		t.Run(provider, func(t *testing.T) {
			d := &installation{user: &user{t: t}, t: t, dir: t.TempDir()}
			assert.Contains(t, must(t, d.dir, "init --provider "+provider+" "+own), "drover serve all")
			key, err := os.Stat(filepath.Join(d.dir, "secrets.key"))
			require.NoError(t, err)
			assert.Equal(t, fs.FileMode(0o600), key.Mode())
			assert.Contains(t, drover(t, d.dir, "init --provider "+provider+" "+own).stderr, "nothing was written")

			// Only what this test has not set up may fail: the provider, and the roles of joining kubelets.
			findings := drover(t, d.dir, "doctor --config drover.yaml").stdout
			assert.Contains(t, findings, "cluster testbed, provider "+provider)
			for _, line := range regexp.MustCompile(`(?m)^FAIL.*`).FindAllString(findings, -1) {
				assert.Regexp(t, "^FAIL  cluster testbed, (provider (docker|libvirt|nebius|ssh)|join roles)", line)
			}

			process := startReplica(t, "serve", "all", "--config", filepath.Join(d.dir, "drover.yaml"), "--data-dir", filepath.Join(d.dir, "data"))
			d.server = process.url()
			process.await("/healthz")
			awaitTrue(t, "the api", func() bool { return d.try("catalog").exitCode == 0 })
			assert.Contains(t, d.run("apply", "--dry-run", "-f", d.file(must(t, d.dir, "import --config drover.yaml"))), "gpu")
		})
	}

	t.Run("a context of another file, with cluster-info, needs no join", func(t *testing.T) {
		kubeconfig, err := clientcmd.LoadFromFile(plane.Kubeconfig)
		require.NoError(t, err)
		published, err := clientcmd.Write(clientcmdapi.Config{Clusters: map[string]*clientcmdapi.Cluster{"": kubeconfig.Clusters["testbed"]}})
		require.NoError(t, err)
		info := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "cluster-info"}, Data: map[string]string{"kubeconfig": string(published)}}
		_, err = plane.Client.CoreV1().ConfigMaps(metav1.NamespacePublic).Create(t.Context(), info, metav1.CreateOptions{})
		require.NoError(t, err)
		dir := t.TempDir()
		kubeconfig.Contexts["lab"], kubeconfig.CurrentContext = kubeconfig.Contexts["testbed"], "gone"
		require.NoError(t, clientcmd.WriteToFile(*kubeconfig, filepath.Join(dir, "lab.conf")))

		must(t, dir, "init --kubeconfig lab.conf --context lab --config etc/lab.yaml --provider ssh "+flags["ssh"])

		written, err := config.Load(filepath.Join(dir, "etc", "lab.yaml"))
		require.NoError(t, err)
		cluster := written.GetClusters()[0]
		assert.Nil(t, cluster.GetJoin())
		assert.Equal(t, "lab", cluster.GetContext())
		assert.FileExists(t, cluster.GetKubeconfig())
		assert.Len(t, cluster.GetProvider().GetSsh().GetHosts(), 5)
	})
}
