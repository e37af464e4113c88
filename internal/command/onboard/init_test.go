package onboard

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
)

// initIn writes the files for a cluster without cluster-info into the working directory.
func initIn(t *testing.T, c *cluster, line string) error {
	f, flags := &initFlags{}, pflag.NewFlagSet("init", pflag.ContinueOnError)
	f.define(flags)
	require.NoError(t, flags.Parse(strings.Fields(line)))
	folder, err := os.Getwd()
	require.NoError(t, err)
	d := &configDraft{flags: f, cluster: c, folder: folder, context: &kubeContext{
		name: "admin", clusterName: "arn:aws:eks:region:1:cluster/Prod.EU", files: []string{"kubeconfig"},
		cluster: &clientcmdapi.Cluster{Server: "https://api.test:6443", CertificateAuthorityData: []byte("PEM")},
	}}
	if err := d.compose(); err != nil {
		return err
	}
	if err := writeAll(d.files); err != nil {
		return err
	}
	return d.checkComplete()
}

func mustInit(t *testing.T, c *cluster, line string) *configv1.Cluster {
	t.Chdir(t.TempDir())
	err := initIn(t, c, line)
	require.NoError(t, err)
	loaded, err := config.Load("drover.yaml")
	require.NoError(t, err)
	assert.Regexp(t, `^prod-eu-[a-z2-7]{8}$`, loaded.GetInstallation())
	return loaded.GetClusters()[0]
}

func TestWhatIsMissingIsNamedWithItsFlagAndTheFlagsCompleteTheFile(t *testing.T) {
	for provider, flags := range map[string]string{
		"aws":     "--aws-region eu-west-1 --aws-subnet eu-west-1a=subnet-0123abcd --image ami-0123abcd",
		"docker":  "--docker-host unix:///run/test.sock --docker-network kind --image node:1.34",
		"ssh":     "--ssh-key key --ssh-known-hosts hosts --ssh-host spare.test --size 4vcpu-16gb",
		"libvirt": "--libvirt-uri qemu+ssh://root@kvm.test/system --libvirt-vcpus 8 --libvirt-memory-gibibytes 32 --image node.qcow2",
		"nebius":  "--nebius-project project-1 --nebius-credentials key.json --nebius-subnet subnet-1 --image family/node",
	} {
		t.Chdir(t.TempDir())
		err := initIn(t, clusterOf(), "--provider "+provider)
		for word := range strings.FieldsSeq(flags) {
			if strings.HasPrefix(word, "--") {
				require.ErrorContains(t, err, "("+word+")")
			}
		}
		_, err = config.Load("drover.yaml")
		require.Error(t, err, "the services must refuse it too")

		join := mustInit(t, clusterOf(), "--provider "+provider+" "+flags).GetJoin()
		assert.Equal(t, "https://api.test:6443", join.GetApiServer())
		assert.FileExists(t, join.GetCaFile())
	}
}

func TestTheWorkersBecomeHostsSizesAndVersions(t *testing.T) {
	c := clusterOf(node("cp", rolePrefix+"control-plane="), node("a", "topology.kubernetes.io/zone=north"),
		running("v1.33.5", larger(node("b", "kubernetes.io/arch=arm64"))), running("v1.29.0", node("old")), node("ours", "drover.dev/node-group-id=x"))

	written := mustInit(t, c, "--provider ssh --ssh-key key --ssh-known-hosts hosts --ssh-port 2222")

	var hosts, images []string
	for _, host := range written.GetProvider().GetSsh().GetHosts() {
		hosts = append(hosts, strings.Join([]string{host.GetAddress(), host.GetPlatform(), host.GetPreset(), host.GetZone()}, " "))
	}
	for _, image := range written.GetCatalog().GetImages() {
		images = append(images, image.GetKubernetesVersion()+" "+image.GetOs())
	}
	assert.Equal(t, []string{"a.test:2222 cpu 4vcpu-16gb north", "b.test:2222 cpu-arm64 8vcpu-16gb ", "old.test:2222 cpu 4vcpu-16gb "}, hosts)
	assert.Equal(t, []string{"1.34.2 ubuntu24.04", "1.33.5 ubuntu24.04"}, images)
	assert.Equal(t, "admin", written.GetContext())

	t.Chdir(t.TempDir())
	err := initIn(t, c, "--provider ssh --ssh-host cp.test --size 4vcpu-16gb")
	require.ErrorContains(t, err, "is Node cp")
}

