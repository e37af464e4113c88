package admission

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// resolver turns a spec into a revision. Whatever a change doesn't touch keeps what it resolved to before, so that
// neither a new catalog nor new defaults replace a node or block an edit.
type resolver struct {
	cluster  Cluster
	problems *Problems
	// missed is set once the catalog has lacked something.
	missed *bool

	// written and previous are the machineFields of the new and the old spec.
	written, previous *v1.NodeTemplate
	// current is nil for a new group.
	current *v1.Revision
}

// resolve returns the revision that spec describes: an earlier one of g if that is the same. G is nil for a new group.
// It fails only if the spec needs a listing that the provider has yet to give.
func (c Cluster) resolve(g *group.Group, spec *v1.NodeGroupSpec, minor string, problems *Problems) (*v1.Revision, error) {
	r := resolver{cluster: c, problems: problems, missed: new(false), written: machineFields(spec.GetTemplate())}
	if revision := r.revision(g, spec, minor); !*r.missed || c.Unlisted == nil {
		return revision, nil
	}
	return nil, c.Unlisted
}

func (r resolver) revision(g *group.Group, spec *v1.NodeGroupSpec, minor string) *v1.Revision {
	if g != nil {
		r.previous, r.current = machineFields(g.Spec.GetTemplate()), g.Current().Revision
	}
	revision := &v1.Revision{Number: 1, Version: spec.GetVersion(), Template: withoutMetadata(spec.GetTemplate())}
	if zones := group.SpecZones(spec); len(zones) == 1 {
		revision.Zone = zones[0]
	} else {
		revision.Zones = zones
	}
	revision.Preset = r.preset()
	if r.problems.has(catalog.FieldPlatform) {
		return nil
	}
	query := r.imageQuery(minor, spec.GetVersion())
	revision.Image = r.image(query)
	if revision.GetPreset() == nil || revision.GetImage() == nil {
		return nil
	}
	revision.Resolved = r.withDefaults(revision)
	if r.addAlternatives(revision); g == nil {
		return revision
	}
	// An earlier revision with an older image or older defaults is reused only if it is current or still has nodes.
	return findOrNumberRevision(g, revision, func(earlier *v1.Revision) bool {
		hasNodes := g.Any(func(n *group.Node) bool { return n.Revision == earlier.GetNumber() })
		return query.Fits(earlier.GetImage()) && (hasNodes || earlier == r.current)
	})
}

// findOrNumberRevision returns the latest revision of g that makes the same machines, or that has the same template and is
// reusable. If there is none, it returns this revision under a new number.
func findOrNumberRevision(g *group.Group, revision *v1.Revision, reusable func(*v1.Revision) bool) *v1.Revision {
	current := g.Current().Revision
	// Going back to an older family would outdate the nodes that the change has nothing to do with.
	staysInFamily := sameButForOfferings(current, revision) && slices.ContainsFunc(group.Offerings(revision), func(o group.Offering) bool { return group.Offers(current, o) })
	for _, earlier := range slices.Backward(g.Revisions) {
		if !slices.Equal(group.ZonesOf(earlier.Revision), group.ZonesOf(revision)) || staysInFamily && group.FamilyOf(earlier.Revision) != group.FamilyOf(current) {
			continue
		}
		sameResolved := proto.Equal(machineFields(earlier.GetResolved()), revision.GetResolved()) && slices.Equal(group.Offerings(earlier.Revision), group.Offerings(revision))
		sameWritten := proto.Equal(machineFields(earlier.GetTemplate()), machineFields(revision.GetTemplate()))
		sameVersion := group.ImageVersion(earlier.GetImage()) == group.ImageVersion(revision.GetImage())
		if sameResolved && sameVersion || (sameResolved || sameWritten) && reusable(earlier.Revision) {
			return earlier.Revision
		}
	}
	revision.Number, revision.Family = g.NextRevisionNumber(), 0
	for _, earlier := range slices.Backward(g.Revisions) {
		// An earlier family that has no node left is of no use, and may be from before a restart.
		hasNodes := g.Any(func(n *group.Node) bool { return n.Active() && n.Revision == earlier.Number })
		if sameButForOfferings(earlier.Revision, revision) && (earlier.Revision == current || hasNodes) {
			revision.Family = group.FamilyOf(earlier.Revision)
			break
		}
	}
	return revision
}

