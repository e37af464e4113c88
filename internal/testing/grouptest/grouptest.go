// Package grouptest builds groups commit by commit, so that a test reads as its scenario.
package grouptest

import (
	"fmt"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/rules/invariant"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// History is one group's log in virtual time. Every commit is checked against the invariants.
type History struct {
	*group.Group

	Now     time.Time
	Commits []*v1.Commit

	t require.TestingT
}

// Count is a number of nodes in a strategy.
func Count(n int) *v1.PercentOrCount {
	return &v1.PercentOrCount{Value: &v1.PercentOrCount_Count{Count: int64(n)}}
}

// Percent is a share of the target in a strategy.
func Percent(n int) *v1.PercentOrCount {
	return &v1.PercentOrCount{Value: &v1.PercentOrCount_Percent{Percent: int64(n)}}
}

// Spec is a valid spec of small machines.
func Spec(size int, strategy *v1.NodeGroupDeploymentStrategy) *v1.NodeGroupSpec {
	return &v1.NodeGroupSpec{
		Size:     &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: int64(size)},
		Strategy: strategy,
		Template: &v1.NodeTemplate{Resources: &v1.ResourcesSpec{Platform: "cpu-e2", Size: &v1.ResourcesSpec_Preset{Preset: "4vcpu-16gb"}}},
	}
}

// Revision is a revision whose image's infrastructure version is its number.
func Revision(number int64) *v1.Revision {
	return &v1.Revision{Number: number, Image: &v1.Image{KubernetesVersion: "1.33.0", InfraVersion: int32(number)}}
}

// Created is the first commit of a group called web in the cluster dev.
func Created(spec *v1.NodeGroupSpec) *v1.Event {
	return group.NewEvent("", &v1.NodeGroupCreated{Name: "web", NodePrefix: "web-abcde", Spec: spec, Revision: Revision(1)})
}

// New starts the history of a group.
func New(t require.TestingT, spec *v1.NodeGroupSpec) *History {
	h := &History{t: t, Now: time.Date(2026, time.March, 1, 12, 0, 0, 0, time.UTC)}
	h.Commit(Created(spec))
	return h
}

// Next returns the commit that would follow g.
func Next(g *group.Group, now time.Time, events ...*v1.Event) *v1.Commit {
	commit := &v1.Commit{
		Format: group.Format, Cluster: "dev", GroupId: group.ID("test", "dev", "web", 0), Version: 1,
		Time: timestamppb.New(now), Author: &v1.Commit_User{User: "test"}, Events: events,
	}
	if g != nil {
		commit.Cluster, commit.GroupId, commit.Version = g.Cluster, g.ID, g.Version+1
	}
	commit.Id = fmt.Sprint("commit-", commit.GetVersion())
	return commit
}

// Commit writes the events, if there are any, as one commit.
func (h *History) Commit(events ...*v1.Event) {
	if len(events) == 0 {
		return
	}
	commit := Next(h.Group, h.Now, events...)
	next, err := invariant.Fold(h.Group, commit)
	require.NoError(h.t, err)
	h.Group, h.Commits = next, append(h.Commits, commit)
	h.Now = h.Now.Add(time.Millisecond)
}

// Record writes events about one node, or about the group if node is empty.
func (h *History) Record(node string, payloads ...proto.Message) {
	var events []*v1.Event
	for _, payload := range payloads {
		events = append(events, group.NewEvent(node, payload))
	}
	h.Commit(events...)
}

// Edit changes the spec without changing the revision.
func (h *History) Edit(change func(*v1.NodeGroupSpec)) {
	spec := proto.CloneOf(h.Spec)
	change(spec)
	h.Record("", &v1.NodeGroupUpdated{Spec: spec})
}

// Scale changes the target.
func (h *History) Scale(size int) {
	h.Edit(func(spec *v1.NodeGroupSpec) {
		spec.Size = &v1.NodeGroupSpec_FixedNodeCount{FixedNodeCount: int64(size)}
	})
}

// MoveTo makes a revision current, a new one or an earlier one.
func (h *History) MoveTo(revision int64) {
	h.Record("", &v1.NodeGroupUpdated{Spec: h.Spec, Revision: Revision(revision)})
}

// Boot takes requested nodes all the way to available.
func (h *History) Boot(nodes ...*group.Node) {
	for _, n := range nodes {
		h.Record(n.Name, &v1.MachineCreated{ProviderId: "test://" + n.Name}, &v1.NodeJoined{}, &v1.NodeReady{}, &v1.NodeAvailable{})
	}
}

// Remove takes retired nodes all the way out of the group.
func (h *History) Remove(nodes ...*group.Node) {
	for _, n := range nodes {
		if !n.Pending() {
			h.Record(n.Name, &v1.NodeDrained{}, &v1.MachineDeleted{})
		}
		h.Record(n.Name, &v1.NodeDeleted{})
	}
}

// FinishInspection answers as a drainer that finds nothing new, and reports whether it was asked.
func (h *History) FinishInspection() bool {
	asked := h.Inspection.Requested && !h.Deleted
	if asked {
		h.Record("", &v1.InspectionFinished{})
	}
	return asked
}

// Requested returns the nodes that wait for a machine.
func (h *History) Requested() []*group.Node { return h.Select((*group.Node).AwaitsMachine) }

// Retired returns the nodes that are on their way out.
func (h *History) Retired() []*group.Node { return h.Select((*group.Node).Retired) }
