package provider_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/types/known/structpb"
	"sigs.k8s.io/yaml"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

func fields(t *testing.T, text string) (parsed map[string]any) {
	require.NoError(t, yaml.Unmarshal([]byte(text), &parsed))
	return parsed
}

func TestKubeletSettingsMergeFieldByField(t *testing.T) {
	ofGroup, err := structpb.NewStruct(fields(t, `{kubeReserved: {memory: 2Gi}}`))
	require.NoError(t, err)
	request := provider.Request{Template: &v1.NodeTemplate{Kubelet: ofGroup}, Join: provider.Join{
		Discovered: fields(t, `{cgroupDriver: systemd, clusterDNS: [a, b], kubeReserved: {cpu: 100m, memory: 1Gi}, authentication: {webhook: {enabled: true}}}`),
		Kubelet:    fields(t, `{clusterDNS: [c], kubeReserved: {pid: "9"}, authentication: {anonymous: {enabled: false}}}`),
	}}

	assert.Subset(t, request.KubeletConfig(map[string]any{"cgroupDriver": "cgroupfs", "kubeReserved": map[string]string{"cpu": "1"}}), fields(t, `
cgroupDriver: cgroupfs
clusterDNS: [c]
kubeReserved: {cpu: "1", memory: 2Gi, pid: "9"}
authentication: {webhook: {enabled: true}, anonymous: {enabled: false}, x509: {clientCAFile: /etc/drover/ca.crt}}`))
	assert.Equal(t, fields(t, `{cpu: 100m, memory: 1Gi}`), request.Join.Discovered["kubeReserved"], "the layers stay as they were")
}

func TestKubeadmsPathsGiveWayToThoseThatExistOnTheMachine(t *testing.T) {
	ofKubeadm := fields(t, `{resolvConf: /run/systemd/resolve/resolv.conf, authentication: {x509: {clientCAFile: /etc/kubernetes/pki/ca.crt}}}`)
	for _, join := range []provider.Join{{Discovered: ofKubeadm}, {Kubelet: ofKubeadm}} {
		config := provider.Request{Join: join}.KubeletConfig(nil)
		assert.Equal(t, fields(t, `{x509: {clientCAFile: /etc/drover/ca.crt}}`), config["authentication"])
		assert.NotContains(t, config, "resolvConf")
	}
	own := fields(t, `{resolvConf: /etc/pods.conf, authentication: {x509: {clientCAFile: /opt/ca.crt}}}`)
	assert.Subset(t, provider.Request{Join: provider.Join{Kubelet: own}}.KubeletConfig(nil), own)
}

// lastOf returns the value of the flag that a kubelet goes by.
func lastOf(args []string, flag string) string {
	value := "not given"
	for _, arg := range args {
		if rest, found := strings.CutPrefix(arg, flag+"="); found {
			value = rest
		}
	}
	return value
}

func TestFlagsReachTheKubeletAsTheyAreAndDroversOwnWin(t *testing.T) {
	t.Setenv("KUBELET_EXTRA_ARGS", "--node-ip=10.0.0.1 --hostname-override=other *")
	const hostile = `--v='"; touch ran $(touch ran) *`
	dir := t.TempDir()
	args, _ := join(t, dir, provider.Request{Name: "one", Join: provider.Join{KubeletFlags: []string{hostile}}}, "test://one", nil)

	assert.Subset(t, args, []string{hostile, "--node-ip=10.0.0.1", "*"})
	assert.Equal(t, "one", lastOf(args, "--hostname-override"))
	assert.Equal(t, "not given", lastOf(args, "--provider-id"))
	assert.NoFileExists(t, filepath.Join(dir, "ran"))
}

func TestAProviderIDMayComeFromTheMachineOrFromACloudController(t *testing.T) {
	request, dir := provider.Request{Name: "one", ProviderIDCommand: "echo >>asked; echo cloud://i-$(wc -l <asked | tr -d ' ')"}, t.TempDir()
	request.Join.KubeletFlags = []string{"--cloud-provider=external"}
	for range 2 {
		args, _ := join(t, dir, request, "", nil)
		assert.Equal(t, "cloud://i-1", lastOf(args, "--provider-id"))
		assert.Empty(t, lastOf(args, "--node-labels"))
	}

	request.ProviderIDCommand = ""
	args, _ := join(t, t.TempDir(), request, "ssh://made-up", nil)
	assert.Empty(t, lastOf(args, "--provider-id"))
	assert.Equal(t, provider.LabelMachine+"=one", lastOf(args, "--node-labels"))
}

func TestTheCheckNamesWhatAMachineLacksUntilItHasPassedOnce(t *testing.T) {
	dir, err := os.MkdirTemp("", "join") //nolint:usetesting // The path of a socket has to be short.
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	write := func(name, text string) {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o700))
	}
	request := provider.Request{Image: &v1.Image{KubernetesVersion: "1.3.4"}, Join: provider.Join{
		APIServer: "https://localhost:1", Kubelet: map[string]any{"containerRuntimeEndpoint": "unix://" + dir + "/cri.sock"},
	}}
	join(t, dir, request, "test://one", nil)
	check := func() string {
		script, err := os.ReadFile(filepath.Join(dir, "drover/check"))
		require.NoError(t, err)
		shell := exec.Command("sh", "-c", strings.NewReplacer("/etc/drover", "./drover", "/proc/swaps", "swaps").Replace(string(script)))
		shell.Dir, shell.Env = dir, []string{"PATH=" + dir + ":" + os.Getenv("PATH")}
		output, err := shell.CombinedOutput()
		assert.Equal(t, len(output) > 0, err != nil, "%s", output)
		return string(output)
	}

	write("kubelet", "#!/bin/sh\necho Kubernetes v1.34.0")
	assert.Contains(t, check(), "the machine has Kubernetes v1.34.0, and the group wants 1.3;")
	write("kubelet", "#!/bin/sh\necho Kubernetes v1.3.9")
	write("swaps", "Filename Type\n/swap.img file\n")
	assert.Contains(t, check(), "swap is on")
	write("swaps", "Filename Type\n")
	assert.Contains(t, check(), "no container runtime listens at "+dir)
	runtime, err := net.Listen("unix", dir+"/cri.sock")
	require.NoError(t, err)
	assert.Empty(t, check(), "an API server on loopback may be a proxy that the kubelet starts")
	require.NoError(t, runtime.Close())
	assert.Empty(t, check())
}

func TestTheLastWholeReportIsFoundAmongOtherOutput(t *testing.T) {
	assert.Empty(t, provider.LastJoinFailure("login: \n"))
	assert.Equal(t, "second", provider.LastJoinFailure("drover-join-failed: first\r\nlogin: drover-join-failed: second\r\n[ok]\ndrover-join-failed: thi"))
}
