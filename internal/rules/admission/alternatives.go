package admission

import (
	"cmp"
	"fmt"
	"slices"

	"google.golang.org/protobuf/proto"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// MaxZones is the limit of spec.zones.
const MaxZones = 10

const (
	maxAlternatives  = 30
	alternativesPath = templatePath + "alternatives"
)

func (p *Problems) zones(spec *v1.NodeGroupSpec) {
	check := func(field, zone string) {
		if len(content.IsLabelValue(zone)) > 0 {
			p.Add(field, "%.80q can't be the value of a label; %s", zone, labelValueRule)
		}
	}
	zones := spec.GetZones()
	if check("spec.zone", spec.GetZone()); spec.GetZone() != "" && len(zones) > 0 {
		p.Add("spec.zones", "zone is given too; list all the zones here, and remove zone")
	}
	if !p.maxCount("spec.zones", len(zones), MaxZones) {
		return
	}
	for i, zone := range zones {
		switch field := fmt.Sprintf("spec.zones[%d]", i); {
		case zone == "":
			p.Add(field, "it is empty; name a zone, or remove it")
		case slices.Contains(zones[:i], zone):
			p.Add(field, "%.80q is listed twice; remove one", zone)
		default:
			check(field, zone)
		}
	}
	if len(zones) > 1 && (spec.GetTemplate().GetNvlink() != nil || spec.GetTemplate().GetGpuCluster().GetId() != "") {
		p.Add("spec.zones", "the machines of one NVLink group or GPU cluster are in one zone; list only that one")
	}
}

func (p *Problems) alternatives(t *v1.NodeTemplate) {
	if len(t.GetAlternatives()) > 0 && t.GetNvlink() != nil {
		p.Add(alternativesPath, "the machines of one NVLink group are all alike; remove them")
	}
	p.maxCount(alternativesPath, len(t.GetAlternatives()), maxAlternatives)
}

// knownPlatform returns a type of the current revision that is on the platform, or nil.
func (r resolver) knownPlatform(platform string) *v1.MachineType {
	types := group.TypesOf(r.current)
	if i := slices.IndexFunc(types, func(t *v1.MachineType) bool { return t.GetPlatform() == platform }); i >= 0 {
		return types[i]
	}
	return nil
}

// addAlternatives resolves the written ones. A type that the group has keeps its preset and its image, whatever the catalog says now.
func (r resolver) addAlternatives(revision *v1.Revision) {
	if r.problems.has(alternativesPath) {
		return
	}
	own := group.FirstOffering(revision)
	seen := map[group.Offering]string{own: "the template itself"}
	for i, written := range r.written.GetAlternatives() {
		path := fmt.Sprintf("%s[%d]", alternativesPath, i)
		o := group.Offering{Zone: own.Zone, Platform: cmp.Or(written.GetPlatform(), own.Platform), Preset: cmp.Or(written.GetPreset(), own.Preset), Preemptible: own.Preemptible}
		if written.GetPreset() == "" {
			o.Preset = r.presetLike(o.Platform, own.Preset)
		}
		if written.Preemptible != nil {
			o.Preemptible = written.GetPreemptible()
		}
		if first, repeated := seen[o]; repeated {
			r.problems.Add(path, "it is %s, and so is %s; change or remove it", o.In(""), first)
			continue
		}
		seen[o] = fmt.Sprintf("alternatives[%d]", i)
		t, miss := &v1.MachineType{Platform: o.Platform, Preemptible: o.Preemptible}, (*catalog.Miss)(nil)
		if known := group.TypeIndex(r.current, o); known >= 0 {
			t.Preset = group.TypesOf(r.current)[known].GetPreset()
		} else {
			t.Preset, miss = r.findPreset(o.Platform, o.Preset)
		}
		if known := r.knownPlatform(o.Platform); known != nil && sameImage(revision.GetImage(), r.current.GetImage()) {
			t.Image = known.GetImage()
		} else if miss == nil {
			t.Image, miss = catalog.ImageBeside(r.cluster.Catalog, r.cluster.Absent, revision.GetImage(), o.Platform)
		}
		if miss != nil {
			field := path + ".platform"
			if miss.Field == catalog.FieldPreset {
				field = path + ".preset"
			}
			r.addMissAt(field, miss)
			continue
		}
		revision.Alternatives = append(revision.Alternatives, t)
	}
}

// presetLike returns the preset of an alternative that names none: the template's, unless the platform has just one other.
// While the template's stays, the alternative keeps what it had, whatever the catalog says now.
func (r resolver) presetLike(platform, own string) string {
	if own == r.current.GetPreset().GetName() {
		for i, before := range r.previous.GetAlternatives()[:min(len(r.previous.GetAlternatives()), len(r.current.GetAlternatives()))] {
			if had := r.current.GetAlternatives()[i]; before.GetPreset() == "" && had.GetPlatform() == platform {
				return had.GetPreset().GetName()
			}
		}
	}
	if _, miss := r.findPreset(platform, own); miss == nil {
		return own
	}
	return cmp.Or(r.onlyPreset(platform).GetName(), own)
}

// onlyPreset returns nil for a platform that has several. The group keeps its own, if the provider has renamed or withdrawn that.
func (r resolver) onlyPreset(platform string) *v1.Preset {
	only := catalog.OnlyPreset(r.cluster.Catalog, platform)
	if _, miss := catalog.FindPreset(r.cluster.Catalog, platform, ""); only == nil && miss.Field != catalog.FieldPlatform {
		return nil
	}
	return cmp.Or(r.knownPlatform(platform).GetPreset(), only)
}

// findPreset falls back to one that the current revision has, preemptible or not, if the catalog has lost it.
func (r resolver) findPreset(platform, name string) (*v1.Preset, *catalog.Miss) {
	preset, miss := catalog.FindPreset(r.cluster.Catalog, platform, name)
	if miss == nil {
		return preset, nil
	}
	for _, t := range group.TypesOf(r.current) {
		if t.GetPlatform() == platform && t.GetPreset().GetName() == name {
			return t.GetPreset(), nil
		}
	}
	return nil, miss
}

func sameImage(a, b *v1.Image) bool {
	return group.ImageVersion(a) == group.ImageVersion(b) && a.GetOs() == b.GetOs() && a.GetDriversPreset() == b.GetDriversPreset()
}

// sameButForOfferings reports whether two revisions would make the same machine of each offering that they share.
func sameButForOfferings(a, b *v1.Revision) bool {
	common := func(r *v1.Revision) *v1.NodeTemplate {
		t := machineFields(r.GetResolved())
		t.Resources, t.Preemptible = nil, nil
		return t
	}
	shared := false
	for _, ofA := range group.TypesOf(a) {
		for _, ofB := range group.TypesOf(b) {
			if ofA.GetPlatform() != ofB.GetPlatform() {
				continue
			}
			if shared = true; !sameImage(ofA.GetImage(), ofB.GetImage()) {
				return false
			}
		}
	}
	return shared && proto.Equal(common(a), common(b))
}

// withinLimits refuses limits under which the group could not have its minimum, or any node at all.
func (p *Problems) withinLimits(spec *v1.NodeGroupSpec, revision *v1.Revision) {
	a := spec.GetAutoscaling()
	if a.GetLimits() == nil || revision == nil {
		return
	}
	nodes := max(1, a.GetMinNodeCount())
	for _, s := range a.GetSchedules() {
		nodes = max(nodes, s.GetMinNodeCount())
	}
	preset := group.SmallestPreset(revision)
	least := group.Size{}.Plus(group.SizeOfPreset(preset), int(nodes))
	if field := autoscalingPath + "limits." + least.Excess(group.LimitsOf(spec)); !least.Within(group.LimitsOf(spec)) && !p.has(field) {
		p.Add(field, "it leaves no room for %s of %s, with %s; raise it, or lower the minimum", group.Plural(nodes, "node"), preset.GetName(), least)
	}
}
