package catalog

import (
	"fmt"
	"path"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/util/sets"

	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Completed is a configuration's catalog, with what its provider lists filled in.
type Completed struct {
	Catalog *v1.Catalog
	// Prices has every platform, and no image. Nodes may still run on one that no image is for any more.
	Prices *v1.Catalog
	// Gaps says which of the configuration's images and patterns are of no use, and why.
	Gaps []string
	// Absent has the images that the provider doesn't list, such as one that is still being made.
	Absent []*v1.Image
	// Unlisted is set while the catalog needs a listing and has none, and says why.
	Unlisted error
}

// AsWritten is for a catalog that needs no listing.
func AsWritten(written *v1.Catalog) Completed { return Completed{Catalog: written, Prices: written} }

// NeedsListing reports whether an image is for platforms that the catalog doesn't write itself.
func NeedsListing(written *v1.Catalog) bool { return len(ImagesToList(written)) > 0 }

// ImagesToList returns the ids of the images whose platforms the provider has to list.
func ImagesToList(written *v1.Catalog) (ids []string) {
	for _, image := range written.GetImages() {
		if needsListing(written, image) && !slices.Contains(ids, image.GetId()) {
			ids = append(ids, image.GetId())
		}
	}
	return ids
}

func needsListing(written *v1.Catalog, image *v1.Image) bool {
	return len(image.GetPlatforms()) == 0 || slices.ContainsFunc(image.GetPlatforms(), func(name string) bool { return findPlatform(written, name) == nil })
}

// Complete gives each image the platforms that its patterns match and that can boot it. A written platform replaces the
// listed one of its name, and a listed platform that boots no image is left out.
func Complete(written *v1.Catalog, listing provider.Listing) Completed {
	done := Completed{Catalog: &v1.Catalog{Platforms: slices.Clone(written.GetPlatforms())}}
	listed := slices.DeleteFunc(slices.Clone(listing.Platforms), func(p *v1.Platform) bool { return findPlatform(written, p.GetName()) != nil })
	all, bootable := slices.Concat(written.GetPlatforms(), listed), map[string]bool{}
	for _, image := range written.GetImages() {
		if needsListing(written, image) {
			if _, exists := listing.Images[image.GetId()]; !exists {
				done.Absent = append(done.Absent, image)
			}
			var gaps []string
			image, gaps = completeImage(written, image, all, listing)
			done.Gaps = append(done.Gaps, gaps...)
			if i := slices.IndexFunc(done.Catalog.GetImages(), func(other *v1.Image) bool { return overlap(image, other) }); i >= 0 {
				done.Gaps = append(done.Gaps, fmt.Sprintf("the image %s is hidden by %s, of the same version, os, drivers and platform", image.GetId(), done.Catalog.GetImages()[i].GetId()))
			}
		}
		for _, name := range image.GetPlatforms() {
			bootable[name] = true
		}
		if len(image.GetPlatforms()) > 0 {
			done.Catalog.Images = append(done.Catalog.Images, image)
		}
	}
	done.Prices = &v1.Catalog{Platforms: all}
	done.Catalog.Platforms = append(done.Catalog.Platforms, slices.DeleteFunc(listed, func(p *v1.Platform) bool { return !bootable[p.GetName()] })...)
	return done
}

// awaited returns an absent image of the template's release that may be for the platform, if the image that the platform would
// get is older. No upgrade would make up for that later, because it goes by the template's own image.
func awaited(absent []*v1.Image, own, beside *v1.Image, platform string) *v1.Image {
	for _, image := range absent {
		mayBeFor := len(image.GetPlatforms()) == 0 || slices.ContainsFunc(image.GetPlatforms(), func(pattern string) bool { return matches(pattern, platform) })
		if mayBeFor && sameRelease(image, own) && beside.GetInfraVersion() < own.GetInfraVersion() {
			return image
		}
	}
	return nil
}

func matches(pattern, platform string) bool {
	matched, _ := path.Match(pattern, platform)
	return matched
}

func sameRelease(a, b *v1.Image) bool {
	return Minor(a) == Minor(b) && a.GetInfraVersion() == b.GetInfraVersion() && a.GetOs() == b.GetOs() && a.GetDriversPreset() == b.GetDriversPreset()
}

// overlap reports whether a template could not tell the images apart.
func overlap(a, b *v1.Image) bool {
	return sameRelease(a, b) && sets.New(a.GetPlatforms()...).HasAny(b.GetPlatforms()...)
}

func completeImage(written *v1.Catalog, image *v1.Image, all []*v1.Platform, listing provider.Listing) (_ *v1.Image, gaps []string) {
	patterns := image.GetPlatforms()
	listed, exists := listing.Images[image.GetId()]
	matched := map[string]bool{}
	image = proto.CloneOf(image)
	image.Platforms = nil
	for _, platform := range all {
		name := platform.GetName()
		fits := exists && !slices.Contains(listed.Unsupported, name) && slices.ContainsFunc(platform.GetPresets(), func(preset *v1.Preset) bool {
			return Architecture(preset) == listed.Architecture && (len(patterns) > 0 || image.GetDriversPreset() == "" || preset.GetGpus() > 0)
		})
		boots := fits && len(patterns) == 0
		for _, pattern := range patterns {
			// A written platform that the image names needs no word of the provider's.
			if matches(pattern, name) && (fits || pattern == name && findPlatform(written, name) != nil) {
				boots, matched[pattern] = true, true
			}
		}
		if boots {
			image.Platforms = append(image.Platforms, name)
		}
	}
	if !exists {
		return image, []string{fmt.Sprintf("the image %s is not one that the provider lists", image.GetId())}
	}
	if len(patterns)+len(image.GetPlatforms()) == 0 {
		gaps = append(gaps, fmt.Sprintf("no platform can boot the %s image %s", listed.Architecture, image.GetId()))
	}
	for _, pattern := range patterns {
		if !matched[pattern] {
			gaps = append(gaps, fmt.Sprintf("no platform %q can boot the %s image %s", pattern, listed.Architecture, image.GetId()))
		}
	}
	return image, gaps
}

// KeepPrices gives each preset that lacks a price the one that it had in an earlier listing.
func KeepPrices(platforms, earlier []*v1.Platform) {
	for _, platform := range platforms {
		for _, preset := range platform.GetPresets() {
			was, _ := FindPreset(&v1.Catalog{Platforms: earlier}, platform.GetName(), preset.GetName())
			if was != nil && preset.PricePerHour == nil {
				preset.PricePerHour = was.PricePerHour
			}
			if was != nil && preset.PreemptiblePricePerHour == nil {
				preset.PreemptiblePricePerHour = was.PreemptiblePricePerHour
			}
		}
	}
}