func TestAPresetHasItsWorkersArchitectureWhereTheProviderCanMakeIt(t *testing.T) {
	c := clusterOf(node("a"), node("b", "kubernetes.io/arch=arm64"))
	for flags, want := range map[string][]string{
		"--provider ssh --ssh-key key --ssh-known-hosts hosts":                                                                                {"", "arm64"},
		"--provider docker --docker-host unix:///run/test.sock --docker-network kind --image node --size cpu-arm64/8vcpu-32gb":                {"", "arm64", "arm64"},
		"--provider libvirt --image node.qcow2 --libvirt-uri qemu+ssh://root@kvm.test/system --libvirt-vcpus 8 --libvirt-memory-gibibytes 32": {"", ""},
	} {
		var architectures []string
		for _, platform := range mustInit(t, c, flags).GetCatalog().GetPlatforms() {
			for _, preset := range platform.GetPresets() {
				architectures = append(architectures, preset.GetArchitecture())
			}
		}
		assert.Equal(t, want, architectures, flags)
	}
}

func TestAProviderThatListsItsPlatformsGetsOnlyImages(t *testing.T) {
	const region, zone = "topology.kubernetes.io/region=eu-west-1", "topology.kubernetes.io/zone=eu-west-1b"
	c := clusterOf(node("a", region, zone), node("b", region, zone, "kubernetes.io/arch=arm64"))

	written := mustInit(t, c, "--provider aws --aws-subnet eu-west-1a=subnet-0000000a --aws-subnet eu-west-1b=subnet-0000000b "+
		"--image ami-00000001 --image ami-00000002 --aws-tag kubernetes.io/cluster/prod=owned")

	settings := written.GetProvider().GetAws()
	assert.Equal(t, "eu-west-1", settings.GetRegion())
	assert.Equal(t, "eu-west-1a", settings.GetSubnets()[0].GetZone())
	assert.Equal(t, map[string]string{"kubernetes.io/cluster/prod": "owned"}, settings.GetTags())
	assert.Empty(t, written.GetCatalog().GetPlatforms())
	require.Len(t, written.GetCatalog().GetImages(), 2, "one for each architecture")
	assert.Empty(t, written.GetCatalog().GetImages()[1].GetPlatforms())

	const nebius = "--provider nebius --nebius-project project-1 --nebius-credentials key.json --nebius-subnet subnet-1 --image family/node"
	assert.Empty(t, mustInit(t, c, nebius).GetCatalog().GetPlatforms())
	assert.NotEmpty(t, mustInit(t, c, nebius+" --size cpu-d3/4vcpu-16gb").GetCatalog().GetPlatforms())

	t.Chdir(t.TempDir())
	require.ErrorContains(t, initIn(t, c, "--provider aws --aws-subnet subnet-0000000a"), "write it like eu-west-1a=subnet-")
}

func TestNoFileIsOverwrittenAndNoneIsLeftBehind(t *testing.T) {
	for _, existing := range []string{"drover.yaml", "secrets.key", "ca.crt"} {
		t.Chdir(t.TempDir())
		require.NoError(t, os.WriteFile(existing, []byte("mine"), 0o600))

		err := initIn(t, clusterOf(node("a")), "--provider ssh --ssh-key key --ssh-known-hosts hosts")

		require.ErrorContains(t, err, existing+" exists")
		left, err := filepath.Glob("*")
		require.NoError(t, err)
		assert.Equal(t, []string{existing}, left)
		text, err := os.ReadFile(existing)
		require.NoError(t, err)
		assert.Equal(t, "mine", string(text))
	}
}

func TestAFlagThatWouldBeIgnoredIsRefused(t *testing.T) {
	// No case may get as far as a real kubeconfig.
	t.Setenv("KUBECONFIG", filepath.Join(t.TempDir(), "none"))
	for line, want := range map[string]string{
		"--provider cloud":                        "use one of aws, cluster_api, docker, libvirt, nebius, sim, ssh",
		"--provider aws --size 4vcpu-16gb":        "--size has no effect",
		"--provider docker --ssh-key key":         "--ssh-key has no effect",
		"--provider ssh --image node":             "--image has no effect",
		"--provider sim --join-ca-file ca.crt":    "--join-ca-file has no effect",
		"--provider sim --kubeconfig=":            "--kubeconfig is empty",
		"--provider libvirt --libvirt-uri=":       "--libvirt-uri is empty",
		"--provider sim":                          "there is no context in",
		"--provider sim --kubeconfig no-such-one": "no-such-one",
	} {
		command := InitCommand()
		command.SetArgs(strings.Fields(line))
		command.SetOut(io.Discard)
		command.SetErr(io.Discard)
		require.ErrorContains(t, command.ExecuteContext(t.Context()), want, line)
	}
}
