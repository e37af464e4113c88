package backup

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	checkpointv1 "github.com/drover-project/drover/internal/gen/checkpoint/v1"
	"github.com/drover-project/drover/internal/group"
	"github.com/drover-project/drover/internal/store/eventlog"
	"github.com/drover-project/drover/internal/store/secrets"
	v1 "github.com/drover-project/drover/pkg/api/v1"
)

// Contents is what a backup holds. It grows with the groups, and not with their history.
type Contents struct {
	// Time is when the backup was started or, if it ends at a hole, that of its last commit.
	Time    time.Time
	Commits uint64

	// leftOut counts the commits from a hole on, which a backup without history lacks.
	leftOut uint64
	// base is the checkpoint that the commits follow, or nil.
	base   *checkpointv1.Checkpoint
	groups map[string]*foldedGroup
	// secrets says for each name why it can't be decrypted, if that was tried and failed.
	secrets map[string]error
}

type foldedGroup struct {
	cluster, id string
	version     uint64
	// If foldErr is set, state is the one before the commit that failed, or nil if that was the first.
	state   *group.Group
	foldErr error
}

func newContents(at time.Time) *Contents {
	return &Contents{Time: at, groups: map[string]*foldedGroup{}, secrets: map[string]error{}}
}

// startFrom takes the states that the commits follow.
func (c *Contents) startFrom(base *checkpointv1.Checkpoint) error {
	for entry, err := range group.EntriesOf(base) {
		if err != nil {
			return err
		}
		if entry.GetBroken() != "" {
			return fmt.Errorf("group %s is stopped in the checkpoint, which so doesn't have its last commits", entry.GetId())
		}
		state, err := group.FromCheckpoint(entry.GetGroup())
		if err != nil {
			return fmt.Errorf("group %s in the checkpoint: %w", entry.GetId(), err)
		}
		c.groups[entry.GetId()] = &foldedGroup{cluster: entry.GetCluster(), id: entry.GetId(), version: state.Version, state: state}
	}
	c.base = base
	return nil
}

// fold applies one commit. As in the services, a commit that can't be folded stops only its own group.
func (c *Contents) fold(m eventlog.Message) error {
	if c.Commits++; m.Format() > group.Format {
		return fmt.Errorf("commit %d is in format %d, and this release reads format %d; use a newer release", c.Commits, m.Format(), group.Format)
	}
	g := c.groups[m.GroupID]
	if g == nil {
		g = &foldedGroup{cluster: m.Cluster, id: m.GroupID}
		c.groups[m.GroupID] = g
	}
	if g.version++; g.foldErr != nil {
		return nil
	}
	commit := &v1.Commit{}
	if g.foldErr = proto.Unmarshal(m.Data, commit); g.foldErr == nil {
		var next *group.Group
		next, g.foldErr = group.Fold(g.state, commit)
		g.state = cmp.Or(next, g.state)
	}
	return nil
}

// live returns the groups that are not deleted, by cluster and name.
func (c *Contents) live() []*foldedGroup {
	groups := slices.DeleteFunc(slices.Collect(maps.Values(c.groups)), func(g *foldedGroup) bool { return g.state != nil && g.state.Deleted })
	slices.SortFunc(groups, func(a, b *foldedGroup) int {
		return cmp.Or(strings.Compare(a.cluster, b.cluster), strings.Compare(a.name(), b.name()))
	})
	return groups
}

func (g *foldedGroup) name() string {
	if g.state == nil {
		return g.id
	}
	return g.state.Name
}

// Groups returns the groups that are not deleted, by cluster and name.
func (c *Contents) Groups() (groups []*group.Group) {
	for _, g := range c.live() {
		if g.state != nil {
			groups = append(groups, g.state)
		}
	}
	return groups
}

// Secrets returns how many texts of user data there are.
func (c *Contents) Secrets() int { return len(c.secrets) }

// secretOf returns the name of a revision's user data, or "".
func secretOf(g *group.Group, revision *group.Revision) string {
	if id := revision.GetResolved().GetCloudInitUserData(); id != "" {
		return secrets.Name(g.ID, id)
	}
	return ""
}

// secretProblems names each revision whose user data is missing or can't be decrypted.
func (c *Contents) secretProblems() (problems []string) {
	for _, g := range c.Groups() {
		for _, revision := range g.Revisions {
			name := secretOf(g, &revision)
			problem, found := c.secrets[name]
			if !found {
				problem = secrets.ErrMissing
			}
			if name != "" && problem != nil {
				problems = append(problems, fmt.Sprintf("revision %d of %s can make no machine without its user data: %v", revision.Number, g.Name, problem))
			}
		}
	}
	return problems
}

// Warnings describes the problems in the backed-up data itself.
func (c *Contents) Warnings() []string {
	warnings := c.secretProblems()
	if c.leftOut > 0 {
		warnings = append(warnings, fmt.Sprintf("the log has a hole, so the groups are as they were before its last %d commits", c.leftOut))
	}
	for _, g := range c.live() {
		if g.foldErr != nil {
			warnings = append(warnings, fmt.Sprintf("group %s is stopped, because this release can't fold one of its commits: %v", g.name(), g.foldErr))
		}
	}
	return warnings
}

// Hold returns the commit that puts a group on hold, after the one of this version.
func Hold(cluster, groupID string, version uint64, backupTime, now time.Time) *v1.Commit {
	return &v1.Commit{
		Format: group.Format, Cluster: cluster, GroupId: groupID, Version: version + 1, Time: timestamppb.New(now),
		// It is also the id of an operation, from which the api reads the group's.
		Id:     "op-" + strings.TrimPrefix(groupID, group.IDPrefix) + "-" + strings.ToLower(rand.Text()),
		Author: &v1.Commit_Service{Service: "restore"},
		Events: []*v1.Event{group.NewEvent("", &v1.NodeGroupRestored{BackupTime: timestamppb.New(backupTime)})},
	}
}
