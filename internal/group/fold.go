package group

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Fold returns the state after a commit, and leaves g as it was. For a group's first commit, g is nil.
func Fold(g *Group, commit *v1.Commit) (*Group, error) {
	draft, err := Begin(g, commit)
	if err != nil {
		return nil, err
	}
	for _, event := range commit.GetEvents() {
		if err := draft.Apply(event); err != nil {
			return nil, err
		}
	}
	return draft.Finish(), nil
}

// Draft is a group in the middle of a commit, for those who need the state between two events.
type Draft struct {
	Group

	commit    *v1.Commit
	now       time.Time
	ownsNodes bool
}

// Begin checks that the commit is the next of g, and returns a draft to apply its events to.
func Begin(g *Group, commit *v1.Commit) (*Draft, error) {
	if g == nil {
		g = &Group{ID: commit.GetGroupId(), Cluster: commit.GetCluster()}
	}
	switch {
	case commit.GetFormat() != Format:
		return nil, fmt.Errorf("the commit is in format %d, and this release reads format %d", commit.GetFormat(), Format)
	case commit.GetGroupId() != g.ID || commit.GetCluster() != g.Cluster:
		return nil, fmt.Errorf("the commit belongs to %s in cluster %s", commit.GetGroupId(), commit.GetCluster())
	case commit.GetVersion() != g.Version+1:
		return nil, fmt.Errorf("version %d follows version %d", commit.GetVersion(), g.Version)
	case len(commit.GetEvents()) == 0:
		return nil, fmt.Errorf("version %d has no events", commit.GetVersion())
	}
	draft := g.Draft(commit.GetTime().AsTime())
	draft.commit = commit
	return draft, nil
}

// Draft returns a copy of g on which a decision can try the events that it is about to write.
func (g *Group) Draft(now time.Time) *Draft {
	draft := &Draft{Group: *g, now: now}
	draft.Revisions = slices.Clone(g.Revisions)
	draft.Strays = slices.Clone(g.Strays)
	draft.StatusEvents = slices.Clone(g.StatusEvents)
	return draft
}

// Apply folds one event. After an error the draft is of no use.
func (d *Draft) Apply(event *v1.Event) error {
	if err := d.apply(event); err != nil {
		return fmt.Errorf("version %d: %s %s: %w", d.Version+1, TypeOf(event), event.GetNode(), err)
	}
	d.followHold(event)
	d.followAdoption(event)
	d.notice(event)
	return nil
}

func (d *Draft) apply(event *v1.Event) error {
	payload := Payload(event)
	switch p := payload.(type) {
	case nil:
		return errors.New("this release does not know the event")
	case *v1.NodeGroupCreated:
		return d.created(p)
	}
	if d.Spec == nil {
		return errors.New("the group has not been created")
	}
	switch p := payload.(type) {
	// A machine can leak after its group is deleted, so the events that the sweep needs are accepted even then.
	case *v1.StrayMachineFound:
		return d.strayFound(event.GetNode(), p)
	case *v1.StrayMachineCleared:
		return d.strayCleared(event.GetNode())
	case *v1.ClusterAccepted:
		if event.GetNode() == "" {
			return d.clusterAccepted(p)
		}
	}
	switch {
	case d.Deleted:
		return errors.New("the group is deleted")
	case event.GetNode() == "":
		return d.applyToGroup(payload)
	default:
		return d.applyToNode(event.GetNode(), payload)
	}
}

// Finish returns the state after the commit that Begin was given.
func (d *Draft) Finish() *Group {
	d.Version, d.LastCommitID, d.LastCommitAt = d.commit.GetVersion(), d.commit.GetId(), d.now
	d.ClusterUID = cmp.Or(d.ClusterUID, d.commit.GetClusterUid())
	d.RunningRevision = d.runningRevision()
	if !d.Running && !d.Deleting() {
		d.Running = d.Count((*Node).Serving) >= d.Target()-d.WantedSpares()
	}
	if d.Surplus > 0 {
		d.Surplus = min(d.Surplus, max(0, d.Count((*Node).Active)-d.Wanted()))
	}
	d.dropIdleBackoffs()
	d.trimVacancies()
	g := d.Group
	return &g
}

func (d *Draft) strayFound(name string, found *v1.StrayMachineFound) error {
	if name == "" || d.Node(name) != nil {
		return errors.New("the machine is no stray")
	}
	d.Strays = slices.DeleteFunc(d.Strays, func(s Stray) bool { return s.Name == name })
	d.Strays = append(d.Strays, Stray{Name: name, HasNode: found.GetHasNode(), Since: d.now})
	return nil
}

func (d *Draft) strayCleared(name string) error {
	i := slices.IndexFunc(d.Strays, func(s Stray) bool { return s.Name == name })
	if i < 0 {
		return errors.New("no such stray was found")
	}
	d.Strays = slices.Delete(d.Strays, i, i+1)
	return nil
}
