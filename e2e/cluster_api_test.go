package e2e_test

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/drover-project/drover/deploy"
	"github.com/drover-project/drover/e2e/capitest"
	"github.com/drover-project/drover/e2e/testbed"
)

// The parts share one management cluster, which ends with them. Each has a namespace and a Cluster of its own.
func TestClusterAPI(t *testing.T) {
	t.Parallel()
	management := testbed.StartManagementCluster(t, capitest.Definitions()...)
	namedTenant(t, management.ControlPlane).kubectl("create", "--validate=false", "-f", filepath.Join(testbed.Root(t), "deploy", "cluster-api.yaml"))
	var rules map[string][]rbacv1.PolicyRule
	require.NoError(t, yaml.Unmarshal(deploy.Permissions, &rules))
	_, err := management.Client.RbacV1().ClusterRoles().Create(t.Context(), &rbacv1.ClusterRole{
		ObjectMeta: metav1.ObjectMeta{Name: "provisioner"}, Rules: rules["provisioner"],
	}, metav1.CreateOptions{})
	require.NoError(t, err)

	for name, part := range map[string]func(*testing.T, *testbed.ManagementCluster){
		"contract": capiContract,
		"a group adopts, rolls, fails and is deleted": capiGroup,
		"objects":                         capiObjects,
		"zones with other names":          capiZoneNames,
		"refusals":                        capiRefusals,
		"crashes in a create":             capiCreateCrashes,
		"absence":                         capiAbsence,
		"deletion":                        capiDeletion,
		"crashes in an adoption":          capiAdoptionCrashes,
		"concurrent adoptions":            capiConcurrentAdoptions,
		"adoption from a ClusterClass":    capiClusterClass,
		"adoptions share a list":          capiAdoptionsShareAList,
		"adoptions that wait":             capiAdoptionWaits,
		"machines that are never adopted": capiNeverAdopted,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			part(t, management)
		})
	}
}