func (r resolver) platform() string { return r.written.GetResources().GetPlatform() }

func (r resolver) preset() *v1.Preset {
	name := r.written.GetResources().GetPreset()
	if r.platform() == r.previous.GetResources().GetPlatform() {
		if name == r.previous.GetResources().GetPreset() || name == r.current.GetPreset().GetName() {
			return r.current.GetPreset()
		}
	}
	if name != "" {
		preset, miss := r.findPreset(r.platform(), name)
		r.addMiss(miss)
		return preset
	}
	preset, miss := catalog.FindPreset(r.cluster.Catalog, r.platform(), r.cluster.Defaults.GetPreset())
	if miss != nil {
		if only := r.onlyPreset(r.platform()); only != nil {
			return only
		}
		// The cluster's default preset doesn't fit, so ask for a preset instead of naming one that the user never wrote.
		_, miss = catalog.FindPreset(r.cluster.Catalog, r.platform(), "")
	}
	r.addMiss(miss)
	return preset
}

func (r resolver) imageQuery(minor, version string) catalog.Query {
	_, pinned, _ := group.ParseVersion(version)
	return catalog.Query{Minor: minor, Infra: pinned, Platform: r.platform(), Drivers: r.written.GetGpuSettings().GetDriversPreset(), OS: r.written.GetOs()}
}

func (r resolver) image(query catalog.Query) *v1.Image {
	if known := r.knownPlatform(r.platform()); known != nil && r.written.GetOs() == r.previous.GetOs() && query.Fits(known.GetImage()) {
		// An alternative may take the template's place without a change to any machine.
		return known.GetImage()
	}
	if query.OS == "" && (r.previous.GetOs() != "" || r.platform() != r.previous.GetResources().GetPlatform()) {
		// Go back to the default OS if the user has removed the field, or has changed the platform.
		if fallback, _ := catalog.FindImage(r.cluster.Catalog, query); fallback != nil {
			query.OS = fallback.GetOs()
		}
	}
	if kept := catalog.KeepImage(r.cluster.Catalog, r.current.GetImage(), query); kept != nil {
		return kept
	}
	image, miss := catalog.FindImage(r.cluster.Catalog, query)
	r.addMiss(miss)
	return image
}

func (r resolver) withDefaults(revision *v1.Revision) *v1.NodeTemplate {
	t := proto.CloneOf(r.written)
	t.Os = revision.GetImage().GetOs()
	t.Resources.Size = &v1.ResourcesSpec_Preset{Preset: revision.GetPreset().GetName()}

	if r.current != nil && proto.Equal(r.written.GetBootDisk(), r.previous.GetBootDisk()) {
		t.BootDisk = r.current.GetResolved().GetBootDisk()
	} else {
		t.BootDisk = &v1.DiskSpec{}
		proto.Merge(t.GetBootDisk(), r.cluster.Defaults.GetBootDisk())
		proto.Merge(t.GetBootDisk(), r.written.GetBootDisk())
	}

	if len(t.GetNetworkInterfaces()) == 0 {
		t.NetworkInterfaces = []*v1.NetworkInterfaceTemplate{{}}
	}
	if r.current != nil && group.SubnetOf(r.written) == group.SubnetOf(r.previous) {
		t.NetworkInterfaces[0].SubnetId = group.SubnetOf(r.current.GetResolved())
	} else {
		t.NetworkInterfaces[0].SubnetId = cmp.Or(group.SubnetOf(r.written), r.cluster.Defaults.GetSubnetId())
	}
	t.Alternatives = nil
	return machineFields(t)
}

func (r resolver) addMiss(miss *catalog.Miss) {
	if miss != nil && !r.problems.has(miss.Field) {
		r.addMissAt(miss.Field, miss)
	}
}

// addMissAt adds what may be the real cause: that the provider's listing lacks something.
func (r resolver) addMissAt(field string, miss *catalog.Miss) {
	*r.missed = true
	if gaps := r.cluster.Gaps; len(gaps) > 0 {
		r.problems.Add(field, "%s (in the configuration's catalog, %s)", miss.Message, gaps[0])
	} else {
		r.problems.Add(field, "%s", miss.Message)
	}
}
