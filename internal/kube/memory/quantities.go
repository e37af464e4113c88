package memory

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

var (
	quantityFields = []string{"requests", "limits", "overhead", "sizeLimit", "divisor"}
	// The keys of these maps are the user's own.
	freeFormFields = []string{"labels", "annotations", "matchLabels", "nodeSelector", "volumeAttributes", "options", "managedFields"}
	// Arithmetic on a quantity takes time that grows with its exponent.
	hugeQuantity = regexp.MustCompile(`[eE][+-]?\d{3}|.{64}`)
)

// checkQuantities comes before decoding, whose error for a bad quantity doesn't say where it is.
func checkQuantities(value any, path *field.Path, isQuantity bool) error {
	switch value := value.(type) {
	case map[string]any:
		for _, key := range slices.Sorted(maps.Keys(value)) {
			if slices.Contains(freeFormFields, key) && !isQuantity {
				continue
			}
			if err := checkQuantities(value[key], path.Child(key), isQuantity || slices.Contains(quantityFields, key)); err != nil {
				return err
			}
		}
	case []any:
		for i, item := range value {
			if err := checkQuantities(item, path.Index(i), isQuantity); err != nil {
				return err
			}
		}
	case string, bool, json.Number:
		if text := strings.TrimSpace(fmt.Sprint(value)); isQuantity && !isUsableQuantity(text) {
			return field.Invalid(path, text, "use a quantity such as 2, 500m or 4Gi")
		}
	}
	return nil
}

func isUsableQuantity(text string) bool {
	if hugeQuantity.MatchString(text) {
		return false
	}
	_, err := resource.ParseQuantity(text)
	return err == nil
}
