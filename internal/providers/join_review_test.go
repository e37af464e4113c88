package providers

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/drover-project/drover/pkg/provider"
)

// formerRole has the permissions of the last release, which read no ConfigMap and no Service.
type formerRole struct{}

func (formerRole) ReadConfigMap(_ context.Context, _, name string) (map[string]string, error) {
	return nil, apierrors.NewForbidden(corev1.Resource("configmaps"), name, errors.New("no"))
}

func (formerRole) ListServices(context.Context, string) ([]corev1.Service, error) {
	return nil, apierrors.NewForbidden(corev1.Resource("services"), "", errors.New("no"))
}

func TestReviewAJoinWithClusterDNSIsNotReportedAsNoClusterDNS(t *testing.T) {
	configured := provider.Join{APIServer: "https://cluster.test", CA: "pem", Kubelet: map[string]any{"clusterDNS": []string{"10.96.0.10"}}}
	_, warning, err := DiscoverJoin(t.Context(), formerRole{}, configured)
	require.NoError(t, err)
	assert.Empty(t, warning)
}
