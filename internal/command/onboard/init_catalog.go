package onboard

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	utilversion "k8s.io/apimachinery/pkg/util/version"

	"github.com/drover-project/drover/internal/providers"
	"github.com/drover-project/drover/internal/rules/admission"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// starterSizes are for a cluster that has no worker yet.
var starterSizes = []size{
	{platform: "cpu", preset: "2vcpu-4gb", vcpus: 2, gibibytes: 4},
	{platform: "cpu", preset: "4vcpu-16gb", vcpus: 4, gibibytes: 16},
}

// listed reports whether the provider is to list the platforms, so that the catalog needs only images.
func (d *configDraft) listed() bool {
	return providers.Kinds[d.flags.provider].ListsCatalog && len(d.extraSizes) == 0
}

func (d *configDraft) catalog() (_ *v1.Catalog, err error) {
	var platforms []*v1.Platform
	if !d.listed() {
		if platforms, err = d.platforms(); err != nil {
			return nil, err
		}
	}
	catalog := &v1.Catalog{Platforms: platforms}
	versions := d.versions()
	ids, err := d.imageIDs(versions)
	if err != nil {
		return nil, err
	}
	var names []string
	for _, platform := range platforms {
		names = append(names, platform.GetName())
	}
	own := minorOf(d.cluster.version)
	for _, v := range slices.Backward(slices.SortedFunc(maps.Values(versions), byMinor)) {
		minor := minorOf(v)
		switch {
		case !drafters[d.flags.provider].bootsImages || len(ids[minor]) > 0:
		case minor == own:
			d.require("catalog.images[0].id", "image", false)
		default:
			d.warnf("some workers run Kubernetes %s, for which there is no image, so their successors will run a newer one; to keep it, give --image %[1]s=NAME", minor)
			continue
		}
		if len(ids[minor]) == 0 {
			ids[minor] = []string{""}
		}
		for _, id := range ids[minor] {
			catalog.Images = append(catalog.Images, &v1.Image{
				KubernetesVersion: fmt.Sprintf("%s.%d", minor, v.Patch()), InfraVersion: 1, Os: d.mostCommonOS(), Platforms: names, Id: id,
			})
		}
	}
	if architectures := distinct(d.cluster.workers(), func(node *corev1.Node) string { return sizeOf(node).arch() }); d.listed() && len(architectures) > len(ids[own]) && len(architectures) > 1 {
		d.warnf("the workers are %s, and an image boots only one of those; give --image for each", strings.Join(architectures, " and "))
	}
	return catalog, nil
}

func (d *configDraft) platforms() (platforms []*v1.Platform, err error) {
	kind := providers.Kinds[d.flags.provider]
	var ofWorkers, sizes []size
	for _, node := range d.cluster.workers() {
		ofWorkers = append(ofWorkers, sizeOf(node))
	}
	for _, s := range d.extraSizes {
		if s.gpus > 0 && kind.NoGPUs {
			return nil, fmt.Errorf("--size %s has GPUs, and %s gives its machines none; leave them out", s.preset, d.flags.provider)
		}
		// The flag names no architecture, so a size gets that of its platform's workers.
		if i := slices.IndexFunc(ofWorkers, func(other size) bool { return other.platform == s.platform }); i >= 0 {
			s.architecture = ofWorkers[i].architecture
		}
		sizes = append(sizes, s)
	}
	sizes = append(sizes, ofWorkers...)
	if drafters[d.flags.provider].fixedSizes {
		d.require("catalog.platforms", "size", len(sizes) > 0)
	} else if len(sizes) == 0 {
		sizes = slices.Clone(starterSizes)
	}
	slices.SortStableFunc(sizes, func(a, b size) int {
		return cmp.Or(strings.Compare(a.platform, b.platform), cmp.Compare(a.gpus, b.gpus), cmp.Compare(a.vcpus, b.vcpus), cmp.Compare(a.gibibytes, b.gibibytes))
	})
	listed := map[string][]string{}
	for _, s := range sizes {
		architectures := listed[s.String()]
		if slices.Contains(architectures, s.arch()) {
			continue
		}
		listed[s.String()] = append(architectures, s.arch())
		if len(architectures) > 0 {
			d.warnf("the preset %s is %s, and some of its Nodes are %s; add a preset for those", s, architectures[0], s.arch())
			continue
		}
		if s.architecture != "" && kind.OnlyAMD64 {
			d.warnf("%s makes only amd64 machines, so one of the preset %s can't stand in for a Node that is %s", d.flags.provider, s, s.architecture)
			s.architecture = ""
		}
		if s.gpus > 0 && kind.NoGPUs {
			d.warnf("%s gives its machines no GPUs, so the preset %s has none: a machine of it can't stand in for a Node that has them", d.flags.provider, s)
			s.gpus = 0
		}
		if len(platforms) == 0 || platforms[len(platforms)-1].GetName() != s.platform {
			platforms = append(platforms, &v1.Platform{Name: s.platform})
		}
		last := platforms[len(platforms)-1]
		last.Presets = append(last.Presets, s.asPreset())
	}
	return platforms, nil
}

