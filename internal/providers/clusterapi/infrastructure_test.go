package clusterapi

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheNewestVersionOfTheNewestContractIsUsed(t *testing.T) {
	assert.Equal(t, "v1beta1", contractVersion(map[string]string{"cluster.x-k8s.io/v1beta1": "v1alpha7_v1beta1_v1alpha6"}))
	assert.Equal(t, "v1alpha2", contractVersion(map[string]string{"cluster.x-k8s.io/v1beta1": "v1", "cluster.x-k8s.io/v1beta2": "v1alpha2"}))
	assert.Empty(t, contractVersion(map[string]string{"cluster.x-k8s.io/v1alpha4": "v1alpha4"}))
}
