package admission

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"

	configv1 "github.com/drover-project/drover/internal/gen/config/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/catalog"
	v1 "github.com/drover-project/drover/pkg/api/v1"
	"github.com/drover-project/drover/pkg/provider"
)

// Cluster is what a change is checked against.
type Cluster struct {
	catalog.Completed

	Defaults *configv1.Defaults
	Traits   provider.Traits
	Join     provider.Join
	// ControlPlane returns the cluster's version as MAJOR.MINOR. It is called only for a change of version, so that
	// groups stay editable while the cluster is away.
	ControlPlane func() (string, error)
}

// Create returns the event that creates a group. Its error is Problems, Unlisted, or that of ControlPlane.
func (c Cluster) Create(id, name string, labels map[string]string, spec *v1.NodeGroupSpec) (*v1.NodeGroupCreated, error) {
	spec, revision, err := c.admit(nil, name, labels, spec)
	if err != nil {
		return nil, err
	}
	return &v1.NodeGroupCreated{
		Name: name, Labels: labels, Spec: spec, Revision: revision, NodePrefix: group.NodePrefix(name, id), Warnings: warnings(nil, spec),
	}, nil
}

// Update returns the event that gives g these labels and this whole spec, or nil if it has exactly those.
// Its error is Problems, Unlisted, or that of ControlPlane.
func (c Cluster) Update(g *group.Group, labels map[string]string, spec *v1.NodeGroupSpec) (*v1.NodeGroupUpdated, error) {
	sameLabels := maps.Equal(labels, g.Labels)
	if sameLabels && proto.Equal(spec, g.Spec) {
		return nil, nil
	}
	spec, revision, err := c.admit(g, g.Name, labels, spec)
	if err != nil {
		return nil, err
	}
	event := newUpdateEvent(g, v1.NodeGroupUpdated_EDIT, labels, spec, revision)
	if sameLabels && event.GetRevision() == nil && proto.Equal(besideRevision(spec), besideRevision(g.Spec)) {
		event.Action, event.Changes = v1.NodeGroupUpdated_RESPELL, diff(&v1.NodeGroup{Spec: g.Spec}, &v1.NodeGroup{Spec: spec})
	}
	return event, nil
}

// admit returns an exact copy of the spec, and the revision that it resolves to. Clients such as Terraform compare what they
// read with what they wrote, so no default goes into the spec.
func (c Cluster) admit(g *group.Group, name string, labels map[string]string, written *v1.NodeGroupSpec) (*v1.NodeGroupSpec, *v1.Revision, error) {
	problems := Validate(name, labels, written, c.Traits)
	if problems.has("spec") || problems.has(catalog.FieldVersion) || problems.has(catalog.FieldPlatform) {
		return nil, nil, problems
	}
	spec := proto.CloneOf(written)
	if g == nil {
		problems.initialSize(spec.GetAutoscaling())
	} else {
		problems.preventedShrink(g, spec)
		if g.Spec.GetTemplate().GetNvlink() != nil && spec.GetTemplate().GetNvlink() != nil && spec.GetFixedNodeCount() != g.Spec.GetFixedNodeCount() {
			problems.Add("spec.fixed_node_count", "an NVLink group can't resize; keep it at %d, and make another group", g.Spec.GetFixedNodeCount())
		}
	}
	minor, _, _ := group.ParseVersion(spec.GetVersion())
	minor, err := c.resolveMinor(g, minor, &problems)
	if err != nil {
		return nil, nil, err
	}
	revision, err := c.resolve(g, spec, minor, &problems)
	if err != nil {
		return nil, nil, err
	}
	problems.roomForPods(revision)
	problems.withinLimits(spec, revision)
	if len(problems) > 0 {
		return nil, nil, problems
	}
	return spec, revision, nil
}

// resolveMinor returns the Kubernetes version that the group is to run, and checks one that is new to it. If none is wanted,
// a new group takes the control plane's, and any other keeps its own.
func (c Cluster) resolveMinor(g *group.Group, wanted string, problems *Problems) (string, error) {
	if g != nil {
		if own := catalog.Minor(g.Current().GetImage()); wanted == "" || wanted == own {
			return own, nil
		}
	}
	controlPlane, err := c.ControlPlane()
	if err != nil && len(*problems) > 0 {
		return "", *problems
	}
	if err != nil {
		return "", err
	}
	minor := cmp.Or(wanted, controlPlane)
	problems.skew(minor, controlPlane)
	return minor, nil
}

func newUpdateEvent(g *group.Group, action v1.NodeGroupUpdated_Action, labels map[string]string, spec *v1.NodeGroupSpec, revision *v1.Revision) *v1.NodeGroupUpdated {
	event := &v1.NodeGroupUpdated{Action: action, Labels: labels, Spec: spec, Warnings: warnings(g, spec)}
	event.Changes = diff(
		&v1.NodeGroup{Metadata: &v1.ResourceMetadata{Labels: g.Labels}, Spec: CanonicalSpec(g.Spec)},
		&v1.NodeGroup{Metadata: &v1.ResourceMetadata{Labels: labels}, Spec: CanonicalSpec(spec)})
	if revision.GetNumber() != g.Current().Number {
		event.Revision = revision
	}
	return event
}

// warnings lists the parts of a spec that won't have the effect that its user may expect. G is nil for a new group.
func warnings(g *group.Group, spec *v1.NodeGroupSpec) []string {
	var warnings []string
	var before *v1.NodeTemplate
	if g != nil {
		before = g.Spec.GetTemplate()
		if g.Deleting() {
			warnings = append(warnings, "the group is being deleted, and no change brings it back; apply it again once it is gone")
		}
	}
	warnings = append(warnings, policyWarnings(g, spec)...)
	labels := spec.GetTemplate().GetMetadata().GetLabels()

	for _, key := range slices.Sorted(maps.Keys(labels)) {
		_, inSystemLabels := spec.GetTemplate().GetSystemLabels()[key]
		if _, old := before.GetMetadata().GetLabels()[key]; group.KubernetesLabel(key) && !old && !inSystemLabels {
			warnings = append(warnings, fmt.Sprintf("label %s is not put on nodes, because its key has kubernetes.io or k8s.io; move it to template.system_labels", key))
		}
	}
	if g == nil || !group.StrategyOf(spec).InPlace {
		return warnings
	}
	for _, taint := range spec.GetTemplate().GetTaints() {
		old := g.Strategy.InPlace && slices.ContainsFunc(before.GetTaints(), func(t *v1.NodeTaint) bool { return group.SameTaint(t, taint) })
		if taint.GetEffect() == v1.NodeTaint_NO_EXECUTE && !old {
			warnings = append(warnings, fmt.Sprintf("NO_EXECUTE taint %s is not added in place, because it would evict pods past their budgets; `drover rollout restart` brings it to all nodes", taint.GetKey()))
		}
	}
	return warnings
}