// versions returns, by minor version, the control plane's and the newest of each other one that workers run and that may join.
func (d *configDraft) versions() map[string]*utilversion.Version {
	own := minorOf(d.cluster.version)
	versions := map[string]*utilversion.Version{}
	for _, node := range d.cluster.workers() {
		v := kubeletVersion(node)
		if v != nil && admission.CanJoin(minorOf(v), own) && (versions[minorOf(v)] == nil || v.GreaterThan(versions[minorOf(v)])) {
			versions[minorOf(v)] = v
		}
	}
	versions[own] = d.cluster.version
	return versions
}

func byMinor(a, b *utilversion.Version) int { return cmp.Compare(a.Minor(), b.Minor()) }

var imageOfVersion = regexp.MustCompile(`^v?(\d+\.\d+(?:\.\d+)?)=(.+)$`)

// imageIDs reads --image by minor version, and adds to versions those that it names. A provider that lists its platforms tells
// the architecture of each image, so a version may have several there.
func (d *configDraft) imageIDs(versions map[string]*utilversion.Version) (map[string][]string, error) {
	own, ids := minorOf(d.cluster.version), map[string][]string{}
	for _, text := range d.flags.images {
		minor, id := own, text
		if match := imageOfVersion.FindStringSubmatch(text); match != nil {
			v, err := utilversion.ParseGeneric(match[1])
			if err != nil || !admission.CanJoin(minorOf(v), own) {
				return nil, fmt.Errorf("--image %s is for a Kubernetes that can't join this control plane; use %s, or up to three minor versions before it", text, own)
			}
			if minor, id = minorOf(v), match[2]; versions[minor] == nil || len(v.Components()) > 2 {
				versions[minor] = v
			}
		}
		if len(ids[minor]) > 0 && !d.listed() || slices.Contains(ids[minor], id) {
			return nil, fmt.Errorf("--image is given twice for Kubernetes %s; write that of another version as MAJOR.MINOR=NAME", minor)
		}
		ids[minor] = append(ids[minor], id)
	}
	return ids, nil
}

var osImage = regexp.MustCompile(`^([A-Za-z]{1,20})(?:\D*(\d{1,6}(?:\.\d{1,6})?))?`)

// osOf shortens "Ubuntu 24.04.1 LTS" to ubuntu24.04.
func osOf(node *corev1.Node) string {
	if match := osImage.FindStringSubmatch(node.Status.NodeInfo.OSImage); match != nil {
		return strings.ToLower(match[1]) + match[2]
	}
	return "linux"
}

func (d *configDraft) mostCommonOS() string {
	mostCommon, counts := "linux", map[string]int{}
	for _, node := range d.cluster.workers() {
		os := osOf(node)
		if counts[os]++; counts[os] > counts[mostCommon] {
			mostCommon = os
		}
	}
	return mostCommon
}
