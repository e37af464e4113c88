// Package catalog finds presets and images. When a lookup fails, it lists the values that would work.
package catalog

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// The fields of a group that a Miss can be about.
const (
	FieldVersion  = "spec.version"
	FieldPlatform = "spec.template.resources.platform"
	FieldPreset   = "spec.template.resources.preset"
	FieldDrivers  = "spec.template.gpu_settings.drivers_preset"
	FieldOS       = "spec.template.os"
)

const (
	// fewPlatforms is the most that a message lists.
	fewPlatforms = 20
	// loggedPlatforms is the most that an image takes into the log. Only a cloud's own list is longer.
	loggedPlatforms = 100
)

// Miss is a failed lookup: the group's field that asks for something missing, and a message that lists the choices.
type Miss struct{ Field, Message string }

func miss(field, format string, args ...any) *Miss {
	return &Miss{Field: field, Message: fmt.Sprintf(format, args...)}
}

// FindPreset returns a platform's preset.
func FindPreset(catalog *v1.Catalog, platform, name string) (*v1.Preset, *Miss) {
	found := findPlatform(catalog, platform)
	if found == nil {
		return nil, miss(FieldPlatform, "the catalog has no platform %q; %s", platform, platformAdvice(catalog, platform))
	}
	presets := found.GetPresets()
	if j := slices.IndexFunc(presets, func(p *v1.Preset) bool { return p.GetName() == name }); j >= 0 {
		return presets[j], nil
	}
	if name == "" {
		return nil, miss(FieldPreset, "a preset is required; use %s", choices(presets, (*v1.Preset).GetName))
	}
	return nil, miss(FieldPreset, "%s has no preset %q; use %s", platform, name, choices(presets, (*v1.Preset).GetName))
}

func findPlatform(catalog *v1.Catalog, name string) *v1.Platform {
	if i := slices.IndexFunc(catalog.GetPlatforms(), func(p *v1.Platform) bool { return p.GetName() == name }); i >= 0 {
		return catalog.GetPlatforms()[i]
	}
	return nil
}

// platformAdvice lists the platforms or, of a cloud's hundreds, those that start most like the wanted one.
func platformAdvice(catalog *v1.Catalog, wanted string) string {
	const examples = 5
	platforms := catalog.GetPlatforms()
	switch {
	case len(platforms) == 0:
		return "it has none at all"
	case len(platforms) <= fewPlatforms:
		return "use " + choices(platforms, (*v1.Platform).GetName)
	}
	likeness := func(p *v1.Platform) (shared int) {
		for shared < len(wanted) && strings.HasPrefix(p.GetName(), wanted[:shared+1]) {
			shared++
		}
		return shared
	}
	platforms = slices.SortedStableFunc(slices.Values(platforms), func(a, b *v1.Platform) int { return likeness(b) - likeness(a) })
	return "use one that `drover catalog` lists, such as " + choices(platforms[:examples], (*v1.Platform).GetName)
}

// PresetName names a size that has no name of its own, as in 1gpu-8vcpu-32gb.
func PresetName(gpus, vcpus, gibibytes int32) string {
	name := fmt.Sprintf("%dvcpu-%dgb", vcpus, gibibytes)
	if gpus > 0 {
		return fmt.Sprintf("%dgpu-%s", gpus, name)
	}
	return name
}

// OnlyPreset returns the preset of a platform that has just one, and otherwise nil.
func OnlyPreset(catalog *v1.Catalog, platform string) *v1.Preset {
	if presets := findPlatform(catalog, platform).GetPresets(); len(presets) == 1 {
		return presets[0]
	}
	return nil
}

// Query asks for an image.
type Query struct {
	// Minor is the Kubernetes version as MAJOR.MINOR.
	Minor             string
	Platform, Drivers string
	// OS is empty for the default, and Infra 0 for the newest.
	OS    string
	Infra int32
}

// Fits reports whether the image is of the kind that the query asks for.
func (q Query) Fits(image *v1.Image) bool {
	return Minor(image) == q.Minor && slices.Contains(image.GetPlatforms(), q.Platform) && image.GetDriversPreset() == q.Drivers &&
		(q.OS == "" || image.GetOs() == q.OS) && (q.Infra == 0 || image.GetInfraVersion() == q.Infra)
}

// Minor returns an image's Kubernetes version as MAJOR.MINOR.
func Minor(image *v1.Image) string {
	version := image.GetKubernetesVersion()
	return version[:max(0, strings.LastIndexByte(version, '.'))]
}

