package admission

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// RefusedError says why a group's state does not allow an action, and what to do.
type RefusedError string

func (e RefusedError) Error() string { return string(e) }

// Refuse returns a RefusedError.
func Refuse(format string, args ...any) error { return RefusedError(fmt.Sprintf(format, args...)) }

// Scale returns the event that changes the group's size, or nil if it has that size.
func (c Cluster) Scale(g *group.Group, nodes int64) (*v1.NodeGroupUpdated, error) {
	if g.Spec.GetAutoscaling() != nil {
		return nil, Refuse("%s is autoscaled; change min_node_count or max_node_count, or apply it with fixed_node_count", g.Name)
	}
	spec := proto.CloneOf(g.Spec)
	spec.Size = &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: nodes}
	event, err := c.Update(g, g.Labels, spec)
	if event != nil {
		event.Action = v1.NodeGroupUpdated_SCALE
	}
	return event, err
}

// Remove returns the event that takes a node out of the group and lowers its size, or nil if the log has that already.
func (c Cluster) Remove(g *group.Group, n *group.Node, force bool) (*v1.RemovalRequested, error) {
	a := g.Spec.GetAutoscaling()
	switch {
	case n.RemovalRequested && (n.Forced || !force):
		return nil, nil
	case n.RemovalRequested:
	case g.OnHold() || g.Adopting():
		return nil, Refuse("%s is on hold or is adopting nodes, so its size is not settled; `drover describe %[1]s` says what that waits for", g.Name)
	case !n.Active() || n.Unneeded:
		return nil, Refuse("%s is leaving already: %s; `drover scale` lowers the group's size", n.Name, g.NodeResource(n).GetReason())
	case g.Target() == 1 && g.Surplus == 0 && g.Spec.GetDeletionPolicy() == v1.NodeGroupSpec_PREVENT:
		return nil, Refuse("it would empty %s, whose deletion_policy is PREVENT; set that to DELETE first", g.Name)
	case g.Surplus > 0:
		// The size is lower already, and this node is one of those that it has no place for.
	case a != nil && g.Target() <= g.MinNodeCount():
		return nil, Refuse("%s is at its min_node_count of %d; lower that first, or use `drover replace`", g.Name, g.MinNodeCount())
	case a == nil && g.Target() > 0:
		if _, err := c.Scale(g, int64(g.Target()-1)); err != nil {
			return nil, err
		}
	}
	return &v1.RemovalRequested{Force: force}, nil
}

// Upgrade returns the event that moves the group to the newest image of its minor version, or nil if it has that one.
func (c Cluster) Upgrade(g *group.Group) (*v1.NodeGroupUpdated, error) {
	minor, pinned, _ := group.ParseVersion(g.Spec.GetVersion())
	if pinned != 0 {
		return nil, Refuse("%s is pinned to %s; set spec.version to %q first", g.Name, g.Spec.GetVersion(), minor)
	}
	if c.Unlisted != nil {
		return nil, c.Unlisted
	}
	current := g.Current()
	newest, miss := catalog.Newest(c.Catalog, current.Revision)
	if miss != nil {
		return nil, Problems{Problem(*miss)}
	}
	if newest.GetInfraVersion() <= current.GetImage().GetInfraVersion() {
		return nil, nil
	}
	revision := currentWithSpecTemplate(g)
	images, miss := catalog.ImagesBeside(c.Catalog, c.Absent, newest, revision)
	if miss != nil {
		return nil, Problems{Problem(*miss)}
	}
	revision.Image = newest
	for i, image := range images {
		revision.Alternatives[i].Image = image
	}
	return newUpdateEvent(g, v1.NodeGroupUpdated_UPGRADE, g.Labels, g.Spec, findOrNumberRevision(g, revision, func(*v1.Revision) bool { return false })), nil
}

// Restart returns the event that outdates every node.
func Restart(g *group.Group) *v1.NodeGroupUpdated {
	revision := currentWithSpecTemplate(g)
	revision.Number, revision.Family = g.NextRevisionNumber(), 0
	return newUpdateEvent(g, v1.NodeGroupUpdated_RESTART, g.Labels, g.Spec, revision)
}

// currentWithSpecTemplate returns a copy of the current revision with the spec's version and template, which may write the
// same machine in another way.
func currentWithSpecTemplate(g *group.Group) *v1.Revision {
	revision := proto.CloneOf(g.Current().Revision)
	revision.Version, revision.Template = g.Spec.GetVersion(), withoutMetadata(g.Spec.GetTemplate())
	return revision
}

// Undo returns the event that goes back to a revision, 0 for the one before the current one. Labels, taints, size and
// strategy stay as they are. It returns nil if the revision is the current one.
func (c Cluster) Undo(g *group.Group, number int64) (*v1.NodeGroupUpdated, error) {
	if number == 0 {
		if len(g.Revisions) == 1 {
			return nil, Refuse("%s has had only one revision, so there is nothing to undo", g.Name)
		}
		number = g.Revisions[len(g.Revisions)-2].Number
	}
	earlier := g.Revision(number)
	if earlier == nil {
		return nil, Refuse("%s has no revision %d; `drover rollout history %[1]s` lists those that it has", g.Name, number)
	}
	if earlier == g.Current() {
		return nil, nil
	}
	spec := proto.CloneOf(g.Spec)
	template := withoutMetadata(earlier.GetTemplate())
	template.Metadata, template.Taints = spec.GetTemplate().GetMetadata(), spec.GetTemplate().GetTaints()
	template.SystemLabels = spec.GetTemplate().GetSystemLabels()
	spec.Version, spec.Zone, spec.Zones, spec.Template = earlier.GetVersion(), earlier.GetZone(), earlier.GetZones(), template

	problems := Validate(g.Name, g.Labels, spec, c.Traits)
	problems.withinLimits(spec, earlier.Revision)
	if _, err := c.resolveMinor(g, catalog.Minor(earlier.GetImage()), &problems); err != nil {
		return nil, err
	}
	if len(problems) > 0 {
		return nil, problems
	}
	return newUpdateEvent(g, v1.NodeGroupUpdated_UNDO, g.Labels, spec, earlier.Revision), nil
}
