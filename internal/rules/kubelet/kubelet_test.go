package kubelet_test

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
	"pgregory.net/rapid"
	"sigs.k8s.io/yaml"

	"github.com/drover-project/drover/internal/rules/kubelet"
	"github.com/drover-project/drover/internal/testing/seeded"
)

func TestWhateverIsAcceptedIsReadByAKubeletAndStaysTheSame(t *testing.T) {
	var names []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[v1beta1.KubeletConfiguration]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		names = append(names, name, strings.ToUpper(name))
	}
	values := rapid.SampledFrom([]any{
		nil, true, "no", 1.0, -3.0, 0.5, 1e15, "7", "30s", "a",
		[]any{"a", nil, 1.0},
		[]any{map[string]any{"priority": "1"}},
		map[string]any{},
		map[string]any{"cpu": 1.0},
		map[string]any{"a": true},
		map[string]any{"verbosity": "2"},
	})
	accepted := 0
	seeded.Check(t, 2000, func(t *rapid.T) {
		refused := false
		fields := kubelet.Normalize(rapid.MapOfN(rapid.SampledFrom(names), values, 1, 2).Draw(t, "fields"), func(string, string, ...any) { refused = true })
		if refused || fields == nil {
			return
		}
		accepted++
		text, err := json.Marshal(fields)
		require.NoError(t, err)
		decoder := json.NewDecoder(strings.NewReader(string(text)))
		decoder.DisallowUnknownFields()
		require.NoError(t, decoder.Decode(&v1beta1.KubeletConfiguration{}))
		require.Equal(t, fields, kubelet.Normalize(fields, func(path, _ string, _ ...any) { t.Errorf("%s is refused the second time", path) }))
	})
	assert.Greater(t, accepted, 100)
}

func TestAllocatableIsTheMachineWithoutReservationsAndHardThresholds(t *testing.T) {
	capacity := corev1.ResourceList{"cpu": resource.MustParse("4"), "memory": resource.MustParse("10Gi"), "pods": resource.MustParse("110")}
	for fields, want := range map[string]string{
		`{}`: "4 10Gi 110",
		`{kubeReserved: {cpu: 500m, memory: 1Gi}, systemReserved: {cpu: "1", memory: 1Gi, pid: "9"}}`: "2500m 8Gi 110",
		`{evictionHard: {memory.available: 10%, imagefs.available: 1Gi}}`:                             "4 9Gi 110",
		`{evictionHard: {memory.available: 100%}, evictionSoft: {memory.available: 1Gi}}`:             "4 10Gi 110",
		`{reservedSystemCPUs: "0,2", kubeReserved: {cpu: "1"}, podsPerCore: 10}`:                      "2 10Gi 40",
	} {
		var parsed map[string]any
		require.NoError(t, yaml.Unmarshal([]byte(fields), &parsed))
		left := kubelet.Allocatable(capacity, parsed)
		assert.Equal(t, want, left.Cpu().String()+" "+left.Memory().String()+" "+left.Pods().String(), fields)
	}
}
