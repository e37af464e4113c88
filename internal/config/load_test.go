package config_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/drover-project/drover/internal/config"
	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/rules/catalog"
	"github.com/drover-project/drover/internal/testing/configtest"
)

const minimal, withCatalog = configtest.Minimal, configtest.WithCatalog

var edit, mustLoad, problemsOf = configtest.Edit, configtest.MustLoad, configtest.ProblemsOf

func TestOnlyClusterIsTheDefaultAndGetsTheBuiltinCatalog(t *testing.T) {
	loaded := mustLoad(t, minimal)
	assert.Equal(t, "one", loaded.GetDefaultCluster())
	assert.True(t, proto.Equal(catalog.Builtin(), loaded.GetClusters()[0].GetCatalog()))
	assert.Nil(t, loaded.GetClusters()[0].GetRollout())

	assert.Empty(t, mustLoad(t, minimal+"- {name: two, provider: {sim: {state_dir: two}}}").GetDefaultCluster())
}

func TestWrittenValuesOutliveTheDefaults(t *testing.T) {
	loaded := mustLoad(t, minimal+"  machines: {pollInterval: 1h, concurrency: 2}\n  rollout: {failures_to_halt: 1}")
	cluster := loaded.GetClusters()[0]
	assert.Equal(t, time.Hour, cluster.GetMachines().GetPollInterval().AsDuration())
	assert.EqualValues(t, 2, cluster.GetMachines().GetConcurrency())
	assert.Equal(t, 10*time.Minute, cluster.GetMachines().GetCallTimeout().AsDuration())
	assert.Nil(t, cluster.GetRollout().GetFirstRetry())

	again := proto.CloneOf(loaded)
	config.FillDefaults(again)
	assert.Empty(t, cmp.Diff(loaded, again, protocmp.Transform()))
}

func TestADurationIsNotMixedWithItsDefault(t *testing.T) {
	machines := mustLoad(t, minimal+"  machines: {poll_interval: 500ms}").GetClusters()[0].GetMachines()
	assert.Equal(t, 500*time.Millisecond, machines.GetPollInterval().AsDuration())

	machines.CallTimeout.Seconds = 1
	assert.Equal(t, 10*time.Minute, mustLoad(t, minimal).GetClusters()[0].GetMachines().GetCallTimeout().AsDuration(), "the defaults are not shared")
}

func TestConfigBuiltInCodeGetsItsSections(t *testing.T) {
	built := &configv1.Config{Clusters: []*configv1.Cluster{{Name: "dev"}}}
	config.FillDefaults(built)
	assert.EqualValues(t, 1, built.GetNats().GetReplicas())
	assert.NotNil(t, built.GetClusters()[0].GetDrain().GetStuckPodTimeout())
	assert.Nil(t, built.GetClusters()[0].GetProvider())
}

func TestPathsStartAtTheFilesFolder(t *testing.T) {
	home := t.TempDir()
	t.Setenv("HOME", home)
	loaded := mustLoad(t, minimal+"  kubeconfig: ~/.kube/config\nsecrets: {key_files: [../a.key, /keys/b.key]}")
	here, err := os.Getwd()
	require.NoError(t, err)
	assert.Equal(t, []string{filepath.Join(here, "a.key"), "/keys/b.key"}, loaded.GetSecrets().GetKeyFiles())
	assert.Equal(t, filepath.Join(here, "conf", "machines"), loaded.GetClusters()[0].GetProvider().GetSim().GetStateDir())
	assert.Equal(t, filepath.Join(home, ".kube", "config"), loaded.GetClusters()[0].GetKubeconfig())

	assert.Empty(t, mustLoad(t, minimal).GetClusters()[0].GetKubeconfig())
}

func TestFileHoldsExactlyOneDocument(t *testing.T) {
	assert.Contains(t, problemsOf(t, "# nothing\n").Error(), "conf/drover.yaml:1:1: the file is empty")
	assert.Contains(t, problemsOf(t, minimal+"---\n"+minimal).Error(), "conf/drover.yaml:8:1: a second document starts here")
	assert.Len(t, problemsOf(t, "nats:\n\turl: a"), 1)
	mustLoad(t, "\uFEFF---\r\n"+strings.ReplaceAll(minimal, "\n", "\r\n")+"---\r\n")
}

func TestMissingFileIsNamed(t *testing.T) {
	_, err := config.Load(filepath.Join(t.TempDir(), "absent.yaml"))
	require.ErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "absent.yaml")
}

func TestAllProblemsComeAtOnceInOrderWithoutEchoes(t *testing.T) {
	assert.EqualError(t, problemsOf(t, `instllation: test
nats: {url: localhost, replicas: 2}
clusters:
- name: one
  provider: {sim: {stateDir: a}}
  poll_interval: 1s
- name: one
  sim: {state_dir: b}
  drain: {stuckPodTimeout: 5}
`), `conf/drover.yaml:1:1 instllation: unknown field; did you mean installation?
conf/drover.yaml:2:24 nats.replicas: the log can't have 2 copies; use 1, 3 or 5
conf/drover.yaml:6:3 clusters[0].poll_interval: unknown field; move it to clusters[0].machines.poll_interval
conf/drover.yaml:7:3 clusters[1].name: it is the same as clusters[0].name; change or remove one
conf/drover.yaml:8:3 clusters[1].sim: unknown field; move it to clusters[1].provider.sim
conf/drover.yaml:9:11 clusters[1].drain.stuck_pod_timeout: "5" needs a unit; add ns, us, µs, ms, s, m, h or d, as in 30s or 1d12h`)
}
