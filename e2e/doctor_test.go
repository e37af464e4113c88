package e2e_test

import (
	"context"
	"errors"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/drover-project/drover/deploy"
	"github.com/drover-project/drover/e2e/testbed"
)

// doctor runs `drover doctor` on a copy of the configuration with these replacements, and reports whether it passed.
func (d *installation) doctor(replacements []string, args ...string) (string, bool) {
	d.t.Helper()
	output, err := droverCommand(d.t, append([]string{"doctor", "--config", d.configWith(replacements...)}, args...)...).CombinedOutput()
	return string(output), err == nil
}

func TestDoctorNamesWhatAConfigurationLacks(t *testing.T) {
	t.Parallel()
	d := install(t)
	output, passed := d.doctor(nil)
	require.True(t, passed, output)
	for _, subject := range []string{"log", "Redis", "cluster e2e, drainer", "cluster e2e, provider sim"} {
		assert.Contains(t, output, "ok    "+subject+": ")
	}

	output, passed = d.doctor([]string{"installation: ", "installation: another-", d.redis.URL, "redis://" + testbed.FreeAddress(t)})
	assert.False(t, passed)
	assert.Regexp(t, "FAIL  log: .*belongs to installation", output)
	assert.Regexp(t, "FAIL  Redis: .*refused", output)

	readOnly := d.kubeconfigWith(rbacv1.PolicyRule{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list", "watch"}})
	require.Eventually(t, func() bool {
		_, passed = d.doctor([]string{d.plane.Kubeconfig, readOnly}, "--service", "observer")
		return passed
	}, testbed.Patience, testbed.Tick)
	output, passed = d.doctor([]string{d.plane.Kubeconfig, readOnly}, "--service", "drainer")
	assert.False(t, passed)
	assert.Regexp(t, "FAIL  cluster e2e, drainer: it may not patch nodes, .*create pods/eviction", output)
}

func TestDoctorAcceptsTheAutoscalersRoleInAClusterWithoutProvisioningRequests(t *testing.T) {
	t.Parallel()
	d := install(t)
	var rules map[string][]rbacv1.PolicyRule
	require.NoError(t, yaml.Unmarshal(deploy.Permissions, &rules))
	limited := d.kubeconfigWith(rules["autoscaler"]...)

	testbed.Await(t, "the doctor to pass", func(context.Context) error {
		if output, passed := d.doctor([]string{d.plane.Kubeconfig, limited}, "--service", "autoscaler"); !passed {
			return errors.New(output)
		}
		return nil
	})
	assert.Empty(t, watchScheduling(t, d.plane, limited).ProvisioningRequests.All())
}

// kubeconfigWith returns the kubeconfig of a user who may do only this, and tell which cluster it is.
func (d *installation) kubeconfigWith(rules ...rbacv1.PolicyRule) string {
	d.t.Helper()
	named, roles := metav1.ObjectMeta{Name: d.group}, d.plane.Client.RbacV1()
	_, err := roles.ClusterRoles().Create(d.t.Context(), &rbacv1.ClusterRole{ObjectMeta: named, Rules: append(rules, rbacv1.PolicyRule{
		APIGroups: []string{""}, Resources: []string{"namespaces"}, ResourceNames: []string{metav1.NamespaceSystem}, Verbs: []string{"get", "watch"},
	})}, metav1.CreateOptions{})
	require.NoError(d.t, err)
	_, err = roles.ClusterRoleBindings().Create(d.t.Context(), &rbacv1.ClusterRoleBinding{
		ObjectMeta: named, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: d.group}, Subjects: []rbacv1.Subject{{Kind: "User", Name: d.group}},
	}, metav1.CreateOptions{})
	require.NoError(d.t, err)

	config, err := clientcmd.LoadFromFile(d.plane.Kubeconfig)
	require.NoError(d.t, err)
	for _, user := range config.AuthInfos {
		user.Impersonate = d.group
	}
	file := filepath.Join(d.dir, "limited.kubeconfig")
	require.NoError(d.t, clientcmd.WriteToFile(*config, file))
	return file
}
