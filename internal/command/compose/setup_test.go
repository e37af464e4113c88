package compose

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

func TestASecondSetupKeepsTheKeysAndFollowsThePort(t *testing.T) {
	root, me := t.TempDir(), owner{os.Getuid(), os.Getgid()}
	require.ErrorContains(t, setUp(root, "7443", me), "docker-compose.yml")
	for _, name := range []string{"host", "keys", "machines", "probe"} {
		require.NoError(t, os.Mkdir(filepath.Join(root, name), 0o755))
	}
	require.ErrorContains(t, setUp(root, "0", me), "DROVER_KUBERNETES_PORT")
	assert.NoFileExists(t, filepath.Join(root, "keys/ca.key"))

	run := func(port string) (*clientcmdapi.Config, []byte) {
		require.NoError(t, setUp(root, port, me))
		config, err := clientcmd.LoadFromFile(filepath.Join(root, "host/kubeconfig"))
		require.NoError(t, err)
		key, err := os.ReadFile(filepath.Join(root, "keys/secrets.key"))
		require.NoError(t, err)
		return config, key
	}
	first, firstKey := run("7443")
	second, secondKey := run("8443")
	assert.Equal(t, firstKey, secondKey)
	assert.Equal(t, first.AuthInfos, second.AuthInfos)
	assert.Equal(t, "https://127.0.0.1:8443", second.Clusters[contextName].Server)

	private, err := filepath.Glob(filepath.Join(root, "keys/*.key"))
	require.NoError(t, err)
	for _, path := range append(private, filepath.Join(root, "keys/kubeconfig"), filepath.Join(root, "host/kubeconfig")) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Equal(t, os.FileMode(0o600), info.Mode(), path)
	}
}

func TestHalfOfTheKeysNeverPassForAll(t *testing.T) {
	dir, me := t.TempDir(), owner{os.Getuid(), os.Getgid()}
	obstacle := filepath.Join(dir, "kubeconfig")
	require.NoError(t, os.Mkdir(obstacle, 0o755))
	require.Error(t, writeKeysOnce(dir, me))

	require.NoError(t, os.Remove(obstacle))
	require.NoError(t, writeKeysOnce(dir, me))
	assert.FileExists(t, obstacle)
	assert.FileExists(t, filepath.Join(dir, "secrets.key"))
}
