package providers_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/util/cert"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/providers"
)

func TestAByteOrderMarkStaysOutOfTheAuthorityThatMachinesGet(t *testing.T) {
	authority, _, err := cert.GenerateSelfSignedCertKey("cluster.example.com", nil, nil)
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "ca.crt")
	require.NoError(t, os.WriteFile(file, append([]byte("\ufeff"), authority...), 0o600))

	join, err := providers.ReadJoin(&configv1.Cluster{Join: &configv1.Join{ApiServer: "https://cluster.example.com:6443", CaFile: file}})

	require.NoError(t, err)
	require.Equal(t, string(authority), join.CA)
}
