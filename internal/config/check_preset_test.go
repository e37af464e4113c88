package config_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/drover-project/drover/internal/rules/catalog"
)

func TestEachBrokenRuleOfAPresetGetsOneProblem(t *testing.T) {
	device := func(fields string) string { return "devices: [{driver: gpu.test, count: 1, " + fields + "}]" }
	var many []string
	for i := range 32 {
		many = append(many, fmt.Sprintf("c%d: 1", i))
	}
	for fields, want := range map[string]string{
		"architecture: x86_64":  "architecture: Kubernetes has another name for x86_64; use amd64",
		"architecture: aarch64": "architecture: Kubernetes has another name for aarch64; use arm64",
		"architecture: sparc":   `architecture: "sparc" is no known architecture; use amd64, arm64,`,

		"price_per_hour: -0.1":               "price_per_hour: -0.1 is out of range",
		"price_per_hour: $0.10":              `price_per_hour: "$0.10" is no number`,
		"price_per_hour: .nan":               `price_per_hour: ".nan" is no number`,
		`preemptible_price_per_hour: "0,10"`: `preemptible_price_per_hour: "0,10" is no number`,

		"labels: {a b: c}":                              `labels["a b"]: "a b" is not a valid key`,
		"labels: {a: b c}":                              `labels["a"]: "b c" is not valid`,
		"labels: {drover.dev/preset: a}":                `labels["drover.dev/preset"]: Drover sets`,
		"labels: {kubernetes.io/hostname: a}":           `labels["kubernetes.io/hostname"]: each Node has its own`,
		"labels: {kubernetes.io/os: linux}":             `labels["kubernetes.io/os"]: it is always linux`,
		"labels: {kubernetes.io/arch: arm64}":           `labels["kubernetes.io/arch"]: the preset's architecture sets it`,
		"labels: {node.kubernetes.io/instance-type: a}": `labels["node.kubernetes.io/instance-type"]: Drover sets`,
		"labels: {topology.kubernetes.io/zone: a}":      `labels["topology.kubernetes.io/zone"]: Drover sets`,

		"devices: [{count: 1}]":                         "devices[0].driver: it is required",
		"devices: [{driver: nvidia.com/gpu, count: 1}]": `devices[0].driver: "nvidia.com/gpu" is not valid`,
		"devices: [{driver: gpu.test}]":                 "devices[0].count: it is required",
		"devices: [{driver: gpu.test, count: 129}]":     "devices[0].count: 129 is more than a ResourceSlice holds",

		device("attributes: {a-b: {int: 1}}"):           `devices[0].attributes["a-b"]: "a-b" is not a valid name`,
		device("attributes: {/a: {int: 1}}"):            `devices[0].attributes["/a"]: "/a" is not a valid name`,
		device("attributes: {a: {}}"):                   `devices[0].attributes["a"]: it has no value`,
		device("attributes: {a: H100}"):                 `devices[0].attributes["a"]: `,
		device("attributes: {a: {int: 1, bool: true}}"): `devices[0].attributes["a"].bool: int and bool are both given`,
		device("attributes: {a: {version: 9.0}}"):       `devices[0].attributes["a"].version: "9.0" is no semantic version`,
		device("attributes: {a: {version: v9.0.0}}"):    `devices[0].attributes["a"].version: "v9.0.0" is no semantic version`,
		device("capacity: {memory: 80GB}"):              `devices[0].capacity["memory"]: "80GB" is no quantity`,
		device("capacity: {memory: -1}"):                `devices[0].capacity["memory"]: "-1" is no quantity`,
		device("capacity: {1st: 1}"):                    `devices[0].capacity["1st"]: "1st" is not a valid name`,

		device("attributes: {a: {string: " + strings.Repeat("x", 65) + "}}"):              `devices[0].attributes["a"].string: it has 65 bytes`,
		device("attributes: {a: {int: 1}}, capacity: {" + strings.Join(many, ", ") + "}"): "devices[0]: it has 33 attributes and capacities",
	} {
		t.Run(want, func(t *testing.T) {
			problems := problemsOf(t, edit(withCatalog, "vcpus: 2", "vcpus: 2, "+fields))
			require.Len(t, problems, 1)
			assert.Contains(t, problems.Error(), " clusters[0].catalog.platforms[0].presets[0]."+want)
		})
	}
}

func TestManualsPresetLoads(t *testing.T) {
	_, section, _ := strings.Cut(manual(t), "### What a preset's nodes will be")
	example := strings.ReplaceAll(strings.TrimPrefix(strings.Split(section, "```")[1], "yaml"), "\n", "\n        ")

	loaded := mustLoad(t, minimal+`
  catalog:
    images: [{kubernetes_version: 1.34.0, infra_version: 1, os: linux, platforms: [gpu]}]
    platforms:
    - name: gpu
      presets:
      -`+example)

	preset := loaded.GetClusters()[0].GetCatalog().GetPlatforms()[0].GetPresets()[0]
	assert.Equal(t, "true", catalog.NodeLabels(preset)["nvidia.com/gpu.present"])
	assert.Equal(t, new("9.0.0"), catalog.Slices(preset)[0].Devices[0].Attributes["cudaComputeCapability"].VersionValue)
}

func TestAnAttributeMayBeZeroOrEmpty(t *testing.T) {
	mustLoad(t, edit(withCatalog, "vcpus: 2", `vcpus: 2, labels: {a: ""}, devices: [{driver: gpu.test, count: 128, capacity: {cores: 0},
      attributes: {a: {int: 0}, b: {bool: false}, other.test/c: {string: ""}, d: {version: 1.0.0-rc.1+b2}}}]`))
}

func TestThePriorityCutoffMayBeAnyNumber(t *testing.T) {
	for _, cutoff := range []int32{math.MinInt32, 0, math.MaxInt32} {
		loaded := mustLoad(t, fmt.Sprintf("%s  autoscaler: {priority_cutoff: %d}", minimal, cutoff))
		assert.Equal(t, cutoff, loaded.GetClusters()[0].GetAutoscaler().GetPriorityCutoff())
	}
}

func TestAPriceMayBeWrittenAsAnyNumber(t *testing.T) {
	for text, want := range map[string]float64{"0.25": 0.25, `"0.25"`: 0.25, ".5": 0.5, "3": 3, "1e-2": 0.01, "0": 0} {
		loaded := mustLoad(t, edit(withCatalog, "vcpus: 2", "vcpus: 2, price_per_hour: "+text))
		assert.Equal(t, &want, loaded.GetClusters()[0].GetCatalog().GetPlatforms()[0].GetPresets()[0].PricePerHour, text)
	}
}