// FindImage narrows the catalog one field at a time, so that a miss names the field to change.
func FindImage(catalog *v1.Catalog, q Query) (*v1.Image, *Miss) {
	ofPlatform := filter(catalog.GetImages(), func(i *v1.Image) bool { return slices.Contains(i.GetPlatforms(), q.Platform) })
	if len(ofPlatform) == 0 {
		return nil, miss(FieldPlatform, "the catalog has no image for %s; choose another platform", q.Platform)
	}
	ofVersion := filter(ofPlatform, func(i *v1.Image) bool { return Minor(i) == q.Minor })
	if len(ofVersion) == 0 {
		return nil, miss(FieldVersion, "%s has no image for Kubernetes %s; use %s", q.Platform, q.Minor, choices(ofPlatform, Minor))
	}
	ofDrivers := filter(ofVersion, func(i *v1.Image) bool { return i.GetDriversPreset() == q.Drivers })
	if len(ofDrivers) == 0 {
		return nil, miss(FieldDrivers, "%s has no image with drivers %q for Kubernetes %s; use %s",
			q.Platform, q.Drivers, q.Minor, choices(ofVersion, (*v1.Image).GetDriversPreset))
	}
	os := cmp.Or(q.OS, ofDrivers[0].GetOs())
	ofOS := filter(ofDrivers, func(i *v1.Image) bool { return i.GetOs() == os })
	if len(ofOS) == 0 {
		return nil, miss(FieldOS, "%s has no %q %s for Kubernetes %s; use %s",
			q.Platform, os, group.Join("image", " with ", q.Drivers), q.Minor, choices(ofDrivers, (*v1.Image).GetOs))
	}
	pinned := filter(ofOS, q.Fits)
	if len(pinned) == 0 {
		name := func(i *v1.Image) string { return fmt.Sprintf("%s-nebius-node.%d", q.Minor, i.GetInfraVersion()) }
		return nil, miss(FieldVersion, "the catalog has no image %d of Kubernetes %s for this template; use %s", q.Infra, q.Minor, choices(ofOS, name))
	}
	newest := slices.MaxFunc(pinned, func(a, b *v1.Image) int { return cmp.Compare(a.GetInfraVersion(), b.GetInfraVersion()) })
	if len(newest.GetPlatforms()) > loggedPlatforms {
		// Each alternative of each revision has a copy.
		return withPlatform(newest, q.Platform), nil
	}
	return newest, nil
}

func withPlatform(image *v1.Image, platform string) *v1.Image {
	image = proto.CloneOf(image)
	image.Platforms = []string{platform}
	return image
}

// SameImage ignores the platforms, which change with the provider's list.
func SameImage(a, b *v1.Image) bool {
	return a != nil && b != nil && proto.Equal(withPlatform(a, ""), withPlatform(b, ""))
}

// KeepImage returns a revision's image if it answers the query, and otherwise nil. The catalog may know of more platforms for it.
func KeepImage(catalog *v1.Catalog, kept *v1.Image, q Query) *v1.Image {
	if q.Fits(kept) {
		return kept
	}
	if kept == nil || !q.Fits(withPlatform(kept, q.Platform)) {
		return nil
	}
	q.OS, q.Infra = kept.GetOs(), kept.GetInfraVersion()
	if found, _ := FindImage(catalog, q); SameImage(found, kept) {
		return found
	}
	return nil
}

func filter(images []*v1.Image, keep func(*v1.Image) bool) []*v1.Image {
	return slices.DeleteFunc(slices.Clone(images), func(i *v1.Image) bool { return !keep(i) })
}

// choices lists the distinct names of items as `"a", "b" or "c"`.
func choices[T any](items []T, name func(T) string) string {
	var names []string
	for _, item := range items {
		quoted := "none"
		if name(item) != "" {
			quoted = strconv.Quote(name(item))
		}
		if !slices.Contains(names, quoted) {
			names = append(names, quoted)
		}
	}
	return group.List(names, "or")
}

// Newest returns the newest image that could take the place of a revision's.
func Newest(catalog *v1.Catalog, revision *v1.Revision) (*v1.Image, *Miss) {
	image := revision.GetImage()
	return FindImage(catalog, Query{
		Minor: Minor(image), Platform: revision.GetResolved().GetResources().GetPlatform(), Drivers: image.GetDriversPreset(), OS: image.GetOs(),
	})
}

// ImageBeside returns the image that another platform boots beside this one: the same release if it has that, and else its newest.
// Absent is that of Completed.
func ImageBeside(catalog *v1.Catalog, absent []*v1.Image, image *v1.Image, platform string) (*v1.Image, *Miss) {
	q := Query{Minor: Minor(image), Platform: platform, Drivers: image.GetDriversPreset(), OS: image.GetOs(), Infra: image.GetInfraVersion()}
	if q.Fits(image) {
		return image, nil
	}
	if same, miss := FindImage(catalog, q); miss == nil {
		return same, nil
	}
	q.Infra = 0
	other, lacking := FindImage(catalog, q)
	if lacking != nil {
		return nil, lacking
	}
	if late := awaited(absent, image, other, platform); late != nil {
		return nil, miss(FieldVersion, "the provider doesn't list the image %s, so %s would stay behind; wait for it, or correct the catalog", late.GetId(), platform)
	}
	return other, nil
}

// ImagesBeside is ImageBeside for each of a revision's alternatives.
func ImagesBeside(catalog *v1.Catalog, absent []*v1.Image, image *v1.Image, revision *v1.Revision) (images []*v1.Image, _ *Miss) {
	for _, t := range revision.GetAlternatives() {
		found, miss := ImageBeside(catalog, absent, image, t.GetPlatform())
		if miss != nil {
			return nil, miss
		}
		images = append(images, found)
	}
	return images, nil
}
