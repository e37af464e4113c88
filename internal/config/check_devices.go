package config

import (
	"strings"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// devices applies the rules that Kubernetes has for a ResourceSlice.
func (c *checker) devices(field string, devices *v1.PresetDevices) {
	const driverAdvice = "use the driver's name in a ResourceSlice, a domain of up to 63 characters such as gpu.nvidia.com"
	c.Required(field+".driver", devices.GetDriver(), driverAdvice)
	if driver := devices.GetDriver(); driver != "" && !isDeviceDomain(driver) {
		c.Add(field+".driver", "%.80q is not valid; %s", driver, driverAdvice)
	}
	c.atLeast(field+".count", devices.GetCount(), 1)
	if count := devices.GetCount(); count > resourcev1.ResourceSliceMaxDevices {
		c.Add(field+".count", "%d is more than a ResourceSlice holds; use up to %d, and another entry for the rest", count, resourcev1.ResourceSliceMaxDevices)
	}

	const most = resourcev1.ResourceSliceMaxAttributesAndCapacitiesPerDevice
	if count := len(devices.GetAttributes()) + len(devices.GetCapacity()); count > most {
		c.Add(field, "it has %d attributes and capacities, and Kubernetes allows %d; keep those that claims select by", count, most)
	}
	for path, name := range sortedKeys(field+".attributes", devices.GetAttributes()) {
		c.qualifiedName(path, name)
		c.attribute(path, devices.GetAttributes()[name])
	}
	for path, name := range sortedKeys(field+".capacity", devices.GetCapacity()) {
		c.qualifiedName(path, name)
		text := devices.GetCapacity()[name]
		if quantity, err := resource.ParseQuantity(text); err != nil || quantity.Sign() < 0 {
			c.Add(path, "%.80q is no quantity of zero or more; write one such as 80Gi or 132", text)
		}
	}
}

func isDeviceDomain(name string) bool {
	return len(name) <= resourcev1.DeviceMaxDomainLength && len(content.IsDNS1123Subdomain(strings.ToLower(name))) == 0
}

func (c *checker) qualifiedName(field, name string) {
	domain, id, qualified := strings.Cut(name, "/")
	if !qualified {
		id = name
	}
	if qualified && !isDeviceDomain(domain) || len(id) > resourcev1.DeviceMaxIDLength || len(content.IsCIdentifier(id)) > 0 {
		c.Add(field, "%.80q is not a valid name; use an optional domain and '/', then up to %d letters, digits or '_' that start with no digit",
			name, resourcev1.DeviceMaxIDLength)
	}
}

func (c *checker) attribute(field string, attribute *v1.DeviceAttribute) {
	switch value := attribute.GetValue().(type) {
	case nil:
		c.Add(field, "it has no value; give exactly one of string, int, bool and version, as in {string: H100}")
	case *v1.DeviceAttribute_String_:
		c.attributeLength(field+".string", value.String_)
	case *v1.DeviceAttribute_Version:
		c.attributeLength(field+".version", value.Version)
		// The parser allows a leading v, and Kubernetes doesn't.
		if parsed, err := utilversion.ParseSemantic(value.Version); err != nil || parsed.String() != value.Version {
			c.Add(field+".version", "%.80q is no semantic version; write MAJOR.MINOR.PATCH, such as 9.0.0", value.Version)
		}
	}
}

func (c *checker) attributeLength(field, value string) {
	if len(value) > resourcev1.DeviceAttributeMaxValueLength {
		c.Add(field, "it has %d bytes, and Kubernetes allows %d; copy the value from a ResourceSlice", len(value), resourcev1.DeviceAttributeMaxValueLength)
	}
}
