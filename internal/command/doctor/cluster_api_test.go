package doctor

import (
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	"sigs.k8s.io/yaml"
)

func TestTheManagementClustersManifestHasTheChartsRules(t *testing.T) {
	manifest, err := os.ReadFile("../../../deploy/cluster-api.yaml")
	require.NoError(t, err)
	roles := map[string][]rbacv1.PolicyRule{}
	for _, document := range strings.Split(string(manifest), "\n---\n")[1:] {
		var role rbacv1.ClusterRole
		require.NoError(t, yaml.UnmarshalStrict([]byte(document), &role))
		roles[role.Name] = role.Rules
	}
	assert.Equal(t, map[string][]rbacv1.PolicyRule{
		"drover:cluster-api": chartPermissions()["clusterAPI"], "drover:cluster-api-contracts": chartPermissions()["clusterAPIContracts"],
	}, roles)
}
