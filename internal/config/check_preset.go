package config

import (
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/drover-project/drover/internal/config/check"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// unameArchitectures has Kubernetes' name for what `uname -m` prints.
var unameArchitectures = map[string]string{"x86_64": "amd64", "aarch64": "arm64"}

// reservedLabels has the reason why a preset can't have each of these, and the way out.
var reservedLabels = map[string]string{
	corev1.LabelHostname:           "each Node has its own; remove it",
	corev1.LabelOSStable:           "it is always linux; remove it",
	corev1.LabelArchStable:         "the preset's architecture sets it; write the value there",
	corev1.LabelInstanceTypeStable: "Drover sets it to the platform's name; remove it",
	corev1.LabelTopologyZone:       "Drover sets it for each group; move it to the group's spec.zone or template.system_labels",
}

// highestPrice is beyond any currency's, and keeps sums exact enough.
const highestPrice = 1e9

func (c *checker) preset(field string, preset *v1.Preset) {
	c.Name(field+".name", preset.GetName(), check.LabelValue)
	c.atLeast(field+".vcpus", preset.GetVcpus(), 1)
	c.atLeast(field+".memory_gibibytes", preset.GetMemoryGibibytes(), 1)
	c.atLeast(field+".gpus", preset.GetGpus(), 0)
	checkPrice := func(name string, price float64) {
		if price < 0 || price > highestPrice {
			c.Add(field+"."+name, "%g is out of range; use 0 to %g", price, highestPrice)
		}
	}
	checkPrice("price_per_hour", preset.GetPricePerHour())
	checkPrice("preemptible_price_per_hour", preset.GetPreemptiblePricePerHour())
	c.architecture(field+".architecture", catalog.Architecture(preset))
	for path, key := range sortedKeys(field+".labels", preset.GetLabels()) {
		c.presetLabel(path, key, preset.GetLabels()[key])
	}
	for i, devices := range preset.GetDevices() {
		c.devices(check.Item(field+".devices", i), devices)
	}
}

func (c *checker) architecture(field, name string) {
	if meant := unameArchitectures[strings.ToLower(name)]; meant != "" {
		c.Add(field, "Kubernetes has another name for %s; use %s", name, meant)
	} else if !slices.Contains(catalog.Architectures, name) {
		c.Add(field, "%.80q is no known architecture; use %s", name, group.List(catalog.Architectures, "or"))
	}
}

func (c *checker) presetLabel(field, key, value string) {
	switch {
	case len(content.IsLabelKey(key)) > 0:
		c.Add(field, "%.80q is not a valid key; use an optional domain and '/', then up to 63 letters, digits, '-', '_' or '.'", key)
	case strings.HasPrefix(key, "drover.dev/"):
		c.Add(field, "Drover sets the labels under drover.dev/ itself; remove it")
	case reservedLabels[key] != "":
		c.Add(field, "%s", reservedLabels[key])
	default:
		c.OptionalName(field, value, check.LabelValue)
	}
}

// sortedKeys yields each key of a map after the path of its entry.
func sortedKeys[V any](field string, entries map[string]V) iter.Seq2[string, string] {
	return func(yield func(string, string) bool) {
		for _, key := range slices.Sorted(maps.Keys(entries)) {
			if !yield(fmt.Sprintf("%s[%q]", field, key), key) {
				return
			}
		}
	}
}
